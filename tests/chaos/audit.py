"""What must hold once a storm is over."""

import json
import time
from collections import Counter

from kanban.core import status
from kanban.store import journal
from kanban.store.layout import RunDir


def faults(world, acknowledged, uncommitted=""):
    yield from _lines(world, "faults")
    attempts = Counter(_lines(world, "attempts"))
    yield from (f"{each} was started twice" for each, times in attempts.items() if times > 1)

    deadline = time.monotonic() + 30
    while (left := world.command_lines()) and time.monotonic() < deadline:
        time.sleep(0.1)
    yield from (f"an orphan: {words}" for words in left)

    found = {path.name: RunDir(path) for path in world.runs_dir.glob("run_*")}
    yield from (f"{run_id} was acknowledged, and is gone" for run_id in acknowledged - found.keys())
    edits = _lines(world, "edits")
    for run_id, directory in found.items():
        own = [line for line in edits if line.startswith(run_id)]
        for fault in _of_run(world, directory, own, acknowledged.get(run_id, ())):
            yield f"{run_id}: {fault}"

    world.git("fsck", "--no-dangling")
    if (changed := world.git("status", "--porcelain")) != uncommitted:
        yield f"the checkout was changed: {changed}"
    if (worktrees := world.git("worktree", "list").split("\n"))[1:]:
        yield f"worktrees are left: {worktrees}"


def _of_run(world, directory, edits, acknowledged):
    snapshot = json.loads(directory.state.read_bytes())
    run = journal.rebuild(directory)
    if json.loads(directory.state.read_bytes()) != snapshot:
        yield "its journal does not replay to its snapshot"
    logs = [directory.supervisor_log, world.runs_dir / ".scheduler/log"]
    yield from (text for log in logs if log.exists() and "Traceback" in (text := log.read_text()))
    history = directory.journal.read_text()
    yield from (
        f"{each!r} was acknowledged, and lost" for each in acknowledged if each not in history
    )
    if not status.succeeded(run):
        yield f"it is stuck as {run.status}"
        return

    yield from _of_messages(world, run)
    if world.git("rev-parse", run.branch) != run.tip:
        yield "its branch is not at its commit"
    trailers = "--format=%(trailers:key=Kanban-Task,valueonly)"
    landed = world.git("log", trailers, f"{run.source.base}..{run.tip}").split()
    due = [task.id for task in run.tasks.values() if task.is_work and task.result.changed_files]
    if sorted(landed) != sorted(due) or not {"last", "parts"} & set(due):
        yield f"{landed} have landed, not {due}"
    for task in run.tasks.values():
        is_given_up = task.trial and task.outcome == "unknown"  # it was killed too often
        endings = [each.kind for each in task.endings].count("ok") + bool(is_given_up)
        if task.attempts and endings + bool(task.skipped_by) != 1:
            yield f"{task.id} did not finish exactly once"
    yield from _of_proof(run)

    def lines(*commits):
        patterns = ["*.log", "shared"]
        return world.git("grep", "-h", "", *commits, "--", *patterns).split("\n")

    on_branch = lines(run.tip)
    aside = world.git("for-each-ref", "--format=%(refname)", f"refs/kanban/{run.run_id}/").split()
    kept = {*on_branch, *lines(*aside)}
    for log in directory.path.glob("worker*/**/worktree/*.log"):  # git could not store these
        kept.update(log.read_text().split("\n"))
    yield from (f"the edit {line!r} is lost" for line in edits if line not in kept)
    yield from (f"the edit {line!r} is doubled" for line in edits if on_branch.count(line) > 1)
    for task in (each for each in run.tasks.values() if not each.skipped_by):
        wanted = [f"{run.run_id} {task.id}"] * task.id.startswith("clash")
        if task.kind == "work" and task.attempts[-1].has_keeper:
            wanted.append(f"{run.run_id} {task.id} {task.attempts[-1].number}")
        yield from (f"{line!r} is not on the branch" for line in wanted if line not in on_branch)


def _of_messages(world, run):
    heard = "\n".join(_lines(world, "heard"))
    for text, times in Counter(message.text for message in run.messages).items():
        if times > 1:
            yield f"{text!r} was recorded {times} times"
        if text not in heard:
            yield f"{text!r} reached no worker and no judge"


def _of_proof(run):
    """A kill must not pass for a test's result. Only a trial that was given up needs a ruling."""
    is_whole = all(task.outcome == "ran" for task in run.of_kind("trial"))
    for check in run.of_kind("check"):
        proof = check.result.proof
        has_new_test = "new.sh" in check.commands[0] and not run.parent  # a child starts with it
        if is_whole and (proof.breaches or proof.flaky.count or proof.shown.count != has_new_test):
            yield f"the proof of {check.id} is {proof}"


def _lines(world, name):
    path = world.signals / name
    return path.read_text().splitlines() if path.exists() else []
