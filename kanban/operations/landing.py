"""Turning passed runs into commits on the user's branch. The parts are in `train/`."""

import time
from contextlib import suppress

from msgspec.structs import replace

from kanban.core.model.run import Run
from kanban.engine import spawn
from kanban.operations import wait
from kanban.operations.caller import Caller
from kanban.operations.train import fates, selection, stacks
from kanban.operations.train.members import Member, Target
from kanban.operations.train.proofs import Wait
from kanban.operations.train.request import Fate, Landed, LandRequest
from kanban.operations.train.train import Train
from kanban.store import journal
from kanban.store.layout import RunDir


class _TimeIsUp(Exception):
    pass


def land(caller: Caller, request: LandRequest) -> Landed:
    """Commit passed runs to your branch, proving them again if it has moved. Safe to repeat."""
    deadline = time.monotonic() + request.wait

    def until_the_deadline(directory: RunDir) -> Run:
        run = wait.wait_for(directory, deadline - time.monotonic())
        if run.stage and not wait.has_settled(run) and time.monotonic() >= deadline:
            raise _TimeIsUp
        return run

    return land_with(caller, request, until_the_deadline)


def land_with(caller: Caller, request: LandRequest, wait_for: Wait) -> Landed:
    caller.person()
    by_target: dict[Target, list[Member]] = {}
    for member in selection.select(caller.index, request):
        caller.require_unchanged(member.directory)
        journal.refresh_snapshot(member.directory, member.run)  # after a `land` that was killed
        target = member.target(request.branch)  # it refuses a bad name
        by_target.setdefault(member.target(None) if request.pr else target, []).append(member)
    caller = replace(caller, seen=None)  # landing may change the run

    def drive(directory: RunDir) -> Run:
        if (run := journal.load(directory)).stage:  # its supervisor may have been killed
            spawn.ensure_driver(directory, run)
            run = wait_for(directory)
        return run

    landed = Landed([], [])
    for target, members in by_target.items():
        train = Train(caller, request, target, drive)
        with suppress(_TimeIsUp):
            train.land(members)
        for run in (member.run for member in members):
            unsettled = Fate(run.run_id, run.label, "proving", target.branch)
            landed.runs.append(train.fates.get(run.run_id, unsettled))
        if train.landings:
            landed.undo.insert(0, fates.undo(target, train.landings))
    if all(fate.fate != "proving" for fate in landed.runs):
        stacks.archive(caller, [fate.run_id for fate in landed.runs])
    return landed
