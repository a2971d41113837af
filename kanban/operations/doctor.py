"""Trying everything that a run needs, without spending a token."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec.structs import replace

from kanban.agents import AGENTS
from kanban.agents.programs import locate
from kanban.config import loader, locations, notifications, tables, teams
from kanban.core.errors import KanbanError
from kanban.core.messages import Message, first_few, say
from kanban.core.model.record import Record
from kanban.core.model.settings import Sandbox, Settings
from kanban.core.model.team import Lane, Team
from kanban.core.text import clip
from kanban.engine import creation
from kanban.locales import english, explain
from kanban.notify import sender
from kanban.notify.notification import Notification, Undelivered
from kanban.operations import rehearsal
from kanban.operations.arguments import Request, SettingNames, Workspace
from kanban.operations.caller import Caller
from kanban.operations.prepare import preflight, warnings
from kanban.operations.rehearsal import Rehearsed
from kanban.runners.protocol import runner_named
from kanban.sandbox import choice
from kanban.system import clock
from kanban.workspace.detect.counting import ran_tests
from kanban.workspace.git import Git

State = Literal["ok", "warning", "failed"]
_SETTINGS = ("verify", "install", "setup", "copy", "network", "expose", "sandbox", "in_place")


class Diagnosis(Record):
    name: str
    state: State
    detail: str

    @classmethod
    def of(cls, name: str, state: State, message: Message) -> "Diagnosis":
        return cls(name, state, english(message))


class Examination(Request):
    workspace: Workspace = None
    settings: Annotated[dict[str, Any], SettingNames((*_SETTINGS, "codex_bin", "runner"))] = {}


class Examined(Record):
    ok: bool
    checks: list[Diagnosis]


def doctor(caller: Caller, request: Examination) -> Examined:
    """Try each agent, the sandbox, a real worktree and the checks. Spends no tokens."""
    checks = list(examine(caller, request))
    return Examined(all(check.state != "failed" for check in checks), checks)


def examine(caller: Caller, request: Examination) -> Iterator[Diagnosis]:
    runs_dir, workspace = caller.index.runs_dir, locations.find_workspace(request.workspace)
    try:
        settings = loader.settings_for(workspace, request.settings)
        team = teams.assemble(workspace, settings).team
        used = [
            path for path in (loader.workspace_config(workspace), locations.user_config()) if path
        ]
        yield Diagnosis("config", "ok", ", ".join(str(p) for p in used if p.exists()) or "defaults")
    except KanbanError as error:
        yield Diagnosis("config", "failed", explain(error))
        return
    runner = runner_named(settings.runner)
    if runner.is_local:
        for name, lane in team.lanes.items():
            yield from _lane(name, lane, settings)
    try:
        runner.check(team, settings)
        found = runner.diagnose(team, settings)
        yield from (
            Diagnosis("cluster", "ok" if is_ok else "failed", said) for is_ok, said in found
        )
        if not all(is_ok for is_ok, _ in found):
            return
        if not settings.in_place:
            yield Diagnosis("git", "ok", Git(workspace).require_version())
        locations.make_private(runs_dir)
        if not os.access(runs_dir, os.W_OK):
            yield Diagnosis("runs", "failed", f"{runs_dir} cannot be written.")
            return
        yield Diagnosis("runs", "ok", str(runs_dir))
        if runner.is_local:
            yield _sandbox(runs_dir, settings)
        yield from _checks(runs_dir, workspace, settings, team)
    except (KanbanError, OSError) as error:
        code = getattr(error, "code", "")
        name = next((word for word in ("cluster", "sandbox") if word in code), "workspace")
        yield Diagnosis(name, "failed", explain(error))


def try_notifying() -> Iterator[Diagnosis]:
    """Sends a real message to each target."""
    if not (wanted := notifications.wanted()):
        yield Diagnosis(
            "notify", "failed", f"{locations.user_config()} has no [notify] command or urls."
        )
        return
    run_id, text = creation.new_id("doctor"), "This is a test of your notifications."
    message = Notification(
        event="ended",
        id=run_id,
        run_id=run_id,
        label="A test",
        status="completed",
        passed=False,
        summary=text,
        link=wanted.link,
        command="kanban runs",
        at=clock.now(),
    )
    for _, target in sender.each_target(wanted):
        if isinstance(target, KanbanError):
            yield Diagnosis("notify", "failed", explain(target))
            continue
        try:
            target.send(message, {})
            yield Diagnosis("notify", "ok", f"{target.name} was told")
        except Undelivered as error:
            yield Diagnosis("notify", "failed", f"{target.name}: {error}")


def _lane(name: str, lane: Lane, settings: Settings) -> Iterator[Diagnosis]:
    if not (agent := AGENTS.get(lane.agent)):
        yield Diagnosis(name, "ok", "for pull workers")
        return

    def ask(*arguments: str) -> tuple[bool, str]:
        argv = [program, *arguments]
        done = subprocess.run(
            argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=60
        )
        said = (done.stdout or done.stderr).decode(errors="replace").strip()
        return not done.returncode, said.rpartition("\n")[2]

    try:
        program = lane.bin = locate(agent, lane.program(settings))
        env = dict(os.environ) | (tables.lane_environment(name) if lane.has_env else {})
        works, version = ask("--version") if agent.program else (True, "found")
        yield Diagnosis(name, "ok" if works else "failed", f"{version} ({program})")
        preflight.check_own_sandbox(name, lane, program)
        # It also says no when a key in the environment, or another provider, would work.
        if lane.agent == "codex" and not ask("login", "status")[0]:
            detail = "No login is stored: run `codex login`, unless it gets its key another way."
            yield Diagnosis(name, "warning", detail)
    except (KanbanError, OSError, subprocess.TimeoutExpired) as error:
        yield Diagnosis(name, "failed", explain(error))


def _sandbox(runs_dir: Path, settings: Settings) -> Diagnosis:
    if not settings.sandbox:
        return Diagnosis.of("sandbox", "warning", say("diagnosis.sandbox.off"))
    chosen = choice.require(runs_dir)
    if chosen.kind == "namespaces":
        return Diagnosis.of(
            "sandbox", "ok", say("diagnosis.sandbox.namespaces", bwrap=chosen.bwrap)
        )
    return Diagnosis.of("sandbox", "warning", say("diagnosis.sandbox.rules", advice=chosen.advice))


def _checks(runs_dir: Path, workspace: Path, settings: Settings, team: Team) -> Iterator[Diagnosis]:
    if settings.in_place:
        yield Diagnosis.of("check", "warning", say("diagnosis.in_place"))
        return
    prepared, *results = rehearsal.as_proof(runs_dir, workspace, settings)
    yield of_preparation(prepared, settings)
    if prepared.problem:
        return
    yield from map(of_check, results)
    passing = tuple(result.command for result in results if not result.problem)
    if passing and runner_named(settings.runner).is_local:
        yield from _workers(runs_dir, workspace, replace(settings, verify=passing), team)
    for text in warnings.about_worktrees(workspace, settings):
        yield Diagnosis("setup", "warning", text)
    if not settings.verify:
        yield Diagnosis.of("check", "warning", say("diagnosis.no_check"))


def of_preparation(result: Rehearsed, settings: Settings) -> Diagnosis:
    if result.problem:
        return _failure("worktree", result)
    if settings.install or settings.setup:
        return Diagnosis.of("worktree", "ok", say("diagnosis.set_up", took=result.seconds))
    return Diagnosis.of("worktree", "ok", say("diagnosis.made", took=result.seconds))


def of_check(result: Rehearsed) -> Diagnosis:
    if result.red:
        names = first_few(result.red, 5)
        said = say("diagnosis.red", command=result.command, n=len(result.red), names=names)
        if why := clip(" ".join(result.why_red.split()), 200):
            said = say("diagnosis.red.why", red=said, name=result.red[0], why=why)
        if result.hint:
            said = say("diagnosis.red.hint", red=said, hint=result.hint)
        return Diagnosis.of("check", "warning", said)
    if ran_tests(result.output) is False:
        said = say("diagnosis.no_tests", command=result.command)
        return Diagnosis.of("check", "failed" if result.problem else "warning", said)
    if result.problem:
        return _failure("check", result)
    said = say("diagnosis.passed", command=result.command, took=result.seconds)
    if result.tests:
        said = say("diagnosis.by_name", passed=said, n=result.tests)
    else:
        said = say("diagnosis.coarse", passed=said)
    return Diagnosis.of("check", "ok", said)


def _failure(name: str, result: Rehearsed) -> Diagnosis:
    lines = result.problem, result.last_lines, english(result.hint)
    return Diagnosis(name, "failed", "\n".join(filter(None, lines)))


def _workers(
    runs_dir: Path, workspace: Path, settings: Settings, team: Team
) -> Iterator[Diagnosis]:
    """Whether the checks, which have passed as proof, also pass for a worker on each lane."""
    names = team.roles["worker"].lanes
    confining = [name for name in names if _has_own_sandbox(team.lanes[name])]
    if not confining:
        return
    failures = rehearsal.as_workers(runs_dir, workspace, settings, team, confining)
    for lane, result in failures.items():
        if not result:
            yield Diagnosis.of("worker", "ok", say("diagnosis.worker.passed", lane=lane))
        elif not result.command:
            said = say("diagnosis.worker.not_started", lane=lane, problem=result.problem)
            yield Diagnosis.of("worker", "warning", said)
        else:
            said = say(
                "diagnosis.worker.differs",
                command=result.command,
                lane=lane,
                hint=_hint(result.output, team.sandbox_of("worker", settings)),
                output=result.last_lines,
            )
            yield Diagnosis.of("worker", "warning", said)


def _has_own_sandbox(lane: Lane) -> bool:
    return bool(lane.bin) and lane.agent in AGENTS and AGENTS[lane.agent].has_sandbox_command


def _hint(output: str, worker_sandbox: Sandbox) -> Message:
    """For a check that only the agent's own sandbox makes fail."""
    if re.search(r"Read-only file system|EROFS", output):
        if worker_sandbox == "read-only":
            return say("diagnosis.hint.read_only")
        return say("diagnosis.hint.expose")
    if re.search(r"(?i)\b(socket|listen|bind|connect|proxy|network)", output):
        return say("diagnosis.hint.network")
    return say("diagnosis.hint.unknown")
