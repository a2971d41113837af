"""Reading what attempts did, while they do it or afterwards."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from kanban.agents import AGENTS, stream
from kanban.agents.protocol import Activity
from kanban.core.messages import Message, quoted, say
from kanban.core.model.attempt import Attempt
from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.core.text import clip, headline
from kanban.runners import attempt_spec
from kanban.store import attempt_files
from kanban.store.layout import RunDir
from kanban.system import files
from kanban.views import waits
from kanban.workspace.worktree import Checkout

OUTPUT_LINES = 8
MOST_PIECES = 500  # a streamed message is joined from at most this many


class _Answer(msgspec.Struct):
    """What a person wants to read of a plan, a report or a verdict."""

    summary: str
    outcome: str = ""
    verdict: str = ""


class _Spec(msgspec.Struct):
    checkout: Checkout | None = None


class Log:
    """A position in one of an attempt's files, which survives a move of its directory."""

    def __init__(
        self,
        directory: RunDir,
        task: Task,
        attempt: Attempt,
        name: str | None = None,
        raw: bool = False,
    ) -> None:
        self.task, self.attempt, self.offset = task, attempt, 0
        self._directory = directory
        self._begun: set[str] = set()
        own = attempt_files.CHECK_LOG if attempt.has_keeper else attempt_files.ANSWER
        self.name = name or (attempt_files.EVENTS if attempt.agent else own)
        self._is_answer = self.name == attempt_files.ANSWER and not raw
        self._agent = AGENTS[attempt.agent] if attempt.agent and not (name or raw) else None

    @property
    def path(self) -> Path | None:
        number = self.attempt.number
        if not self._directory.has_directory(self.task, number):
            return None
        path = self._directory.attempt(self.task, number) / self.name
        return path if self._directory.contains(path) else None

    def skip_to_last(self, lines: int, before: int | None = None, reach: int = 2**23) -> None:
        self.offset = stream.offset_before(self.path, lines, before, reach) if self.path else 0

    def lines(self) -> Iterator[tuple[str, str]]:
        """What is new as text for a terminal, each piece with its kind."""
        for activity in self.read():
            if not is_shown(activity):
                continue
            if activity.kind != "result" and activity.id not in self._begun:
                prefix = {"command": "$ ", "tool": "tool "}.get(activity.kind, "")
                yield activity.kind, prefix + activity.text.removesuffix("\n")
            if activity.state == "running":
                self._begun.add(activity.id)
            else:
                self._begun.discard(activity.id)
            printed = activity.output.rstrip().rsplit("\n", OUTPUT_LINES)
            if len(printed) > OUTPUT_LINES:
                printed[0] = "..."
            yield from (("printed", f"  {clip(line, 400)}") for line in printed if any(printed))
            if activity.state == "failed":
                yield "error", "  (failed)"

    def read(self, until: float = math.inf) -> Iterator[Activity]:
        """All that is new since the last call, in lines that start before the offset `until`."""
        if not (path := self.path):
            return
        pieces: list[str] = []
        for line, offset in stream.lines(path, self.offset, self.attempt.ending is not None):
            self.offset = offset
            for activity in self._activities(line):
                if pieces and (not activity.continues or len(pieces) > MOST_PIECES):
                    yield self._readable(Activity("message", "".join(pieces), continues=True))
                    pieces = []
                if activity.continues:
                    pieces.append(activity.text)
                else:
                    yield self._readable(activity)
            if self.offset >= until:
                break
        if pieces:
            yield self._readable(Activity("message", "".join(pieces), continues=True))

    def _activities(self, line: bytes) -> Iterable[Activity]:
        if self._agent:
            return self._agent.read(line)
        text = line.decode(errors="replace").rstrip("\n")
        return [Activity("message" if self._is_answer else "output", text)]

    @cached_property
    def _worktree_pattern(self) -> str:
        """Matches the worktree's path on any node, and the user's checkout where it is mounted."""
        own = "/.*" + re.escape(f"/{self._directory.id}/worktrees/slot-{self.attempt.slot + 1}")
        folder = self._directory.attempt(self.task, self.attempt.number)
        spec = files.read_json(folder / attempt_files.SPEC, _Spec)
        return f"{own}|{re.escape(spec.checkout.original)}" if spec and spec.checkout else own

    def _readable(self, activity: Activity) -> Activity:
        if activity.kind == "edit":
            activity.text = re.sub(
                f"(?m)^(\\w+ )(?:{self._worktree_pattern})/", r"\1", activity.text
            )
        elif activity.kind == "message" and activity.text.startswith("{"):
            with suppress(msgspec.DecodeError):
                answer = msgspec.json.decode(activity.text, type=_Answer)
                word = answer.verdict or answer.outcome
                activity.text = f"{word.capitalize()}: {answer.summary}" if word else answer.summary
        return activity


def is_shown(activity: Activity) -> bool:
    return activity.kind not in ("thread", "usage", "done")


def current_action(directory: RunDir, run: Run, task: Task) -> Message:
    """One line on what a running task is doing."""
    if (wait := waits.for_trials(directory, run, task)) and wait.wording:
        return wait.wording
    attempt = task.attempts[-1]
    if not attempt.has_keeper:
        return (
            say("doing.with", member=attempt.lease.member)
            if attempt.lease
            else say("doing.in", run=attempt.child)
        )
    if (placement := attempt_spec.placement(directory.latest_attempt(task))) and placement.state:
        return quoted(placement.state)
    log = Log(directory, task, attempt)
    log.skip_to_last(3)
    doing = [each for each in log.read() if each.text.strip() and is_shown(each)]
    if not doing:
        in_setup = (
            log.path
            and log.path.with_name(attempt_files.SETUP_LOG).exists()
            and not log.path.exists()
        )
        if in_setup:
            return say("doing.setup")
        return say("doing.thinking" if log.offset else "doing.starting")  # it has printed an event
    last = doing[-1]
    if last.kind == "edit":
        return say("doing.editing", files=[Path(line).name for line in last.text.split("\n")[:5]])
    line = headline(last.text.replace("**", ""), 120)
    return quoted(f"$ {line}" if last.kind == "command" else line)
