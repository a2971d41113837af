"""A workspace's recent runs, grouped by what is to be done about them."""

import shlex
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal, get_args

from kanban.config import locations
from kanban.core import status
from kanban.core.messages import Message, quoted, say
from kanban.core.model.attempt import Usage
from kanban.core.model.record import Record
from kanban.core.model.run import Run
from kanban.core.text import parse_duration
from kanban.engine.evidence import run_proof
from kanban.locales import english
from kanban.store.index import Index
from kanban.system import clock
from kanban.views import run_list, run_summary
from kanban.views.run_summary import Next, RunSummary

USUAL_PERIOD = "3d"  # a weekend
LONGEST_PERIOD = timedelta(days=36500)

GroupKind = Literal[
    "ready", "outdated", "waiting", "failed", "pull_request", "working", "landed", "done"
]


class Period(Record):
    workspace: str = ""  # with the folders below it; by default, every workspace
    since: str = USUAL_PERIOD


class Entry(Record):
    run: RunSummary
    note: str  # its proof, its question, or what went wrong
    wording: Message  # of `note`
    next: Next | None  # unless `Overview.next` covers it, or there is nothing to do
    lands: bool  # whether landing all includes it


class Group(Record):
    kind: GroupKind
    title: Message
    entries: list[Entry]  # oldest first


class Overview(Record):
    count: int
    groups: list[Group]  # that are not empty
    tokens: int
    cost: float | None
    cost_is_partial: bool
    next: list[Next]


def recent(index: Index, wanted: Period, here: Path | None = None) -> Overview:
    """Runs that have changed in the period, and all that are active."""
    folder = str(locations.resolved(wanted.workspace)) if wanted.workspace else ""
    seconds = min(parse_duration(wanted.since), LONGEST_PERIOD.total_seconds())
    since = clock.now() - timedelta(seconds=seconds)
    return of(index, list(_changed_since(index, folder, since)), here)


def of(index: Index, runs: list[run_list.Loaded], here: Path | None = None) -> Overview:
    """Commands for the workspace `here` are given without `--workspace`."""
    groups = {kind: Group(kind, say(f"overview.{kind}"), []) for kind in get_args(GroupKind)}
    to_land: dict[str, None] = {}
    for run, summary in zip(runs, run_list.summaries(index, runs), strict=True):
        kind: GroupKind = "failed"
        wording = quoted(summary.reason)
        if isinstance(run, Run):
            kind = _kind(run, summary)
            if kind == "pull_request":
                wording = quoted(summary.pull_request or "")
            elif status.succeeded(run) and not run.apply_error:
                wording = _proof(run)
        can_land = kind in ("ready", "outdated") and bool(summary.branch)
        lands = can_land and not _lands_only_by_name(run, summary)
        if lands:
            to_land[summary.workspace_path] = None
        groups[kind].entries.append(
            Entry(
                summary,
                english(wording),
                wording,
                None if lands else _next(index, kind, summary),
                lands,
            )
        )
    loaded = [run for run in runs if isinstance(run, Run)]
    usage = sum((run.usage() for run in loaded), Usage())
    purpose = english(say("overview.land_all"))
    return Overview(
        count=len(runs),
        groups=[group for group in groups.values() if group.entries],
        tokens=usage.tokens,
        cost=usage.cost,
        cost_is_partial=usage.cost is not None and any(r.has_unpriced_tokens() for r in loaded),
        next=[Next(command("land --all", each, here, index.runs_dir), purpose) for each in to_land],
    )


def _changed_since(index: Index, folder: str, since: datetime) -> Iterator[run_list.Loaded]:
    """Child runs are left out, because their parent's entry includes their cost."""
    for row in reversed(index.all()):
        is_old = 0 < row.changed < since.timestamp() * 10**9 and not row.active
        if is_old or not run_list.is_inside(row, folder):
            continue
        run = run_list.load(index.directory(row.id))
        if not isinstance(run, Run):
            yield from filter(None, [run])
        elif not (run.archived or run.parent) and (
            run.updated_at >= since or status.is_active(run)
        ):
            yield run


def _lands_only_by_name(run: run_list.Loaded, summary: RunSummary) -> bool:
    went_elsewhere = False
    if isinstance(run, Run) and run.landing and run.landing.tip == run.tip:
        went_elsewhere = run.landing.branch != summary.base_branch
    return bool(summary.pull_request or summary.reverted or went_elsewhere)


def _kind(run: Run, summary: RunSummary) -> GroupKind:
    if summary.standing and not summary.needs_person:
        return "landed" if summary.standing == "applied" else summary.standing
    if summary.busy and not summary.needs_person:
        return "working"
    if status.succeeded(run) or run.status == "plan_empty":
        return "done"
    has_failed = summary.situation and summary.situation.kind == "failed"
    return "waiting" if summary.active and not has_failed else "failed"


def _next(index: Index, kind: GroupKind, run: RunSummary) -> Next | None:
    """Suggest answering a question directly. For a decision, suggest reading the run first."""
    if kind in ("working", "pull_request", "landed"):
        return None
    situation = run.situation
    answers = [each for each in situation.actions if each.name == "answer"] if situation else []
    if answers:
        return Next(answers[0].command, english(answers[0].purpose))
    words = "status RUN" if kind == "waiting" or run.active else "result RUN"
    return Next(
        run_summary.command(index.directory(run.run_id), words), english(say("overview.see"))
    )


def _proof(run: Run) -> Message:
    """The proof in one line."""
    if run.is_question:
        return say("overview.proof.answered")
    facts = []
    if proof := run_proof.of(run):
        facts.append(say("overview.proof.checks", n=len(run_proof.checks(run))))
        if proof.by_name and proof.kept:
            facts.append(say("overview.proof.kept", n=proof.kept))
        if proof.by_name and (shown := proof.shown.count + proof.fixed.count):
            facts.append(say("overview.proof.shown", n=shown))
        if proof.lacks_evidence:
            facts.append(say("overview.proof.nothing_shown"))
        if accepted := sum(each.count for each in proof.breaches):
            facts.append(say("overview.proof.rulings", n=accepted))
    elif run.settings.verify:  # version 0.1.0 ran them, and stored no proof
        facts.append(say("overview.proof.checks", n=len(run.settings.verify)))
    else:
        facts.append(say("overview.proof.untested"))
    if skipped := sum(task.is_left_out for task in run.tasks.values()):
        facts.append(say("overview.proof.skipped", n=skipped))
    facts.append(say("overview.proof.judged" if status.passed(run) else "overview.proof.unjudged"))
    return say("list.all", shown=facts)


def command(words: str, workspace: str, here: Path | None, runs_dir: Path) -> str:
    where = "" if workspace == str(here) else f" --workspace {shlex.quote(workspace)}"
    return f"kanban {words}{where}{run_summary.runs_dir_flag(runs_dir)}"
