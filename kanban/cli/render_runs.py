"""Lists of runs, and a run's status."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from rich.console import Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from kanban.cli.output import session
from kanban.cli.render import (
    IS_TERMINAL,
    console,
    echo,
    excerpt,
    grid,
    one_line,
    pairs,
    show,
    state,
    wrapped,
)
from kanban.core.messages import Message, say
from kanban.core.text import clip, count, duration, headline
from kanban.engine.evidence.proof_lines import Line
from kanban.engine.evidence.run_proof import Failure
from kanban.locales import english, status_word
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.system import clock
from kanban.views import logs, run_summary, run_view
from kanban.views.candidates import CandidateView
from kanban.views.overview import Overview
from kanban.views.run_summary import Next, RunSummary
from kanban.views.run_view import RunView, TaskView

MOST_FAILURES = 10
_STANDINGS = {
    "ready": ("ready", "green"),
    "outdated": ("out of date", "yellow"),
    "landed": ("landed", "dim"),
    "applied": ("applied", "dim"),
    "pull_request": ("pull request open", "cyan"),
}


def _short_tokens(tokens: int) -> str:
    if tokens < 10_000:
        return f"{tokens:,}" if tokens else ""
    return f"{tokens / 1e3:.0f}k" if tokens < 1e6 else f"{tokens / 1e6:.1f}M"


def _dollars(cost: float | None, is_partial: bool) -> list[str]:
    return [] if cost is None else [f"≥ ${cost:,.2f}" if is_partial else f"${cost:,.2f}"]


def _elapsed(run: RunSummary) -> str:
    until = clock.now() if run.busy else run.worked_until
    return duration((until - run.created_at).total_seconds())


def short_time(moment: datetime) -> str:
    local = moment.astimezone()
    is_today = local.date() == clock.now().astimezone().date()
    return f"{local:%H:%M}" if is_today else f"{local:%Y-%m-%d}"


def command_for(run: RunSummary, words: str) -> str:
    return run_summary.command(session.index().directory(run.run_id), words)


def runs(found: Sequence[RunSummary], has_more: bool, active: bool) -> None:
    if not found:
        echo("No run is active." if active else 'No runs yet. Try: kanban submit --task "..."')
        return
    table = grid("RUN", "STATUS", "TASKS>", "TOKENS>", "STARTED", "IN", "LABEL")
    for run in found:
        table.add_row(
            one_line(run.short_id if IS_TERMINAL else run.run_id, "bold"),
            state(run.state) + _standing_remark(run),
            f"{run.completed}/{run.total}",
            _short_tokens(run.tokens),
            short_time(run.created_at),
            one_line(headline(Path(run.workspace_path).name, 16), "dim"),
            one_line(_at_stage(run) + run.label + (" (archived)" if run.archived else "")),
        )
    show(table)
    if has_more:
        echo("There are more: raise --limit.", "dim")
    for run in [run for run in found if run.needs_person and run.next][:10]:
        show(wrapped(f"\n{run.short_id}: {headline(run.reason, 300)}", "yellow"))
        # The reason is cut short here, so lead to all of it before anyone approves.
        is_cut = run.situation and (run.situation.kind == "permission" or run.situation.breaches)
        command = command_for(run, "status RUN") if is_cut else run.next[0].command
        echo(f"  {command}")


def overview(found: Overview) -> None:
    if not found.count:
        echo(english(say("overview.none")))
        return
    for group in found.groups:
        echo(f"{english(group.title)} ({len(group.entries)})", "bold")
        table = grid("", "")
        for entry in group.entries:
            run = entry.run
            table.add_row(one_line(run.short_id, "bold"), one_line(run.label))
            if group.kind != "landed":
                note = excerpt(entry.note, 400) or status_word(run.status)
                table.add_row("", wrapped(note, "yellow" if group.kind == "waiting" else "dim"))
            if entry.next:
                table.add_row("", wrapped(entry.next.command))
        show(Padding(table, (0, 0, 1, 2), expand=False))
    cost = [count(found.count, "run"), f"{_short_tokens(found.tokens) or 0} tokens"]
    echo(" · ".join([*cost, *_dollars(found.cost, found.cost_is_partial)]), "dim")
    _next_steps(found.next)


def _standing_remark(run: RunSummary) -> Text:
    if not run.standing:
        return Text()
    word, style = _STANDINGS[run.standing]
    return Text(f", {word}", style)


def _at_stage(run: RunSummary) -> str:
    return f"[{run.stage or run.last_stage}] " if run.workflow else ""


def status(directory: RunDir, view: RunView) -> None:
    show(Group(title_of(view), _details(view), "", _tasks(directory, view)))
    if any(each.commit for each in view.candidates):
        show(Group("", candidates_table(view)))
    if view.messages:
        show(Group("", Text("Messages", "bold"), messages_table(view)))
    breaches(view)
    advice(view)


def messages_table(view: RunView) -> Table:
    table = grid("", "")
    for message in view.messages[-5:]:
        text = wrapped(excerpt(message.text, 300)) + wrapped(f"\n{message.progress}", "dim")
        table.add_row(Text(short_time(message.at), "dim"), text)
    return table


def breaches(run: RunSummary) -> None:
    """Show the tests that wait for a person's ruling."""
    if run.situation and run.situation.breaches:
        show(Group("", proof_table(run.situation.breaches)))


@contextmanager
def live(directory: RunDir) -> Iterator[Callable[[], None]]:
    def refresh() -> None:
        view = run_view.view(directory)
        reason = [one_line(view.reason, "yellow")] if view.reason else []
        table = _tasks(directory, view, most=max(console.height - 7, 3))
        if view.needs_person:
            reason.append(one_line(f"In another terminal: {command_for(view, 'status RUN')}"))
        display.update(Group(title_of(view), "", table, *reason), refresh=True)

    with Live(console=console, auto_refresh=False, transient=True) as display:
        yield refresh


def title_of(run: RunSummary) -> Text:
    facts = []
    if run.total and not run.is_question:
        facts.append(f"{run.completed}/{count(run.total, 'task')}")
    if run.skipped:
        facts.append(f"{run.skipped} skipped")
    if run.round:
        facts.append(f"round {run.round}")
    facts.append(_elapsed(run))
    if run.tokens:
        facts.append(f"{_short_tokens(run.tokens)} tokens")
    facts += _dollars(run.cost, run.cost_is_partial)
    mark, details = state(run.state), " · ".join(facts)
    label = one_line(run.label, "bold")
    label.truncate(max(console.width - mark.cell_len - len(details) - 4, 20), overflow="ellipsis")
    return Text.assemble(mark, "  ", label, "  ", (details, "dim"))


def _details(view: RunView) -> Table:
    details = {
        "Run": view.run_id,
        "Workspace": view.workspace_path,
        "Workflow": view.workflow and f"{view.workflow}, at {view.stage or view.last_stage}",
        "Parent": view.parent_id,
        "Branch": view.branch,
        "Work": view.standing and standing_of(view),
        "Watch": view.attach_command,
    }
    return pairs((Text(name, "dim"), wrapped(value)) for name, value in details.items() if value)


def standing_of(view: RunView) -> str:
    if view.standing != "landed":
        return _STANDINGS[view.standing or ""][0]
    if view.landing and view.landing.tip == view.commit:
        return f"landed on {view.landing.branch}"
    return f"merged into {view.base_branch or 'HEAD'}"


def _tasks(directory: RunDir, view: RunView, most: int | None = None) -> Table:
    tasks = [task for task in view.all_tasks() if task.kind != "trial" or task.attempts]
    shown = run_view.most_urgent(tasks, most - 1) if most and len(tasks) > most else tasks
    run = journal.load(directory) if view.active else None
    running = {t.id: logs.current_action(directory, run, t) for t in run.running()} if run else {}
    table = grid("TASK", "STATE", "TIME>", "TOKENS>", "WHAT")
    lanes = {attempt.lane for task in tasks for attempt in task.attempts if attempt.lane}
    is_narrow = console.width < 110
    for task in shown:
        doing = english(running.get(task.id)) or task.reason
        # In a narrow terminal, show what a running task is doing and leave out its name.
        what = (
            one_line(doing) if is_narrow and task.id in running else _name_with_detail(task, doing)
        )
        if where := " ".join(filter(None, [task.lane if len(lanes) > 1 else "", *task.nodes[-1:]])):
            what = one_line(f"[{where}] ", "dim") + Text(" ") + what
        time = duration(task.seconds) if task.attempts else ""
        is_trial = task.kind == "trial"
        chosen_outcome = task.outcome if len(task.outcomes) > 1 else None
        table.add_row(
            one_line(headline(task.id, 18 if is_narrow else 48), "" if is_trial else "bold"),
            state(task.state, chosen_outcome) + remark_on(task),
            time,
            _short_tokens(task.tokens),
            what,
            style="dim" if is_trial else "",
        )
    if len(shown) < len(tasks):
        table.add_row("", "", "", "", Text(f"and {len(tasks) - len(shown):,} more", "dim"))
    return table


def task_name(task: TaskView) -> str:
    return english(task.title) or task.name


def _name_with_detail(task: TaskView, detail: str) -> Text:
    if task.kind == "trial":
        return one_line(f"{task_name(task)}: {detail or task.summary}")
    if task.name == task.stage:  # its id, in the first column, has the same name
        return one_line(detail or task.summary, "dim")
    name = task_name(task)
    line = one_line(f"{name}: {detail}" if detail else name)
    line.stylize("dim", len(name))
    return line


def remark_on(task: TaskView) -> Text:
    if task.original_status:
        return Text(f" (by hand, was {task.original_status})", "dim")
    endings = (each.ending.kind for each in task.attempts[:-1] if each.ending)
    # An attempt that follows a message, a new thread or a question continues the same try.
    tries = 1 + sum(kind not in ("told", "no_thread", "blocked") for kind in endings)
    return Text(f" (try {tries})" if tries > 1 else "", "dim")


def candidates_table(view: RunView) -> Group:
    table = grid("", "", "LANE", "LINES", "TOKENS>", "COST>", "")
    for each in view.candidates:
        table.add_row(
            one_line(each.task_id, "bold"),
            state(each.standing),
            one_line(headline(", ".join(each.lanes), 16)),
            f"+{each.added:,} -{each.removed:,}" if each.commit else "",
            _short_tokens(each.tokens),
            "" if each.cost is None else f"${each.cost:,.2f}",
            count(each.new_tests, "new test") if each.new_tests else "",
        )
    parts: list[RenderableType] = [table]
    if tried := [each for each in view.candidates if each.cross_tests]:
        parts += ["", _cross_tests(tried)]
    if explained := [each for each in view.candidates if each.reason]:
        rows = [(one_line(c.task_id), wrapped(clip(c.reason, 600), "dim")) for c in explained]
        parts += ["", pairs(rows)]
    if any(action.name == "choose" for each in view.candidates for action in each.actions):
        diff, choose = (command_for(view, f"{name} RUN CANDIDATE") for name in ("diff", "choose"))
        parts += ["", wrapped(f"To read one: {diff}\nTo take it:  {choose}", "dim")]
    return Group(*parts)


def _cross_tests(tried: Sequence[CandidateView]) -> Table:
    """A row for each candidate's code, and a column for each one's tests."""
    authors = sorted({test.tests_of for each in tried for test in each.cross_tests})
    table = grid("WITH TESTS OF", *(name.rpartition("-")[2] for name in authors))
    for each in tried:
        cells = {
            test.tests_of: state(test.outcome, f"{test.failed or ''}")
            for test in each.cross_tests
            if test.outcome != "unknown"
        }
        table.add_row(one_line(each.task_id), *(cells.get(name, "") for name in authors))
    return table


def proof_table(lines: Sequence[Line]) -> Table:
    table = grid("", "")
    for line in lines:
        failures = failed_tests(line.failures, len(line.failures))
        table.add_row(state(line.tone, ""), Group(wrapped(_one_name_a_line(line)), *failures))
    return table


def _one_name_a_line(line: Line) -> str:
    """For a sentence that ends with several tests' names, which can be long and have commas."""
    names = line.wording.params.get("names")
    shown = names.params["shown"] if isinstance(names, Message) else None
    if not (isinstance(shown, list) and len(shown) > 1):
        return line.message
    start, _, rest = line.message.partition(" " + ", ".join(map(str, shown)))
    return "\n  ".join([start, *map(str, shown), rest.strip(" .")]).rstrip()


def failed_tests(failures: Sequence[Failure], total: int) -> Iterator[RenderableType]:
    shown = failures[:MOST_FAILURES]
    for each in shown:
        yield wrapped(each.name, "bold")
        if each.message:
            yield Padding.indent(wrapped(each.message.strip(), "dim"), 2)
    if total > len(shown):
        yield Text(f"and {total - len(shown):,} more", "dim")


def advice(run: RunSummary) -> None:
    if run.reason:
        show(wrapped(f"\n{run.reason}", "yellow"))
    _next_steps(run.next)


def _next_steps(steps: Sequence[Next]) -> None:
    if steps:
        echo("\nNext", "bold")
    width = max((len(step.command) for step in steps), default=0)
    for step in steps:
        purpose = (f"  # {step.purpose}", "dim")
        line = Text.assemble("  ", wrapped(step.command.ljust(width)), purpose)
        console.print(line, soft_wrap=True)
