"""A run's result: what was done, and its proof."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from kanban.cli.output import printable
from kanban.cli.render import MOST_ROWS, grid, one_line, state, wrapped
from kanban.cli.render_runs import (
    candidates_table,
    command_for,
    failed_tests,
    messages_table,
    proof_table,
    remark_on,
    short_time,
    standing_of,
    task_name,
    title_of,
)
from kanban.core.text import clip, count, headline, on_commit
from kanban.engine.evidence.checks import CheckResult
from kanban.locales import english
from kanban.views.report import RunReport
from kanban.views.run_view import RunView, TaskView
from kanban.workspace.repository import FileStat

ROOM_FOR_REPORTS = 3000  # characters, shared by a run's tasks


def report(view: RunView, result: RunReport) -> RenderableType:
    parts: list[RenderableType] = [title_of(view), wrapped(view.workspace_path, "dim")]

    def section(title: str, *body: RenderableType) -> None:
        parts.extend(["", Text(title, "bold"), Padding(Group(*body), (0, 0, 0, 2), expand=False)])

    verdict = result.verdict
    if said := (verdict and verdict.summary) or (not view.total and result.plan_summary):
        parts += ["", wrapped(said)]
    if result.proof and result.proof.lines:
        section("Tests", proof_table(result.proof.lines))
    if view.candidates:
        section("Candidates", candidates_table(view))
    if tasks := [t for t in view.tasks if all(t.id != each.task_id for each in view.candidates)]:
        section("Tasks", _task_reports(view, tasks, result))
    if view.messages:
        section("Messages", messages_table(view))
    if result.changes:
        place = (
            "applied to your working tree" if view.applied else view.branch and f"on {view.branch}"
        )
        if view.standing == "landed":
            place = standing_of(view)
        section(f"Changes, {place}" if place else "Changes", changes(result.changes, MOST_ROWS))
    if verdict or result.checks or view.decisions or view.status == "completed":
        section("Proof", _checks_and_decisions(view, result))
    if verdict and (findings := verdict.all_findings()):
        table = grid("", "")
        for finding in findings[:MOST_ROWS]:
            where = f"{finding.file}:{finding.line}" if finding.line else finding.file
            table.add_row(
                one_line(headline(finding.severity, 10), "yellow"),
                wrapped(f"{where} {finding.issue}".strip()),
            )
        section("Findings", table)
    notes = [flag.message for flag in result.flags]
    if view.branch and view.includes_uncommitted and result.changes:
        notes.append(
            "The branch starts with a commit of your uncommitted and untracked files, so do not "
            "push or merge it. `land` leaves them out."
        )
    if verdict:
        notes += [*verdict.residual_risk, *verdict.recommended_next_actions]
    if notes:
        table = grid("", "")
        for note in notes[:MOST_ROWS]:
            table.add_row(state("warning", ""), wrapped(note))
        section("Worth a look", table)
    if (usage := view.usage).tokens:
        money = (
            f"; ${usage.cost:,.2f} on the lanes whose cost is known"
            if usage.cost is not None
            else ""
        )
        read = f"{usage.input_tokens:,} tokens in ({usage.cached_input_tokens:,} cached)"
        section("Cost", f"{read}, {usage.output_tokens:,} out{money}")
    return Group(*parts)


def _task_reports(view: RunView, tasks: Sequence[TaskView], result: RunReport) -> Table:
    table = grid("", "")
    room = max(ROOM_FOR_REPORTS // len(tasks), 300)
    shown = (
        tasks if len(tasks) <= MOST_ROWS else sorted(tasks, key=lambda t: t.status == "completed")
    )
    for task in shown[:MOST_ROWS]:
        name = (task.outcome or "") if task.name == task.stage else task_name(task)
        what = Text.assemble(wrapped(task.id, "bold"), "  ", wrapped(name), remark_on(task))
        said = (result.reports.get(task.id) or task.reason).strip()
        if len(said) > room:
            rest = command_for(view, f"result RUN {task.id}")
            said = f"{clip(' '.join(said.split()), room)}\nAll of it: {rest}"
        if task.status == "skipped":
            said = "Skipped."
        if said:
            what.append_text(wrapped(f"\n{said}", "dim"))
        table.add_row(state(task.state, ""), what)
    if len(tasks) > MOST_ROWS:
        table.add_row("", Text(f"and {len(tasks) - MOST_ROWS:,} more", "dim"))
    return table


def _checks_and_decisions(view: RunView, result: RunReport) -> Table:
    table = grid("", "")
    judges = {}
    if result.verdict:
        judges = {step.stage: step for step in view.steps if step.kind == "judge" and step.outcome}
    for check in result.checks:
        word = "excused" if check.excuse else check.outcome
        mark = state(word if check.commit == view.commit else "stale", word)
        title = wrapped(f"{check.command}{on_commit(check.commit)}")
        table.add_row(mark, Group(title, *_check_details(check)))
    for used in result.sandboxes:
        table.add_row(
            state("warning" if used.kind == "none" else "", "sandbox"), wrapped(used.message)
        )
    for stage, judge in judges.items():
        word, which = judge.outcome or "", f" at {stage}" if len(judges) > 1 else ""
        mark = state(word if judge.commit == view.commit else "stale", word)
        if word == "passed" and result.proof and result.proof.unaccepted:
            mark = state("warning", word)
        table.add_row(mark, wrapped(f"the judge's review{which}{on_commit(judge.commit)}"))
    for each in view.decisions[-MOST_ROWS:]:
        when = f" at {short_time(each.at)}" if each.at else ""
        said = f"{each.gate}, by {each.by}{when}{on_commit(each.commit)}"
        if each.stale:
            said += " (another commit: it no longer counts)"
        note = wrapped("\n" + clip(" ".join(each.note.split()), 300) if each.note else "", "dim")
        table.add_row(
            state("stale" if each.stale else each.outcome, each.outcome), wrapped(said) + note
        )
    if not result.tested:
        said = "reviewed but not tested" if result.verdict else "neither reviewed nor tested"
        if view.workflow:
            said = "seen only by the workflow's own commands" if result.checks else "not tested"
        table.add_row(state("warning", "no checks"), f"The final commit was {said}: see --verify.")
    elif view.status == "completed" and not view.workflow:
        table.add_row(state("warning", "no judge"), "The plan asked for none.")
    return table


def _check_details(check: CheckResult) -> Iterator[RenderableType]:
    if check.excuse:
        yield wrapped(english(check.excuse), "yellow")
    elif check.outcome != "passed":
        yield wrapped(check.summary)
        yield from failed_tests(check.failures, check.failed_tests)
        if not check.failures:
            yield wrapped("\n".join(check.output_tail.rstrip().split("\n")[-10:]), "dim")


def changes(stats: Sequence[FileStat], most: int | None = None) -> Text:
    """Not a table: measuring one costs seconds for a diff of many thousand files."""
    text = Text()
    for stat in stats[:most]:
        path = f"{stat.renamed_from} → {stat.path}" if stat.renamed_from else stat.path
        counts = ("bin", "") if stat.added is None else (f"+{stat.added}", f"-{stat.removed}")
        text.append(f"{counts[0]:>6}", "green").append(f"{counts[1]:>7}  ", "red")
        text.append(printable(path).replace("\n", " ") + "\n")
    added, removed = (sum(getattr(s, side) or 0 for s in stats) for side in ("added", "removed"))
    return text.append(f"{count(len(stats), 'file')} changed, +{added:,} -{removed:,}", "dim")
