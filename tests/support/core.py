"""Runs that exist only in memory, for the tests of the core's rules.

A test plays the parts of the engine and of the user: it says how attempts end and gives commands.
"""

from copy import deepcopy
from datetime import UTC, datetime, timedelta

from kanban.core import commands, lifecycle, status
from kanban.core.model.attempt import Ending, ProviderError
from kanban.core.model.events import BranchMoved, Draft, RunCreated, WorktreesRemoved
from kanban.core.model.settings import Settings
from kanban.core.model.source import Source
from kanban.core.model.task import Finding, Result
from kanban.core.model.team import BUILT_IN_ROLES, Lane, Role, Team
from kanban.core.parsing import plans, validation
from kanban.core.scheduling import schedule
from kanban.core.scheduling.admission import Admission
from tests.support.world import task

START = datetime(2027, 1, 1, tzinfo=UTC)


def team(lanes=None, **worker):
    """`lanes` gives each lane's concurrency. The other arguments are for the worker's role."""
    lanes = lanes or {"main": None}
    roles = {name: Role(lanes=tuple(lanes)) for name in BUILT_IN_ROLES}
    roles["worker"] = Role(lanes=tuple(lanes), **worker)
    return Team({name: Lane("codex", concurrency=size) for name, size in lanes.items()}, roles)


ONE_LANE = team()


def tasks(ids):
    """`tasks("AB")` is a plan of two independent tasks."""
    return [task(task_id) for task_id in ids]


class Core:
    """What the runs of one machine share: a clock, which only a test moves, and admission."""

    def __init__(self):
        self.now = START
        self.admission = Admission()
        self.runs = {}

    def submit(
        self, plan=None, *, workflow=None, team=ONE_LANE, hold=None, parent=None, **settings
    ):
        """With neither a plan nor a workflow, the run begins with its planner."""
        self.now += timedelta(seconds=1)
        settings = Settings(**settings)
        created = RunCreated(
            run_id=f"run-{len(self.runs) + 1}",
            label="A job",
            workspace_path="/project",
            settings=settings,
            team=team,
            source=None if settings.in_place else Source(None, "/project", "base"),
            branch=None if settings.in_place else "branch",
            hold=hold,
            workflow=validation.read(workflow, "workflow") if workflow else None,
            parent=parent,
        )
        run = self.runs[created.run_id] = MemoryRun(self, created.build(self.now))
        if isinstance(plan, list):
            plan = {"tasks": plan}
        return run.do(commands.begin, plans.from_user(plan) if plan else None)

    def wait(self, **duration):
        """Moves the clock, and lets every run decide again."""
        self.now += timedelta(**duration)
        for run in self.runs.values():
            run.decide()


class MemoryRun:
    """A run's `state`, and the things that can happen to it. Each of them returns the run."""

    def __init__(self, core, state):
        self.core, self.state = core, state

    def __getitem__(self, task_id):
        return self.state.tasks[task_id]

    @property
    def running(self):
        return [each.id for each in self.state.running()]

    @property
    def blockage(self):
        return self.state.blockage and (self.state.blockage.kind, self.state.blockage.name)

    def do(self, command, *args, **options):
        """One transaction. As in the store, a command that is refused changes nothing."""
        draft = Draft(deepcopy(self.state), self.core.now)
        command(draft, *args, **options)
        invited = schedule.decide(draft, self.core.admission)
        while baselines := [
            each for each in draft.run.running() if each.trial
        ]:  # they take no time
            lifecycle.end_attempt(draft, baselines[0].id, Ending("ok"), Result("ran"))
            invited |= schedule.decide(draft, self.core.admission)
        draft.run.status = status.derive(draft.run)
        if status.should_remove_worktrees(draft.run):
            draft.emit(WorktreesRemoved())
        self.state = draft.run
        for run_id in sorted(invited):
            self.core.runs[run_id].decide()
        return self

    def decide(self):
        return self.do(lambda draft: None)

    def emit(self, event):
        return self.do(Draft.emit, event)

    def end(self, task_id, kind, result=None, **fields):
        """The task's running attempt ends. `fields` are those of its `Ending`."""
        assert task_id in self.running
        self.core.now += timedelta(seconds=1)
        ending = Ending(kind, **fields)
        self.core.admission.observe(self[task_id].attempts[-1], ending, self.core.now)
        return self.do(lifecycle.end_attempt, task_id, ending, result)

    def refuse(self, task_id, fault, resets_at=None, **fields):
        """The provider refuses the task's attempt."""
        error = ProviderError(fault, resets_at)
        return self.end(task_id, "provider", provider_error=error, **fields)

    def land(self, task_id, outcome="done", changed_files=1, follow_ups=(), **fields):
        """A worker completes its task, and its commit becomes the run's tip."""
        if self.state.source:
            self.emit(BranchMoved("branch", f"commit-of-{task_id}".lower()))
        result = Result(
            outcome, commit=self.state.tip, changed_files=changed_files, follow_ups=follow_ups
        )
        return self.end(task_id, "ok", result, **fields)

    def answer(self, task_id, outcome, *issues):
        """A judge or a check gives its outcome for the commit that it started on."""
        findings = tuple(Finding(issue) for issue in issues)
        commit = self[task_id].attempts[-1].start
        return self.end(task_id, "ok", Result(outcome, commit=commit, findings=findings))

    def approve(self, gate_id=None, commit=None):
        return self.do(
            commands.decide_gate, gate_id, approved=True, note="", by="me", commit=commit
        )

    def reject(self):
        return self.do(commands.decide_gate, None, approved=False, note="", by="me")

    def revise(self, stage=None):
        return self.do(commands.revise, "Do more.", by="me", stage=stage)

    def retry(self, task_id=None):
        return self.do(commands.retry, task_id, reason="")

    def pause(self):
        return self.do(commands.pause)

    def resume(self):
        return self.do(commands.resume)

    def archive(self):
        return self.do(commands.archive, True)

    def stop(self):
        """Asks it to stop, and ends the attempts that were running."""
        self.do(commands.stop, "")
        for task_id in self.running:
            self.end(task_id, "stopped")
        return self
