"""From a document to a workflow that cannot get stuck, or to every reason that it is not one."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import chain, islice
from typing import Any

from kanban.core.errors import BadInput
from kanban.core.model.workflow import COMPLETE, VERDICTS, Gate, Stage, StageKind, Workflow
from kanban.core.parsing import coerce, parameters
from kanban.core.parsing.plans import artifact_path
from kanban.core.text import clip, listing, suggestion

MOST_PROBLEMS = 20
Problems = Iterator[str]

_ONLY_FOR: dict[str, tuple[StageKind, ...]] = {
    **dict.fromkeys(("prompt", "providers"), ("agent", "judge")),
    **dict.fromkeys(("sandbox", "expectedArtifacts"), ("agent",)),
    **dict.fromkeys(("params", "units", "unitsFrom", "parallel"), ("children",)),
    "proceed": ("agent",),
    "key": ("agent", "judge", "command"),
}
_KINDS = {
    "agent": "a stage with a `role`",
    "judge": "the judge",
    "command": "a command stage",
    "children": "a stage with a `workflow`",
    "empty": "a stage with no work",
}
_FIXED_OUTCOMES = {"judge": VERDICTS, "command": ("passed", "failed"), "empty": (COMPLETE,)}


def read(document: Any, origin: str) -> Workflow:
    """The result has its entry and each stage's options filled in."""
    try:
        flow = coerce.read(document, Workflow)
    except (coerce.Misshapen, RecursionError) as error:
        raise invalid(origin, [str(error)]) from None
    flow.entry = flow.entry or flow.stages[0].id
    flow.params, flow.required_params = flow.params | dict.fromkeys(flow.required_params), ()
    # Each step relies on those before it.
    for check in (_names, _joins, _outcomes, _paths):
        if problems := list(islice(check(flow), MOST_PROBLEMS)):
            raise invalid(origin, problems)
    return flow


def invalid(origin: str, problems: list[str]) -> BadInput:
    said = [clip(each, 600) + ("" if each.endswith((".", "?")) else ".") for each in problems]
    text = f" {said[0]}" if len(said) == 1 else "".join(f"\n  {each}" for each in said)
    return BadInput("invalid_workflow", f"The workflow {origin} cannot be used:{text}")


def place(flow: Workflow, part: Stage | Gate) -> str:
    name, parts = ("stages", flow.stages) if isinstance(part, Stage) else ("gates", flow.gates)
    return f"{name}[{next(n for n, each in enumerate(parts) if each is part)}] ({part.id})"


def _unknown(at: str, what: str, names: Iterable[str | None], known: Collection[str]) -> Problems:
    for name in names:
        if name and name not in known:
            hint = suggestion(name, known) if known else f"no {what} is declared"
            yield f"{at}: unknown {what} {name!r}; {hint}"


def _names(flow: Workflow) -> Problems:
    stages, providers = [each.id for each in flow.stages], [each.id for each in flow.providers]
    roles = {each.id: each for each in flow.roles}
    for what, ids in (
        ("stages or gates", [*stages, *(each.id for each in flow.gates)]),
        ("roles", [each.id for each in flow.roles]),
        ("providers", providers),
    ):
        yield from (f"two {what} have the id {k!r}" for k, n in Counter(ids).items() if n > 1)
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
        yield from _unknown(f"{at}.unitsFrom", "agent's stage", [stage.units_from], agents)
        pool = (roles[stage.role].providers if stage.role in roles else ()) or providers
        yield from _unknown(f"{at}.providers", "provider", stage.providers, pool)
        yield from (f"{at}: {problem}" for problem in _keys_of_stage(flow, stage))
    for gate in flow.gates:
        at = place(flow, gate)
        yield from _unknown(f"{at}.after", "stage", [gate.after], stages)
        yield from _unknown(f"{at}.on", "stage", gate.on.values(), stages)
        if (gate.kind == "external") != bool(gate.adapter):
            yield f"{at}: an `adapter` and the kind `external` go together"
        if gate.kind == "manual":
            yield from _unknown(f"{at}.on", "decision", gate.on, ["rejected"])
        elif gate.on.keys() & {"passed", "approved"}:
            yield f"{at}.on: a gate that passes goes where {gate.after} leads"
    for at, name in parameters.mentioned(flow):
        for problem in _unknown(at, "parameter", [name], flow.params):
            yield f"{problem.rstrip('.')} (for the text itself, write $${{{name}}})"


def _keys_of_stage(flow: Workflow, stage: Stage) -> Problems:
    if sum(map(bool, (stage.role, stage.run, stage.verify, stage.workflow))) > 1:
        yield "give only one of `role`, `run`, `verify` and `workflow`"
    keys = dict(zip(Stage.__struct_encode_fields__, Stage.__struct_fields__, strict=True))
    for key, kinds in _ONLY_FOR.items():
        if getattr(stage, keys[key]) and stage.kind not in kinds:
            yield f"`{key}` is for {_KINDS[kinds[0]]}, and this is {_KINDS[stage.kind]}"
    if stage.units and stage.units_from:
        yield "give `units` or `unitsFrom`, not both"
    for path in stage.expected_artifacts:
        if not artifact_path(path):
            yield f"{path!r} is not a path inside the workspace"
    stage.expected_artifacts = tuple(filter(None, map(artifact_path, stage.expected_artifacts)))
    for name in re.findall(r"\$\{(\w+)\}", "\n".join(stage.run)):
        if name in flow.params:
            yield f'in a command, write "${parameters.variable(name)}", so that it stays text'


def _joins(flow: Workflow) -> Problems:
    """Stages that `dependsOn` links begin at one stage and end at one, so rounds cannot mix."""
    if cycle := _cycle({stage.id: stage.depends_on for stage in flow.stages}):
        yield f"`dependsOn` goes round ({cycle}): only `on` may lead back"
        return
    needed = {name for stage in flow.stages for name in stage.depends_on}
    root_of: dict[str, str] = {}
    for root in (stage for stage in flow.stages if not stage.depends_on):
        group = flow.group(root.id)
        for stage in group:
            if (other := root_of.setdefault(stage.id, root.id)) != root.id:
                yield (
                    f"{place(flow, stage)}.dependsOn: {other} and {root.id} do not start together, "
                    "so it would join two rounds: let both depend on one stage"
                )
                return
        if len(ends := [stage.id for stage in group if stage.id not in needed]) > 1:
            cure = "add a stage that depends on them"
            yield f"{place(flow, root)}: nothing joins {listing(ends)}: {cure}"
    parts: list[Stage | Gate] = [*flow.stages, *flow.gates]
    ways = [(f"{place(flow, each)}.on", to) for each in parts for to in each.on.values()]
    for at, target in [("entry", flow.entry or ""), *ways]:
        if (first := root_of[target]) != target:
            yield f"{at}: {target} has `dependsOn`, so it cannot start alone: go to {first}"
    for stage in flow.stages:
        if stage.depends_on and stage.dispatch == "manual":
            yield f"{place(flow, stage)}: a manual stage cannot have `dependsOn`: reach it by `on`"


def _outcomes(flow: Workflow) -> Problems:
    """Fills in each stage's options, and then checks its routes against them."""
    terminals = {stage.id for stage in flow.terminals()}
    needed = {name for stage in flow.stages for name in stage.depends_on}
    for stage in flow.stages:
        at = place(flow, stage)
        is_bare = stage.kind == "agent" and not (stage.prompt or stage.options or stage.depends_on)
        if stage.id in terminals and is_bare:
            if not any(each.role or each.workflow for each in flow.stages if each is not stage):
                yield f"{at}: with no `prompt` it only ends the run, and no agent would work"
            stage.role, stage.providers = None, ()  # reaching it is the end
        if fixed := _FIXED_OUTCOMES.get(stage.kind):
            yield from _unknown(
                f"{at}.options", f"outcome of {_KINDS[stage.kind]}", stage.options, fixed
            )
            stage.options = fixed
        elif stage.kind == "children":
            stage.options = tuple(dict.fromkeys([COMPLETE, "failed", *stage.on]))
        elif not stage.options:
            implied = [COMPLETE] if stage.id in needed or not stage.on else []
            stage.options = tuple(dict.fromkeys([*implied, *stage.on]))
        yield from _unknown(f"{at}.on", "outcome", stage.on, stage.options)
        onward = [o for o in stage.options if not (stage.route(o) or stage.is_bad(o))]
        if stage.id in needed and not onward:
            yield f"{at}: every outcome leads elsewhere, so what depends on it would never start"
        yield from _unknown(f"{at}.proceed", "outcome", stage.proceed, onward)
        if (
            stage.id in needed
            and (stage.proceed or onward[1:])
            and set(onward) - set(stage.proceed)
        ):
            words = " and ".join(map(repr, onward))
            cure = "route some by `on`, or list them in `proceed`"
            yield f"{at}: {words} would all let its dependants start: {cure}"
        if stage.id not in needed and len(onward) > (0 if stage.on else 1):
            yield f"{at}.on: say which stage follows {' and '.join(map(repr, onward))}"
        if stage.result == "failed" and stage.id not in terminals:
            yield f"{at}: `result` is for a terminal stage"
        for gate in (gate for gate in flow.gates if gate.after == stage.id):
            gate_at = place(flow, gate)
            yield from _unknown(f"{gate_at}.outcome", "outcome", [gate.outcome], stage.options)
            if stage.id in needed and gate.outcome in (None, *onward):
                yield f"{gate_at}: other stages depend on {stage.id}: put the gate after their join"


def _paths(flow: Workflow) -> Problems:
    if not (terminals := {stage.id for stage in flow.terminals()}):
        yield "there is no terminal stage: add one that has no `on`, and lead to it"
        return
    links = [(stage.id, target) for stage in flow.stages for target in stage.on.values()]
    links += [(needed, stage.id) for stage in flow.stages for needed in stage.depends_on]
    detours = [(gate.after, target) for gate in flow.gates for target in gate.on.values()]
    reached = _reach({flow.entry or ""}, [*links, *detours])
    can_end = _reach(terminals, [(target, source) for source, target in chain(links, detours)])
    for stage in flow.stages:
        if stage.id not in reached:
            yield f"{place(flow, stage)}: it is unreachable: nothing leads to it from {flow.entry}"
        elif stage.id not in can_end:
            yield f"{place(flow, stage)}: no path leads from it to a terminal stage"
    idle = {stage.id for stage in flow.stages if stage.kind == "empty" or stage.verify}
    if cycle := _cycle({name: [a for a, b in links if b == name and a in idle] for name in idle}):
        yield f"the loop {cycle} has no stage that could change anything"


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
