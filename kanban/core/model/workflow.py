"""A user's workflow, as it is written and as a run keeps it."""

from graphlib import TopologicalSorter
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from kanban.core.model.settings import MAX_NOTE, MAX_PROMPT, Command, Priority, Sandbox, Seconds
from kanban.core.model.team import Policy, Size

MAX_STAGES = 200
MAX_UNITS = 100
MAX_DEPTH = 4  # of child runs below the one that was submitted
BUILT_IN = "default"  # as a child: plan, work, check, judge, fix
COMPLETE = "complete"
VERDICTS = ("passed", "partial", "failed", "blocked")

Id = Annotated[str, Meta(pattern=r"^\w[\w-]{0,47}$")]  # it names a directory and a git ref
Name = Annotated[str, Meta(pattern=r"^\w[\w.-]{0,63}$")]
Parameter = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,63}$")]
Line = Annotated[str, Meta(max_length=200)]
Text = Annotated[str, Meta(max_length=MAX_NOTE)]
Prompt = Annotated[str, Meta(max_length=MAX_PROMPT)]
Pause = Annotated[float, Meta(ge=0, le=365 * 86400)]
StageKind = Literal["agent", "judge", "command", "children", "empty"]


class Part(Struct, rename="camel", omit_defaults=True, forbid_unknown_fields=True):
    pass


class WorkflowRole(Part):
    """A kind of worker. It has `instances` members, and each holds `capacity` tasks at once."""

    id: Name
    description: Text = ""
    prompt: Prompt = ""
    instances: Size | None = None
    capacity: Size = 1
    providers: tuple[Name, ...] = ()
    sandbox: Sandbox | None = None
    permissions: Policy | None = None
    decider: Name | None = None


class Provider(Part):
    """A lane. Unless the user's config gives it an agent, pull workers serve it."""

    id: Name
    model: Line | None = None
    concurrency: Size | None = None
    backoff_minutes: tuple[Pause, ...] = ()


class Stage(Part):
    """A step. It has at most one of `role`, `run`, `verify` and `workflow`."""

    id: Id
    name: Line = ""
    depends_on: tuple[Id, ...] = ()
    options: tuple[Id, ...] = ()
    on: dict[Id, Id] = {}
    proceed: tuple[Id, ...] = ()  # if more than one outcome lets its dependants start
    result: Literal["completed", "failed"] = "completed"
    dispatch: Literal["auto", "manual"] = "auto"
    max_visits: Size | None = None
    priority: Priority = 0
    key: Line = ""

    role: Name | None = None
    prompt: Prompt = ""
    providers: tuple[Name, ...] = ()
    sandbox: Sandbox | None = None
    expected_artifacts: tuple[Text, ...] = ()

    run: tuple[Command, ...] = ()
    verify: bool = False

    workflow: Text | None = None
    params: dict[Parameter, Text] = {}
    units: Annotated[tuple[Text, ...], Meta(max_length=MAX_UNITS)] = ()
    units_from: Id | None = None
    parallel: bool = False

    @property
    def kind(self) -> StageKind:
        if self.role:
            return "judge" if self.role == "judge" else "agent"
        return "command" if self.run or self.verify else "children" if self.workflow else "empty"

    def route(self, outcome: str) -> str | None:
        is_partial = self.kind == "judge" and outcome == "partial"
        return self.on.get(outcome) or (self.on.get("failed") if is_partial else None)

    def is_bad(self, outcome: str) -> bool:
        """Whether only an `on` route can lead on from it. An agent's own outcomes never are bad."""
        return self.kind != "agent" and outcome in VERDICTS[1:]


class Gate(Part):
    """A decision on one commit, by a person or by an adapter."""

    id: Id
    after: Id
    outcome: Id | None = None
    kind: Literal["manual", "external"] = "manual"
    name: Line = ""
    prompt: Text = ""
    on: dict[Id, Id] = {}
    checkpoint: bool = False
    adapter: Line | None = None
    input: dict[str, Any] = {}
    interval_seconds: Seconds = 30


class Concurrency(Part):
    limit: Size | None = field(default=None, name="global")


class Fallback(Part):
    same_role: bool = True


class RetryPolicy(Part):
    max_attempts: Annotated[int, Meta(ge=1, le=101)] | None = None
    backoff_seconds: tuple[Pause, ...] = ()


class Policies(Part):
    concurrency: Concurrency = field(default_factory=Concurrency)
    fallback: Fallback = field(default_factory=Fallback)
    retry: RetryPolicy = field(default_factory=RetryPolicy)
    lease_seconds: Seconds = 900


class Workflow(Part):
    """Which stage follows which outcome, and who does each."""

    name: Name
    stages: Annotated[tuple[Stage, ...], Meta(min_length=1, max_length=MAX_STAGES)]
    schema: str = field(default="", name="$schema")
    api_version: Literal[1] = 1
    description: Text = ""
    entry: Id | None = None
    params: dict[Parameter, Text | None] = {}
    required_params: tuple[Parameter, ...] = ()  # as TOML has no null
    priority: Priority | None = None
    key: Line = ""
    roles: Annotated[tuple[WorkflowRole, ...], Meta(max_length=MAX_STAGES)] = ()
    providers: Annotated[tuple[Provider, ...], Meta(max_length=MAX_STAGES)] = ()
    gates: Annotated[tuple[Gate, ...], Meta(max_length=MAX_STAGES)] = ()
    policies: Policies = field(default_factory=Policies)

    def stage(self, stage_id: str) -> Stage | None:
        return next((stage for stage in self.stages if stage.id == stage_id), None)

    def gate(self, gate_id: str) -> Gate | None:
        return next((gate for gate in self.gates if gate.id == gate_id), None)

    def group(self, root: str) -> list[Stage]:
        """The stages of one visit to `root`: it and all that depend on it, in order."""
        dependants: dict[str, list[Stage]] = {}
        for stage in self.stages:
            for needed in stage.depends_on:
                dependants.setdefault(needed, []).append(stage)
        found = {stage.id: stage for stage in self.stages if stage.id == root}
        waiting = [root]
        while waiting:
            fresh = [each for each in dependants.get(waiting.pop(), []) if each.id not in found]
            found |= {each.id: each for each in fresh}
            waiting += [each.id for each in fresh]
        graph = {stage.id: stage.depends_on for stage in self.stages if stage.id in found}
        return [found[name] for name in TopologicalSorter(graph).static_order() if name in found]

    def lane_names(self) -> list[str]:
        """Every provider that it names."""
        of_roles = (name for role in self.roles for name in role.providers)
        return list(dict.fromkeys([*(each.id for each in self.providers), *of_roles]))

    def terminals(self) -> list[Stage]:
        needed = {name for stage in self.stages for name in stage.depends_on}
        return [stage for stage in self.stages if not stage.on and stage.id not in needed]

    def gates_after(self, stage: str, outcome: str) -> tuple[str, ...]:
        return tuple(g.id for g in self.gates if g.after == stage and g.outcome in (None, outcome))

    def gives_units(self, stage: str) -> bool:
        return any(each.units_from == stage for each in self.stages)
