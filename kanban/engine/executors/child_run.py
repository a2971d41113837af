"""An attempt that is another run: making it once, watching it, and stopping it."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from kanban.agents.protocol import Digest
from kanban.core import commands, status, steering
from kanban.core.errors import KanbanError, Refused
from kanban.core.messages import say
from kanban.core.model.events import (
    ChildSeen,
    Draft,
    MessagesPassed,
    RunCreated,
    UserSaid,
    WorkflowEnded,
)
from kanban.core.model.run import Parent, Run, UserMessage
from kanban.core.model.settings import Settings
from kanban.core.model.task import Task
from kanban.core.scheduling import schedule
from kanban.core.text import storable
from kanban.core.workflow import candidates, inbox
from kanban.engine import creation, spawn, transactions
from kanban.engine.executors import places
from kanban.engine.executors.protocol import Executor
from kanban.engine.prompts import prompting
from kanban.locales import explain
from kanban.runners.attempt_spec import Exit, Observation
from kanban.runners.forkserver import Launcher
from kanban.store import attempt_files, environments, journal, run_files
from kanban.store.layout import RunDir
from kanban.system import clock, durable, files

BEGUN = "child"  # holds the child's id, once this attempt has made or resumed it


class ChildRun(Executor):
    def drive(self, directory: RunDir, run: Run, task: Task, launcher: Launcher | None) -> bool:
        """No polling is needed: a child that changes its status wakes its parent."""
        if not launcher:
            return False
        path = places.make_directory(directory, task) / attempt_files.OBSERVATION
        if not path.exists():
            try:
                if not run.is_ending(task):
                    _begin(directory, run, task)
                    _pass_messages_on(directory, run, task)
                seen = _observe(directory, run, task)
            except (Refused, journal.LoadFailed) as error:
                seen = Observation(error=storable(explain(error)))
            if seen:
                files.write_json(path, seen)
        return path.exists()

    def stop(self, directory: RunDir, run: Run, task: Task) -> None:
        child_dir = directory.child(task)
        with suppress(Refused, journal.LoadFailed):  # it has just ended, or was never made
            child = journal.load(child_dir)
            needs_driver = status.is_busy(child) and not spawn.has_supervisor(child_dir)
            if child.stage and (not child.stopped or needs_driver):
                with transactions.user_command(child_dir) as draft:
                    commands.stop(draft, f"{run.run_id} was stopped")


def _begin(directory: RunDir, run: Run, task: Task) -> None:
    """Make the child or, after a stop, resume it. Each attempt does so once."""
    child_dir, begun = directory.child(task), directory.latest_attempt(task) / BEGUN
    if begun.exists():
        return
    if child_dir.path.exists():
        environments.record(child_dir, directory)  # the parent may have been given another since
    else:
        _create(directory, run, task)
    with transactions.user_command(child_dir) as draft:
        if draft.run.stopped and not draft.run.running():
            commands.resume(draft)
        if run.paused and draft.run.stage and not draft.run.stopped:
            commands.pause(draft)
    files.write(begun, f"{child_dir.id}\n")


def _pass_messages_on(directory: RunDir, run: Run, task: Task) -> None:
    """The child's own state tells which it lacks, so a kill neither loses nor repeats one."""
    if not (messages := _messages_for(run, task)):
        return
    child_dir = directory.child(task)
    child = journal.load(child_dir)
    if child.stage and (lacking := [each for each in messages if each not in child.messages]):
        _share_attachments(directory, child_dir, lacking)
        with transactions.user_command(child_dir) as draft:
            for message in lacking if draft.run.stage else ():
                steering.pass_on(draft, message)
        child = draft.run
    if inbox.news_for(run, task) and messages[-1] in child.messages:
        with transactions.transaction(directory, run) as draft:
            draft.emit(MessagesPassed(task.id))


def _messages_for(run: Run, task: Task) -> list[UserMessage]:
    return [replace(each, task_id=None) for each in run.messages if each.is_for(task)]


def _share_attachments(parent: RunDir, child: RunDir, messages: list[UserMessage]) -> None:
    for folder in {Path(name).parent for message in messages for name in message.files}:
        files.remove_tree(target := child.attachments / folder)  # what a kill has left
        _share(parent.attachments / folder, target)
        durable.sync_tree(target)
        durable.sync(durable.folders_between(child.path, target))


def _observe(directory: RunDir, run: Run, task: Task) -> Observation | None:
    """None while the child goes on."""
    child_dir = directory.child(task)
    if run.is_ending(task) and not child_dir.path.exists():
        return Observation(exit=Exit(None, "stopped"))
    child = journal.load(child_dir)
    if _spent_share(child) and candidates.contenders(run):  # with no survivor, it waits for more
        with transactions.user_command(child_dir) as draft:
            if _spent_share(child := draft.run):
                draft.emit(WorkflowEnded(candidates.DROPPED))
    seconds = (clock.now() - task.attempts[-1].started_at).total_seconds()
    if not child.stage:
        digest = Digest(usage=child.usage(), turn_completed=True)
        return Observation(exit=Exit(0, seconds=seconds), digest=digest)
    if run.is_ending(task) and child.status == "stopped":
        # A stopped child may be resumed, and reports all of its usage when it ends.
        spent = Digest(usage=child.usage()) if task.skipped_by else None
        return Observation(exit=Exit(None, "stopped", seconds), digest=spent)
    seen = ChildSeen(
        task.id, status.holds_up_parent(child), child.asks_permission(), _spent_share(child)
    )
    if seen != ChildSeen(task.id, task.child_waits, task.child_asks, task.child_budget):
        with transactions.transaction(directory, run) as draft:
            draft.emit(seen)
    return None


def _spent_share(child: Run) -> str:
    """The budget that keeps a candidate from going on, if there is one."""
    is_idle = child.is_candidate and child.stage and all(task.trial for task in child.running())
    blockage = child.blockage
    return blockage.name if is_idle and blockage and blockage.kind == "budget" else ""


def _create(directory: RunDir, run: Run, task: Task) -> None:
    parent = Parent(
        run.run_id, task.id, (*schedule.keys(run), *(run.parent.keys if run.parent else ()))
    )
    label, plan = task.name if task.note else run.label, None
    if task.is_candidate:
        frozen, lanes = run_files.FrozenWorkflow(None, run.team), run.team.roles["worker"].lanes
        parent.is_candidate, parent.lane = True, lanes[candidates.of(run).index(task) % len(lanes)]
        label = f"{task.name}: {run.label}"
        plan = run_files.plan(directory) if directory.plan.exists() else None
    else:
        frozen = run_files.frozen_workflow(directory).children[task.stage]
    source = run.source
    if source:
        git_dir, base = run_files.repository(directory, run).git_dir, task.attempts[-1].start or ""
        source = replace(source, git_dir=str(git_dir), base=base)
    created = RunCreated(
        run_id=directory.child(task).id,
        label=label,
        workspace_path=run.workspace_path,
        settings=_settings(run, frozen),
        team=frozen.team,
        source=source,
        workflow=frozen.outline(),
        parent=parent,
        depth=run.depth,
    )

    def begin(staging: RunDir, draft: Draft) -> None:
        files.write(staging.task_text, prompting.unit(directory, run, task))
        files.write_json(staging.frozen_workflow, frozen)
        environments.record(staging, tokens_as=directory)
        for name in ("shared/inputs", "roles"):
            _share(directory / name, staging / name)
        if source:
            shutil.copyfile(directory.excludes, staging.excludes)
        if plan:
            files.write_json(staging.plan, plan)
        _share_attachments(directory, staging, messages := _messages_for(run, task))
        for message in messages:
            draft.emit(UserSaid(message))
        commands.begin(draft, plan)

    try:
        creation.create(directory.path.parent, created, begin)
    except KanbanError as error:
        raise Refused(error.code, say("problem.child_not_made", error=error)) from None


def _settings(run: Run, frozen: run_files.FrozenWorkflow) -> Settings:
    own = {"key": None} | frozen.settings()
    return replace(run.settings, **own, **budgets(run), apply=False)


def budgets(run: Run) -> dict[str, Any]:
    """The children that have yet to end share equally what is left of their parent's budgets.

    With candidates, one more share is kept for the judges.
    """
    tokens, cost, spent = run.settings.max_tokens, run.settings.max_cost, run.usage()
    shares = max(sum(not task.result for task in run.of_kind("child")) + bool(run.best_of), 1)
    return {
        "max_tokens": tokens and max((tokens - spent.tokens) // shares, 1),
        "max_cost": cost and max((cost - (spent.cost or 0)) / shares, 1e-6),
    }


def _share(source: Path, target: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, copy_function=os.link, dirs_exist_ok=True)


EXECUTOR = ChildRun()
