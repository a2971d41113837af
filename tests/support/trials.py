"""The engine's part in trials and rulings, for the state machines. `pick` chooses from a list."""

from kanban.core import lifecycle, status
from kanban.core.model.attempt import STOPPED, Ending
from kanban.core.model.proof import Breach, Proof, Ruling
from kanban.core.model.task import Result
from kanban.core.proof import rulings
from kanban.core.scheduling import trials

EDITED, REMOVED = Breach("test_a", "edited"), Breach("test_b", "removed")


def stop_unwanted(run, commit):
    """`run` returns the current state, and `commit` makes a transaction."""
    for _ in range(100):
        if not (
            found := [t for t in run().running() if t.trial and not trials.is_wanted(run(), t)]
        ):
            return
        commit(
            lambda draft, t=found[0]: lifecycle.end_attempt(draft, t.id, Ending("stopped", STOPPED))
        )
    raise AssertionError("a trial is started and stopped for ever")


def can_end(run):
    """The running tasks, except checks that wait for a trial."""
    return [
        t for t in run.running() if not (trials.is_waiting(run, t) or trials.holds_back(run, t))
    ]


def finish(draft, task, result, pick):
    """Ends the attempt well, unless it is a check's that first asks for trials."""
    run = draft.run
    if task.trial:
        result = Result("ran", commit=task.attempts[-1].start)
    elif run.is_own_check(task):
        if run.stopped and not all(each.result for each in trials.of_check(run, task)):
            return lifecycle.end_attempt(draft, task.id, Ending("stopped", STOPPED))
        if codes := _codes(trials.of_check(run, task), pick):
            commits = (run.source.base if code == "base" else f"{code} mix" for code in codes)
            specs = (
                trials.for_check(run, task, *each) for each in zip(codes, commits, strict=True)
            )
            return trials.add(draft, specs)
        found = pick([(), (EDITED,), (EDITED, REMOVED)]) if result.outcome == "passed" else ()
        result.proof = Proof(by_name=True, has_baseline=True, breaches=found)
    elif task.kind == "judge":  # it may leave some out, and a refusal is never a pass
        words = [True, None] if result.outcome == "passed" else [True, False, None]
        said = [(each, pick(words)) for each in rulings.before_judge(run, task)]
        result.rulings = tuple(Ruling(b.name, b.kind, w, "why") for b, w in said if w is not None)
    return lifecycle.end_attempt(draft, task.id, Ending("ok"), result)


def check_trials(run):
    running = [task for task in run.running() if task.trial]
    codes = {task.trial.code for task in running}
    assert len(codes) == len(running), "two trials share a worktree"
    assert len(running) <= 1 or not run.settings.network, "two trials could share a port"
    is_at_rest = not (status.is_busy(run) or len(run.running()) > len(running))
    assert not (is_at_rest and running), "a trial is left running in a run at rest"
    assert not any(task.is_stuck for task in run.of_kind("trial")), "a trial waits for a person"
    assert can_end(run) or not run.running(), "a check waits for a trial that does not start"


def check_rulings(run):
    """By the last word on each breach, given since the last work that was done."""
    if not status.succeeded(run):
        return
    done = sorted((t for t in run.tasks.values() if t.result), key=lambda t: t.completed_at)
    on_tip = [task.result for task in done if task.result.commit == run.tip]
    said = {(each.name, each.kind): each.accepted for r in on_tip for each in r.rulings}
    for command in run.settings.verify:
        last = [task for task in run.of_kind("check") if task.commands == (command,)][-1]
        for breach in last.result.proof.breaches:
            assert said.get((breach.name, breach.kind)), "it passed with a breach not accepted"


def _codes(tried, pick):
    codes = [task.trial.code for task in tried]
    if "base" not in codes:
        return ["base"]
    return pick([[], ["again"], ["kept", "shown"]]) if len(codes) == 1 else []
