"""Text for people. Whatever came from an agent or a user goes through `_text`."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from kanban.cli.output import printable
from kanban.core import messages
from kanban.core.text import clip, count, duration, headline, on_commit
from kanban.engine.evidence import CheckResult
from kanban.engine.proof_lines import Line
from kanban.engine.run_proof import Failure
from kanban.locales import english
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.system import clock
from kanban.views import logs, run_view
from kanban.views.candidates import CandidateView
from kanban.views.overview import Overview
from kanban.views.report import RunReport
from kanban.views.run_view import Next, RunSummary, RunView, TaskView
from kanban.workspace.repository import FileStat

MOST_ROWS = 30
MOST_FAILURES = 10
ROOM_FOR_REPORTS = 3000  # characters, shared by a run's tasks
IS_TERMINAL = sys.stdout.isatty()

console = Console(highlight=False, markup=False, emoji=False, width=None if IS_TERMINAL else 400)

_GOOD, _BAD, _WAIT, _BUSY = ("✓", "green"), ("✗", "red"), ("!", "yellow"), ("●", "cyan")
_MARKS = {
    **dict.fromkeys(
        ("completed", "passed", "approved", "revised", "ok", "healthy", "survived", "chosen"), _GOOD
    ),
    **dict.fromkeys(("failed", "unknown", "rejected", "load_failed", "dropped"), _BAD),
    **dict.fromkeys(("plan_failed", "batch_blocked", "judge_failed"), _BAD),
    **dict.fromkeys(
        ("waiting", "planned", "partial", "blocked", "stalled", "warning", "parked", "probing"),
        _WAIT,
    ),
    **dict.fromkeys(("created", "planning", "running", "batches_completed", "judging"), _BUSY),
    **dict.fromkeys(("unproved", "excused"), _WAIT),
    "stopped": ("■", "yellow"),
    "skipped": ("-", "dim"),
}
_STANDINGS = {
    "ready": ("ready", "green"),
    "outdated": ("out of date", "yellow"),
    "landed": ("landed", "dim"),
    "applied": ("applied", "dim"),
    "pull_request": ("pull request open", "cyan"),
}


def _text(value: str, style: str = "") -> Text:
    return Text(printable(value), style=style)


def _line(value: str, style: str = "") -> Text:
    """One line in a table, cut at the edge of a terminal."""
    return Text(" ".join(printable(value).split()), style=style, no_wrap=True, overflow="ellipsis")


def say(value: str = "", style: str = "") -> None:
    console.print(_text(value, style), soft_wrap=True)


def show(renderable: RenderableType) -> None:
    if IS_TERMINAL:
        console.print(renderable)
    else:
        print(plain(renderable), end="")


def plain(renderable: RenderableType) -> str:
    lines = console.render_lines(renderable, pad=False)
    return "".join("".join(part.text for part in line).rstrip() + "\n" for line in lines)


def state(word: str, label: str | None = None) -> Text:
    mark, style = _MARKS.get(word, ("·", "dim"))
    return Text(f"{mark} {word if label is None else label}".rstrip(), style=style)


def grid(*columns: str, header: bool = False) -> Table:
    """The last column takes the room that is left. A name that ends in `>` is set right."""
    table = Table(
        box=None, show_header=header, header_style="dim", pad_edge=False, expand=IS_TERMINAL
    )
    for name in columns[:-1]:
        table.add_column(name.rstrip(">"), justify="right" if ">" in name else "left", no_wrap=True)
    table.add_column(columns[-1], ratio=1, overflow="fold")
    return table


def table(columns: Sequence[str], rows: Sequence[Sequence[str | Text]]) -> None:
    drawn = grid(*columns, header=True)
    for row in rows:
        drawn.add_row(*(cell if isinstance(cell, Text) else _text(cell) for cell in row))
    show(drawn)


def _run_state(run: RunSummary) -> Text:
    return state("stalled" if run.stalled else run.conclusion)


def _tokens(tokens: int) -> str:
    if tokens < 10_000:
        return f"{tokens:,}" if tokens else ""
    return f"{tokens / 1e3:.0f}k" if tokens < 1e6 else f"{tokens / 1e6:.1f}M"


def _dollars(cost: float | None, is_partial: bool) -> list[str]:
    return [] if cost is None else [f"≥ ${cost:,.2f}" if is_partial else f"${cost:,.2f}"]


def _elapsed(run: RunSummary) -> str:
    return duration(
        ((clock.now() if run.busy else run.worked_until) - run.created_at).total_seconds()
    )


def _when(moment: datetime) -> str:
    local = moment.astimezone()
    return (
        f"{local:%H:%M}" if local.date() == clock.now().astimezone().date() else f"{local:%Y-%m-%d}"
    )


def runs(found: Sequence[RunSummary], has_more: bool, active: bool) -> None:
    if not found:
        return say(
            "No run is active." if active else 'No runs yet. Try: kanban submit --task "..."'
        )
    table = grid("RUN", "STATUS", "TASKS>", "TOKENS>", "STARTED", "IN", "LABEL", header=True)
    for run in found:
        table.add_row(
            _line(run.short_id if IS_TERMINAL else run.run_id, "bold"),
            _run_state(run) + _standing_remark(run),
            f"{run.completed}/{run.total}",
            _tokens(run.tokens),
            _when(run.created_at),
            _line(headline(Path(run.workspace_path).name, 16), "dim"),
            _line(_at_stage(run) + run.label + (" (archived)" if run.archived else "")),
        )
    show(table)
    if has_more:
        say("There are more: raise --limit.", "dim")
    for run in [run for run in found if run.needs_person and run.next][:10]:
        show(_text(f"\n{run.short_id}: {headline(run.reason, 300)}", "yellow"))
        # No one should approve a command or a breach of which they have seen only the start.
        is_cut = run.situation and (run.situation.kind == "permission" or run.situation.breaches)
        command = run.next[0].command
        say(f"  kanban status {run.short_id}" if is_cut else f"  {command}")
    return None


def overview(found: Overview) -> None:
    if not found.count:
        say(english(messages.say("overview.none")))
        return
    for group in found.groups:
        say(f"{english(group.title)} ({len(group.entries)})", "bold")
        table = grid("", "")
        for entry in group.entries:
            run = entry.run
            table.add_row(_line(run.short_id, "bold"), _line(run.label))
            if group.kind != "landed":
                note = clip(" ".join(entry.note.split()), 400) or run.status
                table.add_row("", _text(note, "yellow" if group.kind == "waiting" else "dim"))
            if entry.next:
                table.add_row("", _text(entry.next.command))
        show(Padding(table, (0, 0, 1, 2), expand=False))
    cost = [count(found.count, "run"), f"{_tokens(found.tokens) or 0} tokens"]
    say(" · ".join([*cost, *_dollars(found.cost, found.cost_is_partial)]), "dim")
    _next(found.next)


def _standing_remark(run: RunSummary) -> Text:
    if not run.standing:
        return Text()
    word, style = _STANDINGS[run.standing]
    return Text(f", {word}", style)


def _at_stage(run: RunSummary) -> str:
    return f"[{run.stage or run.last_stage}] " if run.workflow else ""


def status(directory: RunDir, view: RunView) -> None:
    show(Group(_title(view), _places(view), "", _tasks(directory, view)))
    if any(each.commit for each in view.candidates):
        show(Group("", _candidates(view)))
    if view.messages:
        show(Group("", Text("Messages", "bold"), _messages(view)))
    breaches(view)
    advice(view)


def _messages(view: RunView) -> Table:
    table = grid("", "")
    for message in view.messages[-5:]:
        said = _text(clip(" ".join(message.text.split()), 300))
        table.add_row(Text(_when(message.at), "dim"), said + _text(f"\n{message.progress}", "dim"))
    return table


def breaches(run: RunSummary) -> None:
    """Those that a gate asks about."""
    if run.situation and run.situation.breaches:
        show(Group("", _sentences(run.situation.breaches)))


@contextmanager
def live(directory: RunDir) -> Iterator[Callable[[], None]]:
    def refresh() -> None:
        view = run_view.view(directory)
        reason = [_line(view.reason, "yellow")] if view.reason else []
        table = _tasks(directory, view, most=max(console.height - 7, 3))
        if view.needs_person:
            reason.append(_line(f"In another terminal: kanban status {view.short_id}"))
        display.update(Group(_title(view), "", table, *reason), refresh=True)

    with Live(console=console, auto_refresh=False, transient=True) as display:
        yield refresh


def _title(run: RunSummary) -> Text:
    facts = []
    if run.total and not run.is_question:
        facts.append(f"{run.completed}/{count(run.total, 'task')}")
    if run.skipped:
        facts.append(f"{run.skipped} skipped")
    if run.round:
        facts.append(f"round {run.round}")
    facts.append(_elapsed(run))
    if run.tokens:
        facts.append(f"{_tokens(run.tokens)} tokens")
    facts += _dollars(run.cost, run.cost_is_partial)
    state_now, said = _run_state(run), " · ".join(facts)
    label = _line(run.label, "bold")
    label.truncate(max(console.width - state_now.cell_len - len(said) - 4, 20), overflow="ellipsis")
    return Text.assemble(state_now, "  ", label, "  ", (said, "dim"))


def _places(view: RunView) -> Table:
    table = grid("", "")
    table.add_row(Text("Run", "dim"), _text(view.run_id))
    table.add_row(Text("Workspace", "dim"), _text(view.workspace_path))
    if view.workflow:
        table.add_row(
            Text("Workflow", "dim"), _text(f"{view.workflow}, at {view.stage or view.last_stage}")
        )
    if view.parent_id:
        table.add_row(Text("Parent", "dim"), _text(view.parent_id))
    if view.branch:
        table.add_row(Text("Branch", "dim"), _text(view.branch))
    if view.standing:
        table.add_row(Text("Work", "dim"), _text(_standing(view)))
    if view.attach_command:
        table.add_row(Text("Watch", "dim"), _text(view.attach_command))
    return table


def _standing(view: RunView) -> str:
    if view.standing != "landed":
        return _STANDINGS[view.standing or ""][0]
    if view.landing and view.landing.tip == view.commit:
        return f"landed on {view.landing.branch}"
    return f"merged into {view.base_branch or 'HEAD'}"


def _tasks(directory: RunDir, view: RunView, most: int | None = None) -> Table:
    steps = (step for step in view.steps if step.kind != "trial" or step.attempts)
    tasks = sorted([*steps, *view.tasks], key=lambda task: task.position)
    shown = tasks
    if most and len(tasks) > most:
        urgency = {"running": 0, "failed": 1, "unknown": 1, "pending": 2}
        chosen = {t.id for t in sorted(tasks, key=lambda t: urgency.get(t.status, 3))[: most - 1]}
        shown = [task for task in tasks if task.id in chosen]
    run = journal.load(directory) if view.active else None
    running = {t.id: logs.current_action(directory, run, t) for t in run.running()} if run else {}
    table = grid("TASK", "STATE", "TIME>", "TOKENS>", "WHAT", header=True)
    lanes = {attempt.lane for task in tasks for attempt in task.attempts if attempt.lane}
    for task in shown:
        doing = english(running.get(task.id)) or task.reason
        # Where room is short, what it is doing matters more than what it is called.
        what = _line(doing) if task.id in running and console.width < 110 else _named(task, doing)
        if where := " ".join(filter(None, [task.lane if len(lanes) > 1 else "", *task.nodes[-1:]])):
            what = _line(f"[{where}] ", "dim") + Text(" ") + what
        time = duration(task.seconds) if task.attempts else ""
        is_trial = task.kind == "trial"
        table.add_row(
            _line(headline(task.id, 18 if console.width < 110 else 48), "" if is_trial else "bold"),
            _state_of(task) + _remark(task),
            time,
            _tokens(task.tokens),
            what,
            style="dim" if is_trial else "",
        )
    if len(shown) < len(tasks):
        table.add_row("", "", "", "", Text(f"and {len(tasks) - len(shown):,} more", "dim"))
    return table


def _name(task: TaskView) -> str:
    return english(task.title) or task.name


def _named(task: TaskView, detail: str) -> Text:
    if task.kind == "trial":
        return _line(f"{_name(task)}: {detail or task.summary}")
    if task.name == task.stage:  # its id says that already
        return _line(detail or task.summary, "dim")
    name = _name(task)
    line = _line(f"{name}: {detail}" if detail else name)
    line.stylize("dim", len(name))
    return line


def _word_for(task: TaskView) -> str:
    if task.kind in ("gate", "permit"):
        return task.outcome or ("waiting" if task.cause == "you" else "running")
    if task.cause == "blocked":
        return "blocked"
    if task.excused:
        return "excused"
    is_telling = task.kind in ("check", "judge", "trial") or task.outcome in ("failed", "dropped")
    return task.outcome if task.outcome and is_telling else task.status


def _state_of(task: TaskView) -> Text:
    """A choice among outcomes says more than that it was made."""
    return state(_word_for(task), task.outcome if task.outcomes[1:] else None)


def _remark(task: TaskView) -> Text:
    if task.original_status:
        return Text(f" (by hand, was {task.original_status})", "dim")
    endings = (each.ending.kind for each in task.attempts[:-1] if each.ending)
    tries = 1 + sum(kind not in ("told", "no_thread", "blocked") for kind in endings)  # those go on
    return Text(f" (try {tries})" if tries > 1 else "", "dim")


def report(view: RunView, result: RunReport) -> RenderableType:
    parts: list[RenderableType] = [_title(view), _text(view.workspace_path, "dim")]

    def section(title: str, *body: RenderableType) -> None:
        parts.extend(["", Text(title, "bold"), Padding(Group(*body), (0, 0, 0, 2), expand=False)])

    verdict = result.verdict
    if said := (verdict and verdict.summary) or (not view.total and result.plan_summary):
        parts += ["", _text(said)]
    if result.proof and result.proof.lines:
        section("Tests", _sentences(result.proof.lines))
    if view.candidates:
        section("Candidates", _candidates(view))
    if tasks := [t for t in view.tasks if all(t.id != each.task_id for each in view.candidates)]:
        section("Tasks", _done(view, tasks, result))
    if view.messages:
        section("Messages", _messages(view))
    if result.changes:
        place = (
            "applied to your working tree" if view.applied else view.branch and f"on {view.branch}"
        )
        if view.standing == "landed":
            place = _standing(view)
        section(f"Changes, {place}" if place else "Changes", changes(result.changes, MOST_ROWS))
    if verdict or result.checks or view.decisions or view.status == "completed":
        section("Proof", _proof(view, result))
    if verdict and (findings := verdict.all_findings()):
        table = grid("", "")
        for finding in findings[:MOST_ROWS]:
            where = f"{finding.file}:{finding.line}" if finding.line else finding.file
            table.add_row(
                _line(headline(finding.severity, 10), "yellow"),
                _text(f"{where} {finding.issue}".strip()),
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
            table.add_row(state("warning", ""), _text(note))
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


def _candidates(view: RunView) -> Group:
    table = grid("", "", "LANE", "LINES", "TOKENS>", "COST>", "", header=True)
    for each in view.candidates:
        table.add_row(
            _line(each.task_id, "bold"),
            state(each.standing),
            _line(headline(", ".join(each.lanes), 16)),
            f"+{each.added:,} -{each.removed:,}" if each.commit else "",
            _tokens(each.tokens),
            "" if each.cost is None else f"${each.cost:,.2f}",
            count(each.new_tests, "new test") if each.new_tests else "",
        )
    parts: list[RenderableType] = [table]
    if tried := [each for each in view.candidates if each.cross_tests]:
        parts += ["", _cross_tests(tried)]
    if explained := [each for each in view.candidates if each.reason]:
        reasons = grid("", "")
        for each in explained:
            reasons.add_row(_line(each.task_id), _text(clip(each.reason, 600), "dim"))
        parts += ["", reasons]
    if any(action.name == "choose" for each in view.candidates for action in each.actions):
        words = f"{view.short_id} CANDIDATE"
        hint = f"To read one: kanban diff {words}\nTo take it:  kanban choose {words}"
        parts += ["", _text(hint, "dim")]
    return Group(*parts)


def _cross_tests(tried: Sequence[CandidateView]) -> Table:
    """A row for each candidate's code, and a column for each one's tests."""
    authors = sorted({test.tests_of for each in tried for test in each.cross_tests})
    table = grid("WITH TESTS OF", *(name.rpartition("-")[2] for name in authors), header=True)
    for each in tried:
        cells = {
            test.tests_of: state(test.outcome, f"{test.failed or ''}")
            for test in each.cross_tests
            if test.outcome != "unknown"
        }
        table.add_row(_line(each.task_id), *(cells.get(name, "") for name in authors))
    return table


def _done(view: RunView, tasks: Sequence[TaskView], result: RunReport) -> Table:
    table = grid("", "")
    room = max(ROOM_FOR_REPORTS // len(tasks), 300)
    shown = (
        tasks if len(tasks) <= MOST_ROWS else sorted(tasks, key=lambda t: t.status == "completed")
    )
    for task in shown[:MOST_ROWS]:
        name = (task.outcome or "") if task.name == task.stage else _name(task)
        what = Text.assemble(_text(task.id, "bold"), "  ", _text(name), _remark(task))
        said = (result.reports.get(task.id) or task.reason).strip()
        if len(said) > room:
            rest = run_view.command(RunDir(Path(view.run_dir)), f"result RUN {task.id}")
            said = f"{clip(' '.join(said.split()), room)}\nAll of it: {rest}"
        if task.status == "skipped":
            said = "Skipped."
        if said:
            what.append_text(_text(f"\n{said}", "dim"))
        table.add_row(state(_word_for(task), ""), what)
    if len(tasks) > MOST_ROWS:
        table.add_row("", Text(f"and {len(tasks) - MOST_ROWS:,} more", "dim"))
    return table


def _proof(view: RunView, result: RunReport) -> Table:
    table = grid("", "")
    judges = {}
    if result.verdict:
        judges = {step.stage: step for step in view.steps if step.kind == "judge" and step.outcome}
    for check in result.checks:
        word = "excused" if check.excuse else check.outcome
        mark = state(word if check.commit == view.commit else "stale", word)
        title = _text(f"{check.command}{on_commit(check.commit)}")
        table.add_row(mark, Group(title, *_account(check)))
    for used in result.sandboxes:
        table.add_row(
            state("warning" if used.kind == "none" else "", "sandbox"), _text(used.message)
        )
    for stage, judge in judges.items():
        word, which = judge.outcome or "", f" at {stage}" if len(judges) > 1 else ""
        mark = state(word if judge.commit == view.commit else "stale", word)
        if word == "passed" and result.proof and result.proof.unaccepted:
            mark = state("warning", word)
        table.add_row(mark, _text(f"the judge's review{which}{on_commit(judge.commit)}"))
    for each in view.decisions[-MOST_ROWS:]:
        when = f" at {_when(each.at)}" if each.at else ""
        said = f"{each.gate}, by {each.by}{when}{on_commit(each.commit)}"
        if each.stale:
            said += " (another commit: it no longer counts)"
        note = _text("\n" + clip(" ".join(each.note.split()), 300) if each.note else "", "dim")
        table.add_row(
            state("stale" if each.stale else each.outcome, each.outcome), _text(said) + note
        )
    if not result.tested:
        said = "reviewed but not tested" if result.verdict else "neither reviewed nor tested"
        if view.workflow:
            said = "seen only by the workflow's own commands" if result.checks else "not tested"
        table.add_row(state("warning", "no checks"), f"The final commit was {said}: see --verify.")
    elif view.status == "completed" and not view.workflow:
        table.add_row(state("warning", "no judge"), "The plan asked for none.")
    return table


def _account(check: CheckResult) -> Iterator[RenderableType]:
    if check.excuse:
        yield _text(english(check.excuse), "yellow")
    elif check.outcome != "passed":
        yield _text(check.summary)
        yield from _failures(check.failures, check.failed_tests)
        if not check.failures:
            yield _text("\n".join(check.output_tail.rstrip().split("\n")[-10:]), "dim")


def _sentences(lines: Sequence[Line]) -> Table:
    table = grid("", "")
    for line in lines:
        failures = _failures(line.failures, len(line.failures))
        table.add_row(state(line.tone, ""), Group(_text(line.message), *failures))
    return table


def _failures(failures: Sequence[Failure], total: int) -> Iterator[RenderableType]:
    shown = failures[:MOST_FAILURES]
    for each in shown:
        yield _text(each.name, "bold")
        if each.message:
            yield Padding(_text(each.message.strip(), "dim"), (0, 0, 0, 2), expand=False)
    if total > len(shown):
        yield Text(f"and {total - len(shown):,} more", "dim")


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


def advice(run: RunSummary) -> None:
    if run.reason:
        show(_text(f"\n{run.reason}", "yellow"))
    _next(run.next)


def _next(steps: Sequence[Next]) -> None:
    if steps:
        say("\nNext", "bold")
    commands = [step.command for step in steps]
    for command, step in zip(commands, steps, strict=True):
        purpose = (f"  # {step.purpose}", "dim")
        line = Text.assemble("  ", _text(command.ljust(max(map(len, commands)))), purpose)
        console.print(line, soft_wrap=True)
