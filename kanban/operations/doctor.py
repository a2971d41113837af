"""Trying everything that a run needs, without spending a token."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec.structs import replace

from kanban.agents import AGENTS
from kanban.agents.programs import locate
from kanban.config import loader, locations, notifications, tables, teams
from kanban.core.errors import KanbanError
from kanban.core.model.events import Draft, PlanReplaced, RunCreated
from kanban.core.model.run import Record
from kanban.core.model.settings import Settings
from kanban.core.model.team import Lane, Team
from kanban.core.text import duration
from kanban.core.workflow import transitions
from kanban.engine import creation, evidence, supervisor
from kanban.locales import explain
from kanban.notify import sender
from kanban.notify.message import Message, Undelivered
from kanban.operations import control, prune, submit
from kanban.operations.arguments import (
    Request,
    SettingNames,
    Workspace,
)
from kanban.operations.caller import Caller
from kanban.runners.protocol import runner_named
from kanban.store import journal
from kanban.store.layout import RunDir
from kanban.system import clock
from kanban.workspace.git import Git


class Diagnosis(Record):
    name: str
    state: Literal["ok", "warning", "failed"]
    detail: str


class Examination(Request):
    workspace: Workspace = None
    settings: Annotated[
        dict[str, Any], SettingNames(("verify", "setup", "copy", "in_place", "codex_bin", "runner"))
    ] = {}


class Examined(Record):
    ok: bool
    checks: list[Diagnosis]


def doctor(caller: Caller, request: Examination) -> Examined:
    """Try each agent, git, a real worktree, the set-up and the checks. Spends no tokens."""
    checks = list(examine(caller, request))
    return Examined(all(check.state != "failed" for check in checks), checks)


def examine(caller: Caller, request: Examination) -> Iterator[Diagnosis]:
    runs_dir, workspace = caller.index.runs_dir, submit.find_workspace(request.workspace)
    settings, team = Settings(), Team({}, {})
    try:
        settings = loader.settings_for(workspace, request.settings)
        team = teams.assemble(workspace, settings).team
        used = [
            path for path in (loader.workspace_config(workspace), locations.user_config()) if path
        ]
        yield Diagnosis("config", "ok", ", ".join(str(p) for p in used if p.exists()) or "defaults")
    except KanbanError as error:
        yield Diagnosis("config", "failed", explain(error))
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
        with tempfile.TemporaryDirectory(dir=runs_dir, prefix=".doctor-") as scratch:
            yield Diagnosis("runs", "ok", str(runs_dir))
            yield from _rehearse(Path(scratch), workspace, settings)
    except (KanbanError, OSError) as error:
        is_cluster = "cluster" in getattr(error, "code", "")
        yield Diagnosis("cluster" if is_cluster else "workspace", "failed", explain(error))


def try_notifying() -> Iterator[Diagnosis]:
    """Sends a real message to each target."""
    if not (wanted := notifications.wanted()):
        yield Diagnosis(
            "notify", "failed", f"{locations.user_config()} has no [notify] command or urls."
        )
        return
    run_id, text = creation.new_id("doctor"), "This is a test of your notifications."
    facts = run_id, "A test", "completed", False, text, wanted.link, "kanban runs", clock.now()
    for _, target in sender.each_target(wanted):
        if isinstance(target, KanbanError):
            yield Diagnosis("notify", "failed", explain(target))
            continue
        try:
            target.send(Message("ended", run_id, *facts), {})
            yield Diagnosis("notify", "ok", f"{target.name} was told")
        except (Undelivered, TimeoutError) as error:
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
        program = locate(agent, lane.program(settings))
        env = dict(os.environ) | (tables.lane_environment(name) if lane.has_env else {})
        works, version = ask("--version") if agent.program else (True, "found")
        yield Diagnosis(name, "ok" if works else "failed", f"{version} ({program})")
        # It also says no when a key in the environment, or another provider, would work.
        if lane.agent == "codex" and not ask("login", "status")[0]:
            detail = "No login is stored: run `codex login`, unless it gets its key another way."
            yield Diagnosis(name, "warning", detail)
    except (KanbanError, OSError, subprocess.TimeoutExpired) as error:
        yield Diagnosis(name, "failed", explain(error))


def _rehearse(runs_dir: Path, workspace: Path, settings: Settings) -> Iterator[Diagnosis]:
    """A real run that has nothing but the check stage."""

    def begin(staging: RunDir, draft: Draft) -> None:
        draft.emit(PlanReplaced(judge_required=False))
        transitions.enter(draft, "check", [])

    # The first check does nothing, so its result is that of the worktree and the set-up.
    trial = replace(
        settings, verify=("true", *settings.verify), max_rounds=0, max_retries=0, apply=False
    )
    facts = creation.new_id("doctor"), "doctor", str(workspace), trial, Team({}, {})
    directory = creation.create(runs_dir, RunCreated(*facts, None, None, None), begin)
    try:
        supervisor.drive(directory)
        run = journal.load(directory)
        results = {check.task_id: check for check in evidence.checks(directory, run)}
    finally:
        if journal.load(directory).stage:
            control.stop_run(directory)
        prune.remove(directory, force=True)

    for number, task in enumerate(run.of_kind("check")):
        name, what = "check", f"`{task.commands[0]}` passed"
        if number == 0:
            name, what = "worktree", "made and set up" if settings.setup else "made"
        check, attempt = results.get(task.id), task.attempts[-1]
        if check and check.outcome == "passed" and attempt.ended_at:
            took = duration((attempt.ended_at - attempt.started_at).total_seconds())
            yield Diagnosis(name, "ok", f"{what} in {took}")
            continue
        output = "\n".join(check.output_tail.split("\n")[-12:]).rstrip() if check else ""
        detail = f"{check.summary}\n{output}" if check else task.endings[-1].reason
        yield Diagnosis(name, "failed", detail)
        if number == 0:
            return
    yield from (
        Diagnosis("setup", "warning", text) for text in submit.warnings(workspace, settings)
    )
    if not settings.verify:
        yield Diagnosis(
            "check",
            "warning",
            "None is set, so work is reviewed but not tested: see `kanban init`.",
        )
