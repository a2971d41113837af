"""Getting a workflow ready to run: its parameters, its team, its adapters and its children."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kanban.config import adapters, teams, trusted, workflow_files
from kanban.config.workflow_files import Found
from kanban.core.errors import BadInput
from kanban.core.messages import first_few, say
from kanban.core.model.settings import Settings
from kanban.core.model.workflow import BUILT_IN, COMPLETE, MAX_DEPTH, Stage, Workflow
from kanban.core.parsing import parameters, validation
from kanban.core.text import suggestion
from kanban.store.run_files import FrozenWorkflow

MAX_WORKFLOWS = 200  # in one tree


@dataclass
class Tree:
    """A workflow as it is written, with those that its stages run. None is the built-in one."""

    found: Found
    workflow: Workflow
    children: dict[str, "Tree | None"] = field(default_factory=dict)

    def walk(self) -> Iterator["Tree"]:
        yield self
        for child in filter(None, self.children.values()):
            yield from child.walk()


def load(reference: str, workspace: Path | None) -> Tree:
    return load_tree(workflow_files.find(reference, workspace), workspace)


def load_tree(top: Found, workspace: Path | None, unsaved: Workflow | None = None) -> Tree:
    budget = iter(range(MAX_WORKFLOWS))

    def load_one(found: Found, above: tuple[Path, ...]) -> Tree:
        tree = Tree(found, unsaved if unsaved and not above else workflow_files.read(found.path))
        for stage in (stage for stage in tree.workflow.stages if stage.workflow):
            child = None
            try:
                if stage.workflow and stage.workflow.lower() != BUILT_IN:
                    below = workflow_files.find(stage.workflow, workspace, found)
                    if below.path in (*above, found.path):
                        raise BadInput("bad_child.recursive", workflow=stage.workflow)
                    if len(above) >= MAX_DEPTH or next(budget, None) is None:
                        raise BadInput(
                            "bad_child.too_deep", depth=MAX_DEPTH, workflows=MAX_WORKFLOWS
                        )
                    child = load_one(below, (*above, found.path))
                _check_child(stage, tree.workflow, child.workflow if child else None)
            except BadInput as error:
                if error.code == "invalid_workflow":
                    raise
                place = f"{validation.place(tree.workflow, stage)}.workflow"
                raise validation.invalid(
                    str(found.path), [say("problem.at", at=place, problem=error)]
                ) from None
            tree.children[stage.id] = child
        return tree

    return load_one(top, ())


def check_trusted(tree: Tree, trusts_files: bool) -> None:
    untrusted_origins = ("project",) if trusts_files else ("project", "file")
    for each in (each for each in tree.walk() if each.found.origin in untrusted_origins):
        if pending := trusted.untrusted(each.found.path, workflow_files.sensitive(each.workflow)):
            raise BadInput(
                "untrusted_workflow", path=each.found.path, names=first_few(sorted(pending))
            )


def to_be_trusted(workspace: Path) -> dict[Path, dict[str, Any]]:
    """What each of the project's workflows sets. One that cannot be used needs no trust yet."""
    trees: list[Tree] = []
    for name in workflow_files.available(workspace):
        with suppress(BadInput):
            trees += load(name, workspace).walk()
    own = (tree for tree in trees if tree.found.origin == "project")
    return {tree.found.path: workflow_files.sensitive(tree.workflow) for tree in own}


def freeze(
    tree: Tree | None,
    params: Mapping[str, str],
    workspace: Path,
    settings: Settings,
    use_workspace: bool,
) -> tuple[FrozenWorkflow, list[teams.Staff]]:
    """Also returns the staff of each workflow in the tree. It looks for no program yet."""
    flow = parameters.bind(tree.workflow, params) if tree else None
    staff = teams.assemble(workspace, settings, use_workspace, workflow=flow)
    frozen, staffs = FrozenWorkflow(flow, staff.team), [staff]
    if not (tree and flow):
        return frozen, staffs
    for stage in flow.stages:
        stage.units = tuple(filter(None, stage.units))
        if stage.workflow:
            child = tree.children[stage.id]
            wanted = child.workflow.params if child else {}
            inherited = {name: value or "" for name, value in flow.params.items() if name in wanted}
            given = inherited | stage.params
            frozen.children[stage.id], more = freeze(
                child, given, workspace, settings, use_workspace
            )
            staffs += more
    return frozen, staffs


def check_adapters(frozen: FrozenWorkflow, settings: Settings) -> None:
    if not frozen.workflow:
        return
    for gate in frozen.workflow.gates:
        if gate.kind == "external":
            adapters.load(gate.adapter or "")
            if settings.in_place:
                raise BadInput("bad_setting.gate_in_place", gate=gate.id)
    for child in frozen.children.values():
        check_adapters(child, settings)


def _check_child(stage: Stage, parent: Workflow, child: Workflow | None) -> None:
    outcomes = [COMPLETE, "failed", *(each.id for each in (child.terminals() if child else ()))]
    declared = child.params if child else {}
    for name in stage.on:
        if name not in outcomes:
            raise BadInput(
                "bad_child.outcome",
                workflow=stage.workflow,
                name=name,
                hint=suggestion(name, outcomes),
            )
    for name in stage.params:
        if name not in declared:
            raise BadInput(
                "bad_child.parameter",
                workflow=stage.workflow,
                name=name,
                hint=suggestion(name, declared),
            )
    needed = [name for name, default in declared.items() if default is None]
    if missing := [name for name in needed if name not in stage.params | parent.params]:
        raise BadInput("bad_child.params", workflow=stage.workflow, names=first_few(missing))
