"""Reading a plan, which lists tasks or batches of them, into a checked graph."""

import posixpath
import re
from collections.abc import Collection
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any

import msgspec

from kanban.core.errors import BadInput
from kanban.core.messages import Message, say
from kanban.core.model.record import Record
from kanban.core.model.run import Batch
from kanban.core.model.settings import MAX_PROMPT, MAX_TASKS, SANDBOXES, Sandbox, Settings, narrower
from kanban.core.model.task import TaskSpec
from kanban.core.model.team import Team
from kanban.core.parsing import coerce
from kanban.core.parsing.replies import last_object
from kanban.core.text import fold_key, headline, shortened, suggestion, unique_name

RESERVED_IDS = re.compile(r"(planner|judge|approval|permit)(-\d+)?", re.IGNORECASE)
WHOLE_JOB = "Do the whole job."  # the prompt of a job's only task, if it has no planner


class PlanTask(Record, omit_defaults=True):
    id: str | int
    prompt: Annotated[str, msgspec.Meta(max_length=MAX_PROMPT)]
    name: str = ""
    depends_on: list[str | int] = []
    optional_depends_on: list[str | int] = []
    role: str = "worker"
    lane: str | None = None
    sandbox: Sandbox | None = None
    expected_artifacts: list[str] = []
    verify: list[str] = []

    @property
    def needs(self) -> list[str | int]:
        return list(dict.fromkeys([*self.depends_on, *self.optional_depends_on]))


class PlanBatch(Record, omit_defaults=True):
    id: str | int = ""
    name: str = ""
    max_parallel: Annotated[int, msgspec.Meta(ge=1, le=10**6)] | None = None
    tasks: list[PlanTask] = []


class Plan(Record, omit_defaults=True, dict=True):
    """Also the form of `plan.json`, which `--plan` accepts."""

    summary: str = ""
    plan_batches: list[PlanBatch] = msgspec.field(default=[], name="batches")
    tasks: list[PlanTask] = []
    question: str = ""  # a planner's, for the user, in place of tasks
    judge_required: bool = msgspec.field(default=True, name="finalJudgeRequired")

    @property
    def batches(self) -> tuple[Batch, ...]:
        return tuple(Batch(str(b.id), b.name, b.max_parallel) for b in self.plan_batches)

    def entries(self) -> list[tuple[str | None, PlanTask]]:
        """Every task with the id of its batch, batch by batch."""
        batched = [(str(batch.id), task) for batch in self.plan_batches for task in batch.tasks]
        return [*batched, *((None, task) for task in self.tasks)]

    @cached_property
    def prompts(self) -> dict[str, str]:
        return {str(task.id): task.prompt for _, task in self.entries()}

    def lanes(self) -> set[str]:
        return {task.lane for _, task in self.entries() if task.lane}

    def specs(self, settings: Settings, team: Team) -> tuple[TaskSpec, ...]:
        for _, task in self.entries():
            _require_known(task, say("noun.role"), task.role, team.worker_roles())
            _require_known(task, say("noun.lane"), task.lane, team.lanes)
            lanes = [task.lane] if task.lane else team.roles[task.role].lanes
            if task.verify and not all(team.lanes[lane].agent for lane in lanes):
                raise _invalid(say("problem.plan.pulled_verify", task=task.id))
        ranks = _ranks(self)
        return tuple(
            TaskSpec(
                id=str(task.id),
                kind="work",
                name=task.name,
                stage="work",
                role=task.role,
                batch=batch,
                depends_on=tuple(map(str, task.needs)),
                optional=tuple(map(str, task.optional_depends_on)),
                lanes=(task.lane,) if task.lane else (),
                rank=ranks[task.id],
                sandbox=narrower(
                    task.sandbox or SANDBOXES[-1], team.sandbox_of(task.role, settings)
                ),
                expected_artifacts=tuple(task.expected_artifacts),
                commands=tuple(task.verify),
            )
            for batch, task in self.entries()
        )


def from_planner(reply: str) -> Plan:
    """A model may name no command or lane, and may not do away with the judge."""
    plan = _read(last_object(reply, ("tasks", "batches"), "plan"), strict_keys=False)
    plan.judge_required = True
    for _, task in plan.entries():
        task.verify, task.lane = [], None
    return plan


def solo(label: str) -> Plan:
    """The plan for a job that needs no planner."""
    return Plan(tasks=[PlanTask("work", WHOLE_JOB, headline(label))])


def from_user(document: Any) -> Plan:
    plan = _read(document, strict_keys=True)
    if not any(fold_key(key) in ("tasks", "batches") for key in document):
        raise _invalid(say("problem.plan.no_tasks"))
    return plan


def _read(document: Any, strict_keys: bool) -> Plan:
    try:
        plan = coerce.read(document, Plan, skips_unknown=not strict_keys, skips_empty=True)
    except coerce.Misshapen as error:
        raise _invalid(error.wording) from None
    except (UnicodeError, RecursionError) as error:
        raise _invalid(say("problem.sentence", problem=error)) from None
    if plan.tasks and plan.plan_batches:
        raise _invalid(say("problem.plan.both_shapes"))
    tasks = [task for _, task in plan.entries()]
    if len(tasks) > MAX_TASKS:
        raise _invalid(say("problem.plan.too_many", n=len(tasks), limit=MAX_TASKS))
    plan.plan_batches = [batch for batch in plan.plan_batches if batch.tasks]
    _make_ids_safe(plan, tasks)
    for task in tasks:
        _check_task(task)
    _check_barriers(plan)
    _ranks(plan)
    return plan


def _require_known(task: PlanTask, what: Message, name: str | None, known: Collection[str]) -> None:
    if name and name not in known:
        hint = suggestion(name, known)
        problem = say("problem.plan.unknown_name", task=task.id, what=what, name=name, hint=hint)
        raise _invalid(problem)


def _safe_id(raw: str | int, taken: set[str], fallback: str) -> str:
    """An id names a directory and a git ref, and is typed into commands."""
    name = re.sub(r"[^\w.-]+|\.{2,}|\.(?=lock)", "-", str(raw)[:48]).strip("-.") or fallback
    return unique_name(f"T-{name}" if RESERVED_IDS.fullmatch(name) else name, taken)


def _make_ids_safe(plan: Plan, tasks: list[PlanTask]) -> None:
    taken: set[str] = set()
    for number, batch in enumerate(plan.plan_batches, 1):
        batch.id = _safe_id(batch.id, taken, f"batch-{number}")
    taken = set()
    safe: dict[str, str] = {}
    for number, task in enumerate(tasks, 1):
        if str(task.id) in safe:
            raise _invalid(say("problem.plan.same_id", task=task.id))
        safe[str(task.id)] = _safe_id(task.id, taken, f"T-{number:02}")
    for task in tasks:
        for name in map(str, task.needs):
            if name not in safe:
                hint = suggestion(name, safe)
                raise _invalid(say("problem.plan.unknown_task", task=task.id, name=name, hint=hint))
        task.id = safe[str(task.id)]
        for names in (task.depends_on, task.optional_depends_on):
            names[:] = dict.fromkeys(safe[str(name)] for name in names)


def _check_task(task: PlanTask) -> None:
    if not task.prompt:
        raise _invalid(say("problem.plan.empty_prompt", task=task.id))
    task.name = headline(task.name or task.prompt)
    task.role, task.lane = task.role.lower(), task.lane and task.lane.lower()
    task.verify = [command for command in task.verify if command]
    paths = {artifact_path(path): path for path in task.expected_artifacts if path}
    if "" in paths:
        raise _invalid(say("problem.plan.artifact", task=task.id, path=paths[""]))
    task.expected_artifacts = list(paths)


def artifact_path(given: str) -> str:
    """The normalised path, or "" if it leads out of the workspace."""
    path = posixpath.normpath(given.replace("\\", "/"))
    is_outside = re.match(r"/|~/|\w:/|\.\.?(/|$)", path) or ".git" in path.lower().split("/")
    return "" if is_outside else path


def _check_barriers(plan: Plan) -> None:
    position = {task.id: n for n, batch in enumerate(plan.plan_batches) for task in batch.tasks}
    for batch in plan.plan_batches:
        for task in batch.tasks:
            if later := [name for name in task.needs if position[name] > position[task.id]]:
                raise _invalid(say("problem.plan.later_batch", task=task.id, other=later[0]))
            if any(position[name] < position[task.id] for name in task.optional_depends_on):
                raise _invalid(say("problem.plan.optional_in_batch", task=task.id))


def _ranks(plan: Plan) -> dict[str | int, int]:
    """The length of the longest chain that starts at each task."""
    graph = {task.id: task.needs for _, task in plan.entries()}
    try:
        order = list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        raise _invalid(say("problem.plan.cycle", cycle=" -> ".join(error.args[1][:12]))) from None
    ranks = dict.fromkeys(graph, 1)
    for task_id in reversed(order):
        for dependency in graph[task_id]:
            ranks[dependency] = max(ranks[dependency], ranks[task_id] + 1)
    return ranks


def _invalid(problem: Message) -> BadInput:
    return BadInput("invalid_plan", problem=shortened(problem))
