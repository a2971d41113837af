"""What a person can do now. The page's buttons and the CLI's `next` are both made from these."""

from typing import Any, Literal

from msgspec.structs import replace

from kanban.core import status
from kanban.core.messages import Message, say
from kanban.core.model.record import Record
from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.core.status import Standing
from kanban.core.workflow import pull_request
from kanban.core.workflow.protocol import DONE, END, FAILED
from kanban.core.workflow.transitions import flow_of

# Each has a handler in web/js/actions.js.
ActionName = Literal[
    "answer",
    "apply",
    "approve",
    "approve_with_note",
    "archive",
    "change_checks",
    "choose",
    "claim",
    "edit_plan",
    "fail_check",
    "force_apply",
    "land",
    "land_pr",
    "mark_completed",
    "pause",
    "raise",
    "refuse",
    "reject",
    "remove",
    "rename",
    "replan",
    "resume",
    "resume_all",
    "resume_in_shell",
    "retry",
    "revise",
    "show_diff",
    "show_plan",
    "show_queue",
    "show_run",
    "show_task",
    "skip",
    "start",
    "stop",
    "tell",
    "try",
    "unarchive",
    "unpark",
    "update",
    "watch",
]


class Action(Record, omit_defaults=True):
    name: ActionName
    command: str  # such as `stop RUN`, until `run_summary.with_commands` makes it whole
    label: Message  # on its button
    purpose: Message  # beside its command
    target: str | None = None  # the task, gate, lane, run or setting that it acts on
    outcomes: tuple[str, ...] = ()  # that a task can be marked completed with
    settings: dict[str, Any] = {}  # that it proposes


def offer(name: ActionName, command: str, code: str, target: str | None = None) -> Action:
    """The catalogue has its label under `code`, and its purpose under `code` + `.purpose`."""
    return Action(name, command, say(code), say(f"{code}.purpose"), target)


WATCH = offer("watch", "status RUN --watch", "action.watch")
START = offer("start", "auto RUN", "action.start")
PAUSE = offer("pause", "pause RUN", "action.pause")
STOP = offer("stop", "stop RUN", "action.stop")
RESUME = offer("resume", "resume RUN", "action.resume")
TRY_NOW = offer("resume", "resume RUN", "action.try_now")
ASK_NOW = offer("resume", "resume RUN", "action.ask_now")
RESUME_IN_SHELL = offer("resume_in_shell", "resume RUN", "action.resume_in_shell")
RESUME_ALL = offer("resume_all", "resume --all", "action.resume_all")
SHOW_QUEUE = offer("show_queue", "queue", "action.show_queue")
SHOW_PLAN = offer("show_plan", "plan RUN", "action.show_plan")
EDIT_PLAN = offer("edit_plan", "plan RUN --file FILE", "action.edit_plan")
REPLAN = offer("replan", 'plan RUN --redo "..."', "action.replan")
SHOW_DIFF = offer("show_diff", "diff RUN", "action.show_diff")
TRY = offer("try", "try RUN", "action.try")
REVISE = offer("revise", 'revise RUN "..."', "action.revise")
TELL = offer("tell", 'tell RUN "..."', "action.tell")
ASK_MORE = offer("tell", 'tell RUN "..."', "action.ask_more")
UPDATE = offer("update", "update RUN", "action.update")
LAND = offer("land", "land RUN", "action.land")
NEW_CANDIDATES = offer("revise", 'revise RUN "..."', "action.new_candidates")
OPEN_PR = offer("land_pr", "land RUN --pr", "action.open_pr")
FOLLOW_PR = offer("land_pr", "land RUN --pr", "action.follow_pr")
PUSH_YOURSELF = offer("land_pr", "land RUN --pr --no-sandbox", "action.push_yourself")
APPLY = offer("apply", "apply RUN", "action.apply")
APPLY_AGAIN = offer("apply", "apply RUN", "action.apply_again")
FORCE_APPLY = offer("force_apply", "apply RUN --force", "action.force_apply")
CHANGE_CHECKS = offer("change_checks", "resume RUN --verify CMD", "action.change_checks")
RENAME = offer("rename", 'rename RUN "..."', "action.rename")
ARCHIVE = offer("archive", "archive RUN", "action.archive")
UNARCHIVE = offer("unarchive", "archive RUN --undo", "action.unarchive")
REMOVE = offer("remove", "prune RUN --force", "action.remove")

# Where a decision at a gate leads.
_ENDINGS = {END: "action.route.end", DONE: "action.route.done", FAILED: "action.route.failed"}
_BUILT_IN_STAGES = {
    "work": "action.route.work",
    "fix": "action.route.fix",
    "follow-up": "action.route.follow_up",
    "check": "action.route.check",
}


def for_run(run: Run, stalled: bool, standing: Standing | None = None) -> list[Action]:
    """What can be done to the run as a whole, whatever it is waiting for."""
    found, is_busy = [RENAME], status.is_busy(run) and not stalled
    if is_busy and not run.paused:
        found.append(PAUSE)
    if is_busy or stalled or (run.status == "waiting" and not run.archived):
        found.append(STOP)
    if not (is_busy or stalled or run.running()):
        found.append(UNARCHIVE if run.archived else ARCHIVE)
    if can_change_checks(run):
        found.append(CHANGE_CHECKS)
    if has_changes(run):
        found.append(TRY)
    if can_be_told(run) and ASK_MORE not in on_result(run, standing):
        found.append(TELL)
    if run.archived or run.stopped:
        return found + _other_ways_to_apply(run, standing)
    gate = run.open_gate()
    if run.status == "planned" or (gate and flow_of(run).is_plan_approval(gate)):
        found.append(EDIT_PLAN)
    found += on_result(run, standing) + _other_ways_to_apply(run, standing)
    return [*found, OPEN_PR] if LAND in found else found


def _other_ways_to_apply(run: Run, standing: Standing | None) -> list[Action]:
    """Applying again after a revert, and applying unfinished work. `next` suggests neither."""
    if run.archived or run.parent or run.running() or not has_changes(run):
        return []
    is_applied = run.applied == run.tip
    if status.succeeded(run):
        has_landed = standing and standing.state == "landed"
        return [APPLY_AGAIN] if is_applied and not has_landed else []
    is_at_rest = not run.stage or run.open_gate()
    return [FORCE_APPLY] if run.stopped or run.stuck() or (is_at_rest and is_applied) else []


def can_be_told(run: Run) -> bool:
    is_stopping = run.stopped and run.running()
    return not (run.archived or is_stopping or (run.parent and not run.stage))


def can_change_checks(run: Run) -> bool:
    if run.is_question:
        return False
    if run.archived or any(task.is_proof or run.stopped for task in run.running()):
        return False
    if run.stage:
        return True
    has_failed_check = any(t.kind == "check" and t.outcome == "failed" for t in run.proofs())
    return not run.parent and (status.succeeded(run) or has_failed_check)


def on_result(run: Run, standing: Standing | None) -> list[Action]:
    """Revising, landing and applying, which need a run that has ended or waits at a gate."""
    if (run.stage and not run.open_gate()) or not may_have_work(run):
        return []
    if run.is_question:
        return [ASK_MORE]
    if run.parent:  # once it has ended, its parent has taken the result
        return [REVISE] if run.stage else []
    if not has_changes(run) or (standing and standing.state == "landed"):
        return [REVISE]
    if run.applied == run.tip:
        can_land = status.succeeded(run) and run.source and run.source.git_dir
        return [LAND, REVISE] if can_land else [REVISE]
    if standing and pull_request.is_followed(run):
        return [FOLLOW_PR, REVISE]
    if standing and run.source and run.source.git_dir:
        return [UPDATE, LAND, APPLY, REVISE] if standing.has_moved else [LAND, APPLY, REVISE]
    return [APPLY, REVISE] if status.succeeded(run) else [REVISE, FORCE_APPLY]


def for_task(run: Run, task: Task, retry_flags: str = "") -> list[Action]:
    """For a task that is not over. If it is stuck, the ways to get it going again come first."""
    if task.result or task.skipped_by or run.archived or not run.stage:
        return []
    found = []
    if task.is_stuck and task.id in run.current and not run.stopped:
        found = _for_stuck_task(run, task, retry_flags)
    if task.takes_messages and can_be_told(run) and not (found and task.has_a_question):
        found.append(offer("tell", f'tell RUN "..." --task {task.id}', "action.tell", task.id))
    if run.can_do_without(task):
        found.append(offer("skip", f"skip RUN {task.id}", "action.skip", task.id))
    return found


def _for_stuck_task(run: Run, task: Task, retry_flags: str) -> list[Action]:
    if not task.has_a_question:
        found = [offer("retry", f"retry RUN {retry_flags}".strip(), "action.retry", task.id)]
    elif task.kind == "plan":  # the workers and the judge need that answer too
        found = [offer("answer", TELL.command, "action.answer")]
    else:
        found = [offer("answer", f"{TELL.command} --task {task.id}", "action.answer", task.id)]
    if (outcomes := run.choices_of(task)) and not run.is_question:
        command = f"mark-completed RUN {task.id}{' --outcome WORD' if len(outcomes) > 1 else ''}"
        mark = offer("mark_completed", command, "action.mark_completed", task.id)
        found.append(replace(mark, outcomes=outcomes))
    if task.kind == "check" and task.endings[-1].obstacle:
        command = f"mark-completed RUN {task.id} --outcome failed"
        found.append(offer("fail_check", command, "action.fail_check", task.id))
    if task.kind == "plan":
        found.append(REPLAN)
    return found


def decide(
    run: Run, gate: Task, name: ActionName, command: str, label: str | None = None
) -> Action:
    """Approving or rejecting. Its purpose, and by default its label, say where the run goes."""
    is_rejection = name == "reject"
    target = gate.routes["rejected" if is_rejection else "approved"]
    if gate.then and not is_rejection:
        code, target = "action.route.gate", gate.then[0]
    elif target in _ENDINGS:
        code = _ENDINGS[target]
    else:
        code = "action.route.stage" if run.workflow else _BUILT_IN_STAGES[target]
    purpose = say(f"{code}.purpose", name=target)
    return Action(name, command, say(label or code, name=target), purpose, gate.id)


def may_have_work(run: Run) -> bool:
    """False while there is only a plan."""
    return bool(run.workflow) or run.work_has_started()


def has_changes(run: Run) -> bool:
    return run.source is not None and run.tip != run.source.base
