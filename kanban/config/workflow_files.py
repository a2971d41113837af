"""Finding and reading workflow files."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from kanban.config import loader, locations
from kanban.core.errors import BadInput
from kanban.core.messages import say
from kanban.core.model.workflow import Workflow
from kanban.core.parsing import validation
from kanban.core.text import checked_text, suggestion
from kanban.system import files

SHIPPED = Path(__file__).parents[1] / "workflows"
SUFFIXES = (".toml", ".json")
MAX_BYTES = 4 * 2**20

Origin = Literal["file", "project", "user", "shipped"]


class Found(NamedTuple):
    path: Path
    origin: Origin


def folders(workspace: Path | None) -> dict[Origin, Path]:
    """A name means the first of these that has it."""
    project = loader.workspace_folder(workspace) if workspace else None
    own: dict[Origin, Path] = {"project": project / "workflows"} if project else {}
    return own | {"user": locations.kanban_home() / "workflows", "shipped": SHIPPED}


def available(workspace: Path | None) -> dict[str, list[Found]]:
    named: dict[str, list[Found]] = {}
    for origin, folder in folders(workspace).items():
        for path in sorted(each for each in folder.glob("[!.]*") if is_path(each.name)):
            found = named.setdefault(path.stem.lower(), [])
            if not found or found[0].origin == origin:
                found.append(Found(path, origin))
    return named


def find(reference: str, workspace: Path | None, beside: Found | None = None) -> Found:
    """`beside` is the file that refers to it, if one does."""
    reference = checked_text(reference, say("subject.workflow_name"), 4096, required=True)
    if is_path(reference):
        path = (beside.path.parent if beside else Path.cwd()) / os.path.expanduser(reference)
        return Found(locations.resolved(path), beside.origin if beside else "file")
    if beside and beside.origin == "file":
        near = (beside.path.with_name(reference + suffix) for suffix in SUFFIXES)
        if path_beside := next(filter(Path.is_file, near), None):
            return Found(path_beside, "file")
    known = available(workspace)
    if not (found := known.get(reference.lower())):
        hint = suggestion(reference.lower(), known)
        raise BadInput("workflow_not_found", reference=reference, hint=hint)
    if found[1:]:
        first, second = (each.path for each in found[:2])
        raise BadInput("ambiguous_workflow", first=first, second=second)
    return found[0]


def is_path(reference: str) -> bool:
    return "/" in reference or reference.lower().endswith((*SUFFIXES, ".yaml", ".yml"))


def read(path: Path) -> Workflow:
    readers = {".toml": files.read_user_toml, ".json": files.read_user_json}
    if not (reader := readers.get(path.suffix.lower())):
        raise BadInput("invalid_workflow.suffix", path=path)
    return validation.read(reader(path, "The workflow", MAX_BYTES, "invalid_workflow"), str(path))


def sensitive(flow: Workflow) -> dict[str, Any]:
    """What a project's workflow may not do until the user has seen it."""
    values: dict[str, Any] = {f"{stage.id}.run": stage.run for stage in flow.stages if stage.run}
    commands = (stage for stage in flow.stages if stage.kind == "command")
    values |= {f"{stage.id}.sandbox": stage.sandbox for stage in commands if stage.sandbox}
    values |= {
        f"{gate.id}.adapter": [gate.adapter, gate.input] for gate in flow.gates if gate.adapter
    }
    # A default is what a command or an adapter gets, unless the user gives another value.
    if values and flow.params:
        values["params"] = flow.params
    # A command that was trusted behind a gate is not trusted without it.
    if values:
        values["routes"] = list(_routes(flow))
    values |= {f"{s.id}.params": s.params for s in flow.stages if s.params}
    for role in flow.roles:
        policy = role.decider or role.permissions or "deny"
        if policy != "deny":
            values[f"{role.id}.permissions"] = policy
    if lanes := flow.lane_names():
        values["lanes"] = sorted(lanes)
    return values


def _routes(flow: Workflow) -> Iterator[str]:
    yield f"start > {flow.entry}"
    for stage in flow.stages:
        yield from (f"{needed} > {stage.id}" for needed in stage.depends_on)
        yield from (f"{stage.id} {outcome} > {target}" for outcome, target in stage.on.items())
        if stage.proceed:
            yield f"{stage.id} goes on after {' '.join(stage.proceed)}"
        if stage.dispatch == "manual":
            yield f"{stage.id} is dispatched by hand"
    for gate in flow.gates:
        kind = "checkpoint" if gate.checkpoint else "gate"
        yield f"{gate.after} {gate.outcome or '*'} > {gate.kind} {kind} {gate.id}"
        yield from (f"{gate.id} {outcome} > {target}" for outcome, target in gate.on.items())
