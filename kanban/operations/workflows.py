"""The workflows that a user can submit: listing, showing, checking and saving them."""

import re
from pathlib import Path
from typing import Annotated, Any

import msgspec

from kanban.config import loader, locations, tables, trusted, workflow_files
from kanban.core.errors import BadInput, KanbanError, Refused
from kanban.core.model.record import Record
from kanban.core.model.workflow import BUILT_IN, Workflow
from kanban.core.parsing import validation
from kanban.core.text import listing, suggestion
from kanban.locales import explain
from kanban.operations.arguments import Arg, Request, Workspace
from kanban.operations.caller import Caller
from kanban.operations.prepare import freezing
from kanban.system import files

USUAL = "dev-team"


class Entry(Record):
    name: str  # as `--workflow` takes it
    origin: str
    path: str
    definition: Workflow | None
    error: str | None = None


def entries(workspace: Path) -> list[Entry]:
    """One that cannot be used is listed with its error."""
    listed = []
    for name, (found, *_) in workflow_files.available(workspace).items():
        try:
            listed.append(entry(name, workspace))
        except KanbanError as error:
            listed.append(Entry(name, found.origin, str(found.path), None, explain(error)))
    return listed


def entry(reference: str, workspace: Path) -> Entry:
    """Raises if it, or any workflow below it, cannot be used."""
    if reference.lower() == BUILT_IN:
        raise BadInput("workflow_not_found.built_in")
    tree = freezing.load(reference, workspace)
    return Entry(reference, tree.found.origin, str(tree.found.path), tree.workflow)


def start_from(template: str | None, name: str | None, workspace: Path) -> Path:
    """Copy a shipped workflow into the project, to be edited."""
    shipped = {path.stem: path for path in sorted(workflow_files.SHIPPED.glob("*.toml"))}
    name = tables.checked_name(name or template or USUAL, "The workflow's name")
    name = name.removesuffix(".toml")
    template = (template or (name if name in shipped else USUAL)).lower()
    if template not in shipped:
        hint = suggestion(template, shipped)
        raise BadInput("workflow_not_found.not_shipped", template=template, hint=hint)
    path = _free_path(name, ".toml", workspace)
    path.parent.mkdir(parents=True, exist_ok=True)
    text = shipped[template].read_text(encoding="utf-8")
    files.write(path, re.sub(r'\Aname = ".*"', f'name = "{name}"', text))
    trusted.trust(path, workflow_files.sensitive(workflow_files.read(path)))
    return path


class Defining(Request):
    definition: Annotated[dict[str, Any], Arg("As `workflows` with a name shows one.")]
    workspace: Workspace = None


class Saving(Defining):
    overwrite: Annotated[bool, Arg("Replace the one of that name.")] = False


class Checked(Record):
    name: str
    stages: list[str]
    path: str | None = None
    note: str = ""


def validate_workflow(caller: Caller, request: Defining) -> Checked:
    """Check a definition. An error names the place and the cause of each fault."""
    flow = _check(request.definition, locations.find_workspace(request.workspace))
    return Checked(flow.name, [stage.id for stage in flow.stages])


def _check(document: Any, workspace: Path) -> Workflow:
    flow = validation.read(document, "given")
    place = workflow_files.Found(_folder(workspace) / f"{flow.name}.json", "project")
    return freezing.load_tree(place, workspace, flow).workflow


def save_workflow(caller: Caller, request: Saving) -> Checked:
    """Check a definition and save it in the project, for `submit` to name."""
    workspace = locations.find_workspace(request.workspace)
    flow, data = _check(request.definition, workspace), files.to_json(request.definition)
    if len(data) > workflow_files.MAX_BYTES:
        raise BadInput("too_long.workflow", limit=workflow_files.MAX_BYTES)
    path = _free_path(flow.name, ".json", workspace, request.overwrite)
    sensitive = workflow_files.sensitive(flow)
    home = locations.resolved(locations.kanban_home())
    if not caller.may_trust and locations.resolved(path).is_relative_to(home):
        raise Refused("not_allowed.home")
    path.parent.mkdir(parents=True, exist_ok=True)
    files.write(path, data)
    if caller.may_trust:
        trusted.trust(path, sensitive)
    saved = Checked(flow.name, [stage.id for stage in flow.stages], str(path))
    if untrusted := sorted(trusted.untrusted(path, sensitive)):
        saved.note = f"Before it can run, the user must review {listing(untrusted)}: kanban trust"
    return saved


def _folder(workspace: Path) -> Path:
    return (loader.workspace_folder(workspace) or workspace / ".kanban") / "workflows"


def _free_path(name: str, suffix: str, workspace: Path, overwrite: bool = False) -> Path:
    if name == BUILT_IN or workflow_files.is_path(name):
        raise BadInput("bad_usage.workflow_name", name=name)
    twins = (_folder(workspace) / f"{name}{each}" for each in workflow_files.SUFFIXES)
    if taken := [p for p in twins if p.exists() and not (overwrite and p.suffix == suffix)]:
        raise Refused("workflow_exists", path=taken[0])
    return _folder(workspace) / f"{name}{suffix}"


def schema() -> dict[str, Any]:
    """The JSON Schema. As when a file is read, one text may stand for a list of one."""
    document = msgspec.json.schema(Workflow)
    for shape in document["$defs"].values():
        for key, kind in shape["properties"].items():
            if kind.get("items", {}).get("type") == "string":
                shape["properties"][key] = {"anyOf": [kind, kind["items"]]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **document}
