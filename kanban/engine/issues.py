"""A job from a GitHub issue."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import msgspec

from kanban.core.errors import BadInput
from kanban.core.text import storable

TIMEOUT = 60
MEMBERS = ("OWNER", "MEMBER", "COLLABORATOR")


class _Author(msgspec.Struct):
    login: str = ""


class _Comment(msgspec.Struct, rename="camel"):
    body: str = ""
    author: _Author | None = None
    author_association: str = ""
    is_minimized: bool = False


class _Issue(msgspec.Struct):
    title: str
    url: str
    body: str = ""
    author: _Author | None = None
    comments: list[_Comment] = []


class Issue(NamedTuple):
    url: str
    text: str


def read_issue(reference: str, workspace: Path) -> Issue:
    """With what its author and the project's members have added. Anyone else can comment too."""
    if not (found := re.fullmatch(r"#?(\d+)|(https?://\S+)", reference.strip())):
        raise BadInput("bad_usage", f"--issue takes a number or a URL, not {reference[:80]!r}.")
    argv = ["gh", "issue", "view", found[1] or found[2], "--json", "title,body,url,author,comments"]
    try:
        done = subprocess.run(
            argv, cwd=workspace, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIMEOUT
        )
        if done.returncode:
            raise ValueError(" ".join(done.stderr.decode(errors="replace").split()))
        issue = msgspec.json.decode(done.stdout, type=_Issue)
    except FileNotFoundError:
        message = "--issue needs the GitHub CLI: install `gh`, and run `gh auth login`."
        raise BadInput("gh_not_found", message) from None
    except (ValueError, subprocess.TimeoutExpired) as error:
        raise BadInput("issue_unreadable", f"gh could not read the issue: {error}") from None
    parts = [f"# {issue.title}", _visible(issue.body), f"From {issue.url}"]
    for each in issue.comments:
        is_authors = each.author and each.author.login and each.author == issue.author
        if (is_authors or each.author_association in MEMBERS) and not each.is_minimized:
            who = each.author.login if each.author else "a member"
            parts.append(f"## A comment by {who}\n\n{_visible(each.body)}")
    return Issue(issue.url, storable("\n\n".join(filter(None, parts))))


def _visible(markdown: str) -> str:
    """Without the HTML comments, outside code, that whoever read the issue did not see."""
    from markdown_it import MarkdownIt

    lines = re.split(r"\r\n?|\n", markdown)
    for block in reversed(MarkdownIt().parse(markdown)):
        inline = [each.content for each in block.children or () if each.type == "html_inline"]
        # The parser has taken the marks of a quote or a list from the start of each line.
        comments = [
            r"[\s>]*".join(map(re.escape, each.split())) for each in inline if each[:4] == "<!--"
        ]
        comments += [r"(?s:<!--.*?(?:-->|\Z))"] * (block.type == "html_block")
        if comments and block.map:
            place = slice(*block.map)
            lines[place] = [re.sub("|".join(comments), "", "\n".join(lines[place]))]
    return "\n".join(lines).strip()
