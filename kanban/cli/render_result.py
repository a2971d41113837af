"""A run's result: what was done, and its proof."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from kanban.cli.output import printable
from kanban.cli.render import MOST_ROWS, excerpt, grid, one_line, pairs, state, wrapped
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
from kanban.core.model.task import Finding
from kanban.core.text import count, headline, on_commit
from kanban.engine.evidence.checks import CheckResult
from kanban.locales import english
from kanban.views.report import RunReport
from kanban.views.run_view import RunView, TaskView
from kanban.workspace.repository import FileStat

ROOM_FOR_REPORTS = 3000  # characters, shared by a run's tasks


def report(view: RunView, result: RunReport) -> RenderableType:
    parts: list[RenderableType] = [title_of(view), wrapped(view.workspace_path, "dim")]
    verdict = result.verdict
    if summary := (verdict and verdict.summary) or (not view.total and result.plan_summary):
        parts += ["", wrapped(summary)]
    for title, body in _sections(view, result):
        parts += ["", Text(title, "bold"), Padding.indent(body, 2)]
    return Group(*parts)


def _sections(view: RunView, result: RunReport) -> Iterator[tuple[str, RenderableType]]:
    verdict, candidates = result.verdict, {each.task_id for each in view.candidates}
    if result.proof and result.proof.lines:
        yield "Tests", proof_table(result.proof.lines)
    if candidates:
        yield "Candidates", candidates_table(view)
    if tasks := [task for task in view.tasks if task.id not in candidates]:
        yield "Tasks", _task_reports(view, tasks, result)
    if view.messages:
        yield "Messages", messages_table(view)
    if result.changes:
        yield _changes_title(view), changes(result.changes, MOST_ROWS)
    if verdict or result.checks or view.decisions or view.status == "completed":
        yield "Proof", _checks_and_decisions(view, result)
    if verdict and (findings := verdict.all_findings()):
        yield "Findings", pairs(map(_finding, findings[:MOST_ROWS]))
    if notes := _notes(view, result)[:MOST_ROWS]:
        yield "Worth a look", pairs((state("warning", ""), wrapped(note)) for note in notes)
    if (usage := view.usage).tokens:
        cost = f"{usage.input_tokens:,} tokens in ({usage.cached_input_tokens:,} cached)"
        cost += f", {usage.output_tokens:,} out"
        if usage.cost is not None:
            cost += f"; ${usage.cost:,.2f} on the lanes whose cost is known"
        yield "Cost", cost


def _changes_title(view: RunView) -> str:
    if view.standing == "landed":
        return f"Changes, {standing_of(view)}"
    if view.applied:
        return "Changes, applied to your working tree"
    return f"Changes, on {view.branch}" if view.branch else "Changes"


def _finding(finding: Finding) -> tuple[Text, Text]:
    where = f"{finding.file}:{finding.line}" if finding.line else finding.file
    severity = one_line(headline(finding.severity, 10), "yellow")
    return severity, wrapped(f"{where} {finding.issue}".strip())


def _notes(view: RunView, result: RunReport) -> list[str]:
    notes = [flag.message for flag in result.flags]
    if view.branch and view.includes_uncommitted and result.changes:
        notes.append(
            "The branch starts with a commit of your uncommitted and untracked files, so do not "
            "push or merge it. `land` leaves them out."
        )
    if result.verdict:
        notes += [*result.verdict.residual_risk, *result.verdict.recommended_next_actions]
    return notes


def _task_reports(view: RunView, tasks: Sequence[TaskView], result: RunReport) -> Table:
    table = grid("", "")
    room = max(ROOM_FOR_REPORTS // len(tasks), 300)
    if len(tasks) > MOST_ROWS:  # leave out completed ones first
        tasks = sorted(tasks, key=lambda task: task.status == "completed")
    for task in tasks[:MOST_ROWS]:
        name = (task.outcome or "") if task.name == task.stage else task_name(task)
        what = Text.assemble(wrapped(task.id, "bold"), "  ", wrapped(name), remark_on(task))
        text = (result.reports.get(task.id) or task.reason).strip()
        if len(text) > room:
            rest = command_for(view, f"result RUN {task.id}")
            text = f"{excerpt(text, room)}\nAll of it: {rest}"
        if task.status == "skipped":
            text = "Skipped."
        if text:
            what.append_text(wrapped(f"\n{text}", "dim"))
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
        text = f"{each.gate}, by {each.by}{when}{on_commit(each.commit)}"
        if each.stale:
            text += " (another commit: it no longer counts)"
        note = wrapped("\n" + excerpt(each.note, 300) if each.note else "", "dim")
        table.add_row(
            state("stale" if each.stale else each.outcome, each.outcome), wrapped(text) + note
        )
    if not result.tested:
        text = "reviewed but not tested" if result.verdict else "neither reviewed nor tested"
        if view.workflow:
            text = "seen only by the workflow's own commands" if result.checks else "not tested"
        table.add_row(state("warning", "no checks"), f"The final commit was {text}: see --verify.")
    elif view.status == "completed" and view.total and not view.workflow:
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
    added = sum(stat.added or 0 for stat in stats)
    removed = sum(stat.removed or 0 for stat in stats)
    return text.append(f"{count(len(stats), 'file')} changed, +{added:,} -{removed:,}", "dim")
