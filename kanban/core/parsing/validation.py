"""From a document to a workflow that cannot get stuck, or to every reason that it is not one."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import chain, islice
from typing import Any

from kanban.core.errors import BadInput
from kanban.core.messages import Message, first_few, say
from kanban.core.model.workflow import COMPLETE, VERDICTS, Gate, Stage, StageKind, Workflow
from kanban.core.parsing import coerce, parameters
from kanban.core.parsing.plans import artifact_path
from kanban.core.text import joined, shortened, suggestion

MOST_PROBLEMS = 20
Problems = Iterator[Message]

_ONLY_FOR: dict[str, tuple[StageKind, ...]] = {
    **dict.fromkeys(("prompt", "providers"), ("agent", "judge")),
    "sandbox": ("agent", "command"),
    "expectedArtifacts": ("agent",),
    **dict.fromkeys(("params", "units", "unitsFrom", "parallel"), ("children",)),
    "proceed": ("agent",),
    "key": ("agent", "judge", "command"),
}
_FIXED_OUTCOMES = {"judge": VERDICTS, "command": ("passed", "failed"), "empty": (COMPLETE,)}


def read(document: Any, origin: str) -> Workflow:
    """The result has its entry and each stage's options filled in."""
    try:
        flow = coerce.read(document, Workflow)
    except coerce.Misshapen as error:
        raise invalid(origin, [error.wording]) from None
    except RecursionError as error:
        raise invalid(origin, [say("problem.sentence", problem=error)]) from None
    flow.entry = flow.entry or flow.stages[0].id
    flow.params, flow.required_params = flow.params | dict.fromkeys(flow.required_params), ()
    # Each step relies on those before it.
    for check in (_names, _joins, _outcomes, _paths):
        if problems := list(islice(check(flow), MOST_PROBLEMS)):
            raise invalid(origin, problems)
    return flow


def invalid(origin: str, problems: list[Message]) -> BadInput:
    name = "invalid_workflow.several" if len(problems) > 1 else "invalid_workflow"
    return BadInput(name, origin=origin, problems=[shortened(each) for each in problems])


def place(flow: Workflow, part: Stage | Gate) -> str:
    name, parts = ("stages", flow.stages) if isinstance(part, Stage) else ("gates", flow.gates)
    return f"{name}[{next(n for n, each in enumerate(parts) if each is part)}] ({part.id})"


def _unknown(
    at: str, what: str | Message, names: Iterable[str | None], known: Collection[str]
) -> Problems:
    noun = say(f"noun.{what}") if isinstance(what, str) else what
    for name in filter(None, names):
        if name not in known:
            hint = suggestion(name, known) if known else say("hint.none_declared", noun=noun)
            yield say("problem.workflow.unknown", at=at, noun=noun, name=name, hint=hint)


def _kind(kind: StageKind) -> Message:
    return say(f"stage_kind.{kind}")


def _names(flow: Workflow) -> Problems:
    stages, providers = [each.id for each in flow.stages], [each.id for each in flow.providers]
    roles = {each.id: each for each in flow.roles}
    for what, ids in (
        (say("noun.stages_or_gates"), [*stages, *(each.id for each in flow.gates)]),
        (say("noun.roles"), [each.id for each in flow.roles]),
        (say("noun.providers"), providers),
    ):
        for name in (name for name, uses in Counter(ids).items() if uses > 1):
            yield say("problem.workflow.same_id", what=what, name=name)
    yield from _unknown("entry", "stage", [flow.entry], stages)
    for number, role in enumerate(flow.roles):
        yield from _unknown(f"roles[{number}] ({role.id}).decider", "role", [role.decider], roles)
        if providers:
            at = f"roles[{number}] ({role.id}).providers"
            yield from _unknown(at, "provider", role.providers, providers)
    for stage in flow.stages:
        at = place(flow, stage)
        yield from _unknown(f"{at}.role", "role", [stage.role], [*roles, "worker", "judge"])
        yield from _unknown(f"{at}.on", "stage", stage.on.values(), stages)
        yield from _unknown(f"{at}.dependsOn", "stage", stage.depends_on, stages)
        agents = [each.id for each in flow.stages if each.kind == "agent"]
        yield from _unknown(f"{at}.unitsFrom", "agent_stage", [stage.units_from], agents)
        pool = (roles[stage.role].providers if stage.role in roles else ()) or providers
        yield from _unknown(f"{at}.providers", "provider", stage.providers, pool)
        for problem in _keys_of_stage(flow, stage):
            yield say("problem.at", at=at, problem=problem)
    for gate in flow.gates:
        at = place(flow, gate)
        yield from _unknown(f"{at}.after", "stage", [gate.after], stages)
        yield from _unknown(f"{at}.on", "stage", gate.on.values(), stages)
        if (gate.kind == "external") != bool(gate.adapter):
            yield say("problem.workflow.adapter", at=at)
        if gate.kind == "manual":
            yield from _unknown(f"{at}.on", "decision", gate.on, ["rejected"])
        elif gate.on.keys() & {"passed", "approved"}:
            yield say("problem.workflow.gate_route", at=at, after=gate.after)
    for at, name in parameters.mentioned(flow):
        for problem in _unknown(at, "parameter", [name], flow.params):
            yield say("problem.workflow.escape", problem=problem, name=name)


def _keys_of_stage(flow: Workflow, stage: Stage) -> Problems:
    if sum(map(bool, (stage.role, stage.run, stage.verify, stage.workflow))) > 1:
        yield say("problem.workflow.two_kinds")
    keys = dict(zip(Stage.__struct_encode_fields__, Stage.__struct_fields__, strict=True))
    for key, kinds in _ONLY_FOR.items():
        if getattr(stage, keys[key]) and stage.kind not in kinds:
            wanted, actual = _kind(kinds[0]), _kind(stage.kind)
            yield say("problem.workflow.wrong_kind", key=key, kind=wanted, actual=actual)
    if stage.units and stage.units_from:
        yield say("problem.workflow.two_unit_sources")
    for path in stage.expected_artifacts:
        if not artifact_path(path):
            yield say("problem.workflow.artifact", path=path)
    stage.expected_artifacts = tuple(filter(None, map(artifact_path, stage.expected_artifacts)))
    for name in re.findall(r"\$\{(\w+)\}", "\n".join(stage.run)):
        if name in flow.params:
            yield say("problem.workflow.parameter_in_command", variable=parameters.variable(name))


def _joins(flow: Workflow) -> Problems:
    """Stages that `dependsOn` links begin at one stage and end at one, so rounds cannot mix."""
    if cycle := _cycle({stage.id: stage.depends_on for stage in flow.stages}):
        yield say("problem.workflow.cycle", cycle=cycle)
        return
    needed = {name for stage in flow.stages for name in stage.depends_on}
    root_of: dict[str, str] = {}
    for root in (stage for stage in flow.stages if not stage.depends_on):
        group = flow.group(root.id)
        for stage in group:
            if (other := root_of.setdefault(stage.id, root.id)) != root.id:
                at = place(flow, stage)
                yield say("problem.workflow.two_rounds", at=at, other=other, root=root.id)
                return
        if len(ends := [stage.id for stage in group if stage.id not in needed]) > 1:
            yield say("problem.workflow.no_join", at=place(flow, root), names=first_few(ends))
    parts: list[Stage | Gate] = [*flow.stages, *flow.gates]
    ways = [(f"{place(flow, each)}.on", to) for each in parts for to in each.on.values()]
    for at, target in [("entry", flow.entry or ""), *ways]:
        if (first := root_of[target]) != target:
            yield say("problem.workflow.starts_alone", at=at, target=target, first=first)
    for stage in flow.stages:
        if stage.depends_on and stage.dispatch == "manual":
            yield say("problem.workflow.manual_join", at=place(flow, stage))


def _outcomes(flow: Workflow) -> Problems:
    """Fills in each stage's options, and then checks its routes against them."""
    terminals = {stage.id for stage in flow.terminals()}
    needed = {name for stage in flow.stages for name in stage.depends_on}
    for stage in flow.stages:
        at = place(flow, stage)
        is_bare = stage.kind == "agent" and not (stage.prompt or stage.options or stage.depends_on)
        if stage.id in terminals and is_bare:
            if not any(each.role or each.workflow for each in flow.stages if each is not stage):
                yield say("problem.workflow.no_work", at=at)
            stage.role, stage.providers = None, ()  # reaching it is the end
        if fixed := _FIXED_OUTCOMES.get(stage.kind):
            noun = say("noun.outcome_of", kind=_kind(stage.kind))
            yield from _unknown(f"{at}.options", noun, stage.options, fixed)
            stage.options = fixed
        elif stage.kind == "children":
            stage.options = tuple(dict.fromkeys([COMPLETE, "failed", *stage.on]))
        elif not stage.options:
            implied = [COMPLETE] if stage.id in needed or not stage.on else []
            stage.options = tuple(dict.fromkeys([*implied, *stage.on]))
        yield from _unknown(f"{at}.on", "outcome", stage.on, stage.options)
        onward = [o for o in stage.options if not (stage.route(o) or stage.is_bad(o))]
        if stage.id in needed and not onward:
            yield say("problem.workflow.never_proceeds", at=at)
        yield from _unknown(f"{at}.proceed", "outcome", stage.proceed, onward)
        has_choice = bool(stage.proceed) or len(onward) > 1
        if stage.id in needed and has_choice and set(onward) - set(stage.proceed):
            yield say("problem.workflow.ambiguous_proceed", at=at, words=joined(onward, "list.and"))
        if stage.id not in needed and len(onward) > (0 if stage.on else 1):
            yield say("problem.workflow.unrouted", at=at, words=joined(onward, "list.and"))
        if stage.result == "failed" and stage.id not in terminals:
            yield say("problem.workflow.result", at=at)
        for gate in (gate for gate in flow.gates if gate.after == stage.id):
            gate_at = place(flow, gate)
            yield from _unknown(f"{gate_at}.outcome", "outcome", [gate.outcome], stage.options)
            if stage.id in needed and gate.outcome in (None, *onward):
                yield say("problem.workflow.gate_before_join", at=gate_at, stage=stage.id)


def _paths(flow: Workflow) -> Problems:
    if not (terminals := {stage.id for stage in flow.terminals()}):
        yield say("problem.workflow.no_terminal")
        return
    links = [(stage.id, target) for stage in flow.stages for target in stage.on.values()]
    links += [(needed, stage.id) for stage in flow.stages for needed in stage.depends_on]
    detours = [(gate.after, target) for gate in flow.gates for target in gate.on.values()]
    reached = _reach({flow.entry or ""}, [*links, *detours])
    can_end = _reach(terminals, [(target, source) for source, target in chain(links, detours)])
    for stage in flow.stages:
        if stage.id not in reached:
            yield say("problem.workflow.unreachable", at=place(flow, stage), entry=flow.entry)
        elif stage.id not in can_end:
            yield say("problem.workflow.dead_end", at=place(flow, stage))
    idle = {stage.id for stage in flow.stages if stage.kind == "empty" or stage.verify}
    if cycle := _cycle({name: [a for a, b in links if b == name and a in idle] for name in idle}):
        yield say("problem.workflow.idle_loop", cycle=cycle)


def _reach(start: set[str], links: list[tuple[str, str]]) -> set[str]:
    reached = set(start)
    while fresh := {target for source, target in links if source in reached} - reached:
        reached |= fresh
    return reached


def _cycle(graph: Mapping[str, Iterable[str]]) -> str:
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return " -> ".join(error.args[1][:12])
    return ""
