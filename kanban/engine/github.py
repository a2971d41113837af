"""A job from an issue, and a pull request's text from a run. Nothing here writes to GitHub."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import msgspec

from kanban.core.errors import BadInput
from kanban.core.text import clip, count, storable
from kanban.engine.report import Report
from kanban.engine.views import RunView

TIMEOUT = 60
MOST_ROWS = 50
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


def description(view: RunView, result: Report) -> str:
    verdict, lines = result.verdict, []
    if said := (verdict and verdict.summary) or result.plan_summary:
        lines += [_text(said, 4000), ""]
    lines += [f"Closes {view.issue}", ""] if view.issue else []
    tasks = [f"**{_text(t.name)}**: {_text(t.summary or t.status)}" for t in view.tasks]
    proof = [
        f"{_code(check.command)}: {check.outcome}{_on(check.commit)}" for check in result.checks
    ]
    proof += [f"A model's review: {verdict.verdict}"] if verdict else []
    proof += [
        f"{_text(each.gate)}: {each.outcome} by {_text(each.by or '')}{_on(each.commit)}"
        for each in view.decisions
        if not each.stale
    ]
    proof += [] if result.tested else ["No checks were set for the final commit."]
    if not (view.passed or view.status == "completed"):
        proof.insert(0, f"**This run has not passed.** It is {view.status}.")
    notes = [flag.message for flag in result.flags]
    if view.includes_uncommitted:
        notes.append("The first commit holds files that were uncommitted when the run began.")
    if verdict:
        notes += [f"{each.file} {each.issue}".strip() for each in verdict.all_findings()]
        notes += verdict.residual_risk
    for title, items in (
        ("What was done", tasks),
        ("Proof", proof),
        ("Worth a look", list(map(_text, notes))),
    ):
        rest = [f"and {len(items) - MOST_ROWS:,} more"] * (len(items) > MOST_ROWS)
        lines += (
            [f"## {title}", "", *(f"- {each}" for each in items[:MOST_ROWS] + rest), ""]
            if items
            else []
        )
    changed = count(len(result.changes or ()), "file")
    return "\n".join(
        [*lines, f"{changed} changed by coding agents, in the run {_code(view.run_id)}.", ""]
    )


def _text(value: str, limit: int = 600) -> str:
    """An agent's words: no markup, and nothing that mentions a person or closes an issue."""
    plain = re.sub(r"[\\`*_\[\]<>|~&!#$]|^[-+=]", r"\\\g<0>", clip(" ".join(value.split()), limit))
    return re.sub(r"(?i)(@|#|GH-|:(?=//))(?=\S)", "\\1\u200b", plain)


def _code(value: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", value)), default=0))
    gap = " " if fence[1:] else ""
    return f"{fence}{gap}{clip(' '.join(value.split()), 300)}{gap}{fence}"


def _on(commit: str | None) -> str:
    return f" on {commit[:10]}" if commit else ""
