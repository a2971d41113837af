"""A pull request's description of a run. Nothing here writes to GitHub."""

import re
from pathlib import PurePath

from kanban.core.text import clip, count, on_commit
from kanban.engine.evidence.checks import CheckResult
from kanban.locales import english, status_word
from kanban.views.report import RunReport, SandboxUsed
from kanban.views.run_view import RunView

MOST_ROWS = 50


def description(view: RunView, result: RunReport) -> str:
    verdict, lines = result.verdict, []
    if said := (verdict and verdict.summary) or result.plan_summary:
        lines += [_text(said, 4000), ""]
    if view.issue:
        lines += [f"Closes {view.issue}", ""]
    picks = [t.position for t in view.tasks if view.candidates and t.stage == "pick"]
    done = [t for t in view.tasks if t.position >= max(picks, default=0)]
    tasks = [f"**{_text(t.name)}**: {_text(t.summary or t.status)}" for t in done]
    proof = [_text(line.message, 2000) for line in result.proof.lines] if result.proof else []
    proof += map(_check, result.checks)
    proof += map(_sandbox, result.sandboxes)
    if verdict:
        proof.append(f"A model's review: {verdict.verdict}")
    proof += [
        f"{_text(each.gate)}: {each.outcome} by {_text(each.by or '')}{on_commit(each.commit)}"
        for each in view.decisions
        if not each.stale
    ]
    if not result.tested:
        proof.append("No checks were set for the final commit.")
    if not (view.passed or view.status == "completed"):
        proof.insert(0, f"**This run has not passed.** It is {status_word(view.status)}.")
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
        if len(items) > MOST_ROWS:
            items = [*items[:MOST_ROWS], f"and {len(items) - MOST_ROWS:,} more"]
        if items:
            lines += [f"## {title}", "", *(f"- {each}" for each in items), ""]
    changed = count(len(result.changes or ()), "file")
    return "\n".join(
        [*lines, f"{changed} changed by coding agents, in the run {_code(view.run_id)}.", ""]
    )


def _check(check: CheckResult) -> str:
    said = f"{_code(check.command)}: {check.outcome}{on_commit(check.commit)}"
    return f"{said}. {english(check.excuse)}" if check.excuse else said


def _sandbox(used: SandboxUsed) -> str:
    """The paths of the user's machine are not published."""
    message = used.message
    for path in sorted(used.expose, key=len, reverse=True):
        message = message.replace(path, PurePath(path).name)
    return _text(message)


def _text(value: str, limit: int = 600) -> str:
    """An agent's words: no markup, and nothing that mentions a person or closes an issue."""
    plain = re.sub(r"[\\`*_\[\]<>|~&!#$]|^[-+=]", r"\\\g<0>", clip(" ".join(value.split()), limit))
    return re.sub(r"(?i)(@|#|GH-|:(?=//))(?=\S)", "\\1\u200b", plain)


def _code(value: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", value)), default=0))
    gap = " " if fence[1:] else ""
    return f"{fence}{gap}{clip(' '.join(value.split()), 300)}{gap}{fence}"
