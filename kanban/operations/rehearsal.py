"""Running the checks as a run would, in a real run that calls no model and is then removed."""

import os
import shlex
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from kanban.config import locations
from kanban.core.messages import Message, say
from kanban.core.model.events import Draft, PlanReplaced, RunCreated, TasksAdded
from kanban.core.model.run import Run
from kanban.core.model.settings import Settings
from kanban.core.model.task import Task, TaskSpec
from kanban.core.model.team import Team
from kanban.core.parsing.plans import Plan
from kanban.core.text import count
from kanban.core.workflow import transitions
from kanban.engine import creation, supervisor
from kanban.engine.evidence import checks
from kanban.locales import english
from kanban.operations import control, prune
from kanban.runners import attempt_spec, shell
from kanban.store import attempt_files, journal, run_files
from kanban.store.layout import RunDir
from kanban.system import files
from kanban.workspace.installs import Installs

MAX_OUTPUT = 2**22
STARTING = "kanban is starting check "  # followed by its index


class Rehearsed(NamedTuple):
    """How one command went."""

    command: str  # empty for what comes before any check
    problem: str  # empty if it passed
    output: str = ""
    seconds: float = 0
    tests: int = 0  # that gave results of their own
    none_loaded: bool = False  # each of those is only a file that could not be loaded
    red: tuple[str, ...] = ()  # the tests that failed, which would not keep a run from passing
    why_red: str = ""  # the message of the first of them
    hint: Message | None = None  # how the sandbox may have caused the failure

    @property
    def last_lines(self) -> str:
        return "\n".join(line[:300] for line in self.output.strip().split("\n")[-12:])


def as_proof(runs_dir: Path, workspace: Path, settings: Settings) -> list[Rehearsed]:
    """First the worktree with its installation and set-up and, if that works, each check."""

    def begin(draft: Draft) -> None:
        transitions.enter(draft, "check", [])

    # The first check does nothing, so its result is that of the preparation.
    settings = replace(settings, verify=("true", *settings.verify))
    with _finished_run(runs_dir, workspace, settings, Team({}, {}), begin) as (directory, run):
        first, *rest = (_of_check(directory, task) for task in run.of_kind("check"))
    return [first._replace(command=""), *([] if first.problem else rest)]


def as_workers(
    runs_dir: Path, workspace: Path, settings: Settings, team: Team, lanes: Sequence[str]
) -> dict[str, Rehearsed | None]:
    """For each lane, the first check that fails inside its agent's own sandbox, if any does."""
    # With CI set, as it is for the proof, a test runner does not wait for changes.
    script = "exec 2>&1 </dev/null; export CI=true\n"
    for index, command in enumerate(settings.verify):
        argv = shell.argv(command, os.environ.get("PATH"))
        script += f"echo {STARTING}{index}; {shlex.join(argv)} || exit\n"

    def begin(draft: Draft) -> None:
        specs = (
            TaskSpec(
                f"worker-{number}",
                "work",
                name=lane,
                stage="work",
                role="worker",
                lanes=(lane,),
                sandbox=team.sandbox_of("worker", settings),
                instead_of_agent=("/bin/sh", "-c", script),
            )
            for number, lane in enumerate(lanes)
        )
        draft.emit(TasksAdded(tuple(specs)))
        transitions.enter(draft, "work", [])

    limit = settings.verify_timeout * len(settings.verify)
    limited = replace(settings, verify=(), timeout=limit, idle_timeout=limit)
    with _finished_run(runs_dir, workspace, limited, team, begin) as (directory, run):
        return {
            task.name: _of_worker(directory, task, settings.verify) for task in run.of_kind("work")
        }


@contextmanager
def _finished_run(
    runs_dir: Path, workspace: Path, settings: Settings, team: Team, begin: Callable[[Draft], None]
) -> Iterator[tuple[RunDir, Run]]:
    def begin_without_judge(staging: RunDir, draft: Draft) -> None:
        # A worker's prompt is made from these two, although no one reads it.
        files.write(staging.task_text, "A rehearsal.\n")
        files.write_json(staging.plan, Plan())
        draft.emit(PlanReplaced(judge_required=False))
        begin(draft)

    settings = replace(
        settings, max_rounds=0, max_retries=0, apply=False, in_place=False, plan_approval=False
    )
    created = RunCreated(creation.new_id("doctor"), "doctor", str(workspace), settings, team)
    locations.make_private(runs_dir)
    with tempfile.TemporaryDirectory(dir=runs_dir, prefix=".doctor-") as scratch:
        # What `install` makes here then serves the next rehearsal, and the first real run.
        files.make_ignored_folder(shared := Installs(runs_dir).path)
        Path(scratch, shared.name).symlink_to(shared)
        directory = creation.create(Path(scratch), created, begin_without_judge)
        try:
            supervisor.drive(directory)
            yield directory, journal.load(directory)
        finally:
            if journal.load(directory).stage:
                control.stop_run(directory)
            prune.remove(directory, force=True)


def _of_check(directory: RunDir, task: Task) -> Rehearsed:
    command = task.commands[0]
    if not (task.attempts and (attempt := task.attempts[-1]).ended_at):
        return Rehearsed(command, "It was not started")
    problem = task.result.summary if task.result else task.endings[-1].reason
    problem = problem.removesuffix(f" {english(say('check.as_before'))}")  # there is no run yet
    log = files.tail(checks.log_of(directory, task), MAX_OUTPUT)
    cases = run_files.test_results(directory, task)
    red = [name for name, case in cases.items() if case.is_red] if task.outcome == "passed" else []
    proof = task.result and task.result.proof
    obstacle = proof.obstacle if proof else task.endings[-1].obstacle
    if red:
        problem = f"The check `{command}` has {count(len(red), 'failing test')}."
    return Rehearsed(
        command,
        problem="" if task.outcome == "passed" and not red else problem,
        output=log.removeprefix(f"$ {command}\n"),
        seconds=(attempt.ended_at - attempt.started_at).total_seconds(),
        tests=len(cases),
        none_loaded={case.status for case in cases.values()} == {"broken"},
        red=tuple(red),
        why_red=cases[red[0]].message if red else "",
        hint=obstacle.explanation if obstacle else None,
    )


def _of_worker(directory: RunDir, task: Task, commands: Sequence[str]) -> Rehearsed | None:
    """The attempt itself always fails, as no agent answers. The script's exit code counts."""
    if not task.endings:
        return Rehearsed("", "It was not started")
    folder = directory.latest_attempt(task)
    seen = attempt_spec.observation(folder)
    if seen.agent_started and seen.exit and seen.exit.ok:
        return None
    _, mark, rest = files.tail(folder / attempt_files.EVENTS, MAX_OUTPUT).rpartition(STARTING)
    index, _, output = rest.partition("\n")
    if not (mark and index.isdigit()):
        return Rehearsed("", task.endings[-1].reason)
    return Rehearsed(commands[int(index)], task.endings[-1].reason, output)
