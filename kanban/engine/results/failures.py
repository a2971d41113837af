"""What went wrong in an attempt before there was an answer to read, in words."""

from contextlib import suppress
from typing import NamedTuple

from kanban.agents import AGENTS
from kanban.agents.protocol import Digest
from kanban.config import tables
from kanban.core.errors import KanbanError
from kanban.core.messages import Message, first_few, say
from kanban.core.model.attempt import STOPPED, EndCause, EndKind, Obstacle, ProviderError
from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.core.text import clip, duration, listing
from kanban.core.workflow import inbox
from kanban.locales import english
from kanban.runners.attempt_spec import Observation
from kanban.store import attempt_files, run_files
from kanban.store.layout import RunDir
from kanban.system import files

MIN_SECRET = 8


class Failure(NamedTuple):
    kind: EndKind
    reason: str
    cause: EndCause | None = None
    obstacle: Obstacle | None = None


def _lane_environment(run: Run, task: Task) -> dict[str, str]:
    name = task.attempts[-1].lane
    with suppress(KanbanError):
        return tables.lane_environment(name) if name and run.team.lanes[name].has_env else {}
    return {}


def masked(text: str, run: Run, task: Task) -> str:
    """Hide the lane's secrets, as a provider may quote the key that it refuses."""
    for name, value in _lane_environment(run, task).items():
        text = text.replace(value, f"${name}") if len(value) >= MIN_SECRET else text
    return text


def classify(directory: RunDir, run: Run, task: Task, seen: Observation) -> Failure | None:
    """What went wrong before there was an answer to read."""
    digest, exit, failed = seen.digest or Digest(), seen.exit, seen.failed
    causes = {each.cause for each in (exit, failed and failed.exit) if each}
    if task.skipped_by:
        return Failure("stopped", "It was skipped")
    # An answer that came just too late for the message does not count.
    if inbox.has_news_for(run, task) and not (seen.error and seen.agent_started):
        return Failure("told", "It was interrupted with a message")
    if "stopped" in causes:
        return Failure("stopped", seen.error or STOPPED)
    if seen.error or not exit:
        return Failure("failed", seen.error)
    # 137 is how a shell reports that a command was killed, as for a lack of memory.
    is_command = task.kind in ("check", "trial")
    if "lost" in causes or (is_command and exit.code == 137 and exit.cause == "exited"):
        return Failure("lost", seen.lost or "It was killed before it finished")
    if task.trial:
        return None  # its check reports any obstacle
    if task.kind == "check" and seen.failed and seen.failed.obstacle and _few_fail(directory, task):
        return None  # they may have failed before the run too
    has_no_agent = task.kind == "check" or not seen.agent_started
    if has_no_agent and (obstructed := obstruction(directory, run, task, seen)):
        return obstructed
    if task.kind == "check":
        return None
    if failed and not seen.agent_started:
        return Failure(
            "failed",
            describe_failed_command(directory, run, task, seen),
            "setup",
        )
    if exit.cause == "timeout":
        return Failure("timed_out", f"It reached its time limit of {duration(exit.seconds)}")
    if exit.cause == "idle":
        idle = duration(run.settings.idle_timeout)
        return Failure("timed_out", f"It gave no output and used no CPU for {idle}", "idle")
    if exit.cause == "output":
        return Failure("failed", english(say("check.endless_output", what=say("check.it"))))
    if digest.provider_error:
        return Failure("provider", _describe_refusal(run, task, digest, digest.provider_error))
    if task.attempts[-1].resumes and not (seen.is_new_thread or digest.turn_completed):
        if digest.is_out_of_context:
            return Failure("no_thread", "Its thread had become too long for its model")
        if not digest.thread_id:
            return Failure("no_thread", "Its thread could not be resumed")
    if digest.error:
        return Failure("failed", digest.error)
    if exit.code:
        said = _last_lines(
            files.tail(directory.latest_attempt(task) / attempt_files.STDERR, 2000), 3
        )
        if said.startswith("bwrap: ") and seen.sandbox == "namespaces" and not digest.thread_id:
            return Failure("needs_setting", said, obstacle=Obstacle("start"))
        return Failure(
            "failed", f"The agent exited with code {exit.code}" + (f": {said}" if said else "")
        )
    if not digest.turn_completed:
        return Failure("failed", "The agent exited without completing its turn")
    return None


def obstruction(directory: RunDir, run: Run, task: Task, seen: Observation) -> Failure | None:
    """None if the user has sent this command to a fixer before, despite the same obstacle."""
    if not (obstacle := seen.failed and seen.failed.obstacle):
        return None
    overruled = (
        t for t in run.of_kind("check") if t.original_status and t.commands == task.commands
    )
    if any(each.endings[-1].obstacle == obstacle for each in overruled):
        return None
    reason = describe_failed_command(directory, run, task, seen)
    return Failure("needs_setting", reason, obstacle=obstacle)


def _few_fail(directory: RunDir, check: Task) -> bool:
    cases = run_files.test_results(directory, check).values()
    return 0 < sum(case.is_red for case in cases) < len(cases) / 10


def _describe_refusal(run: Run, task: Task, digest: Digest, error: ProviderError) -> str:
    if not (agent := AGENTS.get(task.attempts[-1].agent or "")):
        return digest.error  # a pull worker's own words
    names = listing(_lane_environment(run, task))
    whose = f", with the lane's own {names}" if names else ""
    fixes = {
        "login": f"To fix it, {agent.how_to_log_in}{whose}.",
        "billing": "Check its plan and billing.",
    }
    return f"{digest.error.rstrip('.')}. {fixes.get(error.fault, '')}".strip()


def describe_failed_command(directory: RunDir, run: Run, task: Task, seen: Observation) -> str:
    """With the end of its output."""
    failed = seen.failed
    assert failed
    why = english(why_command_failed(run, seen))
    if failed.exit.ok:
        return why
    log = files.tail(directory.latest_attempt(task) / failed.log, 2000)
    said = _last_lines(log.rpartition(f"$ {failed.command}\n")[2], 3)
    return f"{why}: {said}" if said else why


def why_command_failed(run: Run, seen: Observation) -> Message:
    failed = seen.failed
    assert failed
    if failed.exit.ok:
        return changed_tracked_files(failed.command, seen.changed)
    is_setup, command = failed.log == attempt_files.SETUP_LOG, clip(failed.command, 200)
    what = say("check.setup", command=command) if is_setup else say("check.name", command=command)
    if failed.exit.cause == "timeout":
        return say("check.timed_out", what=what, limit=run.settings.verify_timeout)
    if failed.exit.cause == "output":
        return say("check.endless_output", what=what)
    return say("check.exited", what=what, code=failed.exit.code)


def changed_tracked_files(command: str, changed: list[str]) -> Message:
    return say("check.changed_files", command=clip(command, 200), names=first_few(changed, 20))


def _last_lines(text: str, most: int) -> str:
    return " | ".join([line.strip() for line in text.split("\n") if line.strip()][-most:])
