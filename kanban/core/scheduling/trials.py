"""When trials run. A trial is a check's command on other code, to compare the check with.

Trials do not queue. A baseline runs beside the run's agents, and the others use the slot of the
check that is waiting for them.
"""

from collections.abc import Sequence

from kanban.core.model.events import AttemptStarted, Draft, TaskCompleted, TasksAdded
from kanban.core.model.proof import Trial, TrialCode
from kanban.core.model.run import Run
from kanban.core.model.settings import CHECK_SETTINGS, Sandbox
from kanban.core.model.task import Result, Task, TaskSpec
from kanban.core.text import headline
from kanban.core.workflow import transitions

STAGE = "(trial)"
_IDS: dict[TrialCode, str] = {
    "base": "baseline",
    "again": "rerun",
    "kept": "kept",
    "shown": "shown",
}


def of_check(run: Run, check: Task) -> list[Task]:
    if check.kind != "check":
        return []
    return [
        task
        for task in run.of_kind("trial")
        if check.id in task.depends_on or (_is_current_baseline(run, task) and _serves(task, check))
    ]


def baselines(run: Run) -> list[Task]:
    return [task for task in run.of_kind("trial") if _is_current_baseline(run, task)]


def is_waiting(run: Run, check: Task) -> bool:
    """Whether the check cannot be settled yet."""
    return not run.stopped and any(not task.result for task in of_check(run, check))


def holds_back(run: Run, task: Task) -> bool:
    """Whether a check's command must not start yet."""
    if task.kind != "check" or run.stopped or _can_run_side_by_side(run, task):
        return False
    return any(not each.result for each in baselines(run))


def is_wanted(run: Run, trial: Task) -> bool:
    """A run that waits for a person has no process, so its baseline is stopped and redone later."""
    if trial.is_cross_test:
        return True
    if not trial.is_baseline:
        return run.tasks[trial.depends_on[0]].status == "running"
    is_at_work = any(t.kind != "trial" and not t.child_waits for t in run.running())
    is_queued = bool(run.blockage and run.blockage.kind == "pool")
    return _is_current_baseline(run, trial) and (is_at_work or is_queued)


def takes_turns(run: Run) -> bool:
    """Whether it is a candidate whose checks and trials must not run beside the others'."""
    return run.is_candidate and not _is_confined(run)


def can_start_beside(run: Run, check: Task) -> bool:
    """Whether `kept` and `shown` may start while the check runs, as it is likely to pass.

    Three suites at once are slower than one, so they must be known to be well within the time
    limit. Those of a stack have passed in its runs already.
    """
    if run.stopped or not (run.is_own_check(check) and _can_run_side_by_side(run, check)):
        return False
    if any(check.id in trial.depends_on for trial in run.of_kind("trial")):
        return False
    seconds = baseline_seconds(run, check)
    return bool(run.stack) or (seconds is not None and 5 * seconds < run.settings.verify_timeout)


def baseline_seconds(run: Run, check: Task) -> float | None:
    """How long the check's command took on the starting commit, once that is known."""
    ran = (t for t in of_check(run, check) if t.outcome == "ran" and t.is_baseline)
    return next((task.endings[-1].seconds for task in ran), None)


def for_check(run: Run, check: Task, code: TrialCode, commit: str | None) -> TaskSpec:
    spec = _spec(run, code, commit, check.commands[0], check.sandbox)
    spec.depends_on = () if code == "base" else (check.id,)
    return spec


def add(draft: Draft, specs: Sequence[TaskSpec]) -> None:
    if specs:
        draft.emit(TasksAdded(transitions.named(draft.run, specs, draft.run.round)))


def start(draft: Draft) -> list[Task]:
    """Start the trials that can run now, and return them."""
    run, started = draft.run, []
    if not run.settings.verify and not run.of_kind("trial"):
        return []
    has_keeper = any(t.kind != "trial" and t.attempts[-1].has_keeper for t in run.running())
    if may_start := has_keeper and not run.stopped:
        add(draft, _missing_baselines(run))
    for task in run.of_kind("trial"):
        if task.status != "pending" or task.is_cross_test:
            continue
        if _is_void(run, task):
            draft.emit(TaskCompleted(task.id, Result("void", "It was no longer needed.")))
        elif may_start and is_wanted(run, task) and _has_room(run, task):
            draft.emit(AttemptStarted(task.id, len(task.attempts) + 1, 0, None))
            started.append(task)
    return started


def _missing_baselines(run: Run) -> list[TaskSpec]:
    if not run.source or takes_turns(run):  # its check then asks for one, in its own turn
        return []
    stages = run.workflow.stages if run.workflow else ()
    sandbox = next((stage.sandbox for stage in stages if stage.verify), None) or "read-only"
    known = {task.commands[0] for task in baselines(run)}
    commands = (each for each in dict.fromkeys(run.settings.verify) if each not in known)
    return [_spec(run, "base", run.source.base, command, sandbox) for command in commands]


def _spec(
    run: Run, code: TrialCode, commit: str | None, command: str, sandbox: Sandbox
) -> TaskSpec:
    trial, name = Trial(code, commit, _settings_version(run)), headline(command)
    return TaskSpec(
        _IDS[code], "trial", name, STAGE, commands=(command,), sandbox=sandbox, trial=trial
    )


def _has_room(run: Run, task: Task) -> bool:
    """Whether the trial can start beside the running ones. Those of one kind share a worktree."""
    others = [each for each in run.running() if each.trial]
    if not _can_run_side_by_side(run, task):
        return not others
    return all(each.trial and task.trial and each.trial.code != task.trial.code for each in others)


def _can_run_side_by_side(run: Run, task: Task) -> bool:
    """False if two commands could share a port, a database or a folder."""
    return _is_confined(run) and task.sandbox != "danger-full-access"


def _is_confined(run: Run) -> bool:
    settings = run.settings
    return settings.sandbox and not (settings.network or settings.expose)


def _is_void(run: Run, task: Task) -> bool:
    if not task.is_baseline:
        return run.tasks[task.depends_on[0]].result is not None
    return not _is_current_baseline(run, task)


def _is_current_baseline(run: Run, task: Task) -> bool:
    base = run.source.base if run.source else None
    return task.trial == Trial("base", base, _settings_version(run))


def _serves(baseline: Task, check: Task) -> bool:
    """Whether the check can use this baseline. A later check redoes one that could not run."""
    if baseline.outcome == "unknown" and baseline.completed_at:
        began = check.attempts[-1].started_at if check.attempts else None
        if not began or baseline.completed_at < began:
            return False
    has_full_access = {each.sandbox == "danger-full-access" for each in (baseline, check)}
    return baseline.commands == check.commands and len(has_full_access) == 1


def _settings_version(run: Run) -> int:
    return sum(change.name in CHECK_SETTINGS for change in run.setting_changes)
