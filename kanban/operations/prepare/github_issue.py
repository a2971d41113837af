"""A job from a GitHub issue."""

import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlsplit

import msgspec

from kanban.adapters.github import MEMBERS
from kanban.core.errors import BadInput
from kanban.core.text import storable
from kanban.operations import gh


class _Author(msgspec.Struct):
    login: str = ""


class _Comment(msgspec.Struct, rename="camel"):
    body: str = ""
    author: _Author | None = None
    author_association: str = ""
    is_minimized: bool = False

    @property
    def login(self) -> str:
        return self.author.login if self.author else ""


class _Issue(msgspec.Struct):
    title: str
    url: str
    body: str = ""
    author: _Author | None = None
    comments: list[_Comment] = []


class _Access(msgspec.Struct):
    permission: str


class Issue(NamedTuple):
    url: str
    text: str


def read_issue(reference: str, workspace: Path) -> Issue:
    """With what its author and the project's members have added. Anyone else can comment too."""
    if not (found := re.fullmatch(r"#?(\d+)|(https?://\S+)", reference.strip())):
        raise BadInput("bad_usage.issue", reference=reference[:80])
    words = ["issue", "view", found[1] or found[2], "--json", "title,body,url,author,comments"]
    try:
        issue = msgspec.json.decode(gh.call(words, workspace), type=_Issue)
    except (ValueError, gh.Failed) as error:
        raise BadInput("issue_unreadable", error=error) from None
    parts = [f"# {issue.title}", _visible(issue.body), f"From {issue.url}"]
    for each in _trusted_comments(issue, workspace):
        who = each.login or "a member"
        parts.append(f"## A comment by {who}\n\n{_visible(each.body)}")
    return Issue(issue.url, storable("\n\n".join(filter(None, parts))))


def _trusted_comments(issue: _Issue, workspace: Path) -> list[_Comment]:
    """GitHub does not label a private member as one, so it is asked who else can push."""
    from concurrent.futures import ThreadPoolExecutor

    shown = [each for each in issue.comments if not each.is_minimized]
    trusted = {issue.author.login} if issue.author and issue.author.login else set()
    unlabelled = {each.login for each in shown if each.author_association not in MEMBERS}
    others = sorted(unlabelled - trusted - {""})
    with ThreadPoolExecutor(max_workers=4) as pool:
        answers = pool.map(lambda login: _can_push(login, issue.url, workspace), others)
        trusted |= {login for login, can_push in zip(others, answers, strict=True) if can_push}
    return [each for each in shown if each.login in trusted or each.author_association in MEMBERS]


def _can_push(login: str, issue_url: str, workspace: Path) -> bool:
    """False if GitHub does not say: it refuses to tell a user who cannot push."""
    url = urlsplit(issue_url)
    repository = "/".join(url.path.split("/")[1:3])
    path = f"repos/{repository}/collaborators/{quote(login, '')}/permission"
    try:
        answer = gh.call(["api", f"--hostname={url.hostname}", path], workspace)
        return msgspec.json.decode(answer, type=_Access).permission in ("admin", "write")
    except (ValueError, gh.Failed):
        return False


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
        if block.type == "html_block":
            comments.append(r"(?s:<!--.*?(?:-->|\Z))")
        if comments and block.map:
            place = slice(*block.map)
            lines[place] = [re.sub("|".join(comments), "", "\n".join(lines[place]))]
    return "\n".join(lines).strip()
