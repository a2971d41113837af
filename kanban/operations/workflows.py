"""The workflows that a user can submit: listing, showing, checking and saving them."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from kanban.config import loader, locations, tables, trusted, workflow_files
from kanban.core.errors import BadInput, KanbanError, Refused
from kanban.core.model.run import Record
from kanban.core.model.workflow import BUILT_IN, Workflow
from kanban.core.parsing import validation
from kanban.core.text import suggestion
from kanban.operations.prepare import freezing
from kanban.system import files

USUAL = "dev-team"


class Entry(Record):
    name: str  # as `--workflow` takes it
    origin: str
    path: str
    definition: Workflow | None
    error: str | None = None


class Saved(NamedTuple):
    workflow: Workflow
    path: Path
    untrusted: list[str]


def entries(workspace: Path) -> list[Entry]:
    """One that cannot be used is listed with its error, and spoils no other."""
    listed = []
    for name, (found, *_) in workflow_files.available(workspace).items():
        try:
            listed.append(entry(name, workspace))
        except KanbanError as error:
            listed.append(Entry(name, found.origin, str(found.path), None, error.message))
    return listed


def entry(reference: str, workspace: Path) -> Entry:
    """Raises if it, or any workflow below it, cannot be used."""
    if reference.lower() == BUILT_IN:
        raise BadInput(
            "workflow_not_found", "The built-in workflow has no file: see docs/plans.md."
        )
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
        raise BadInput("workflow_not_found", f"No workflow {template!r} is shipped; {hint}")
    path = _free_path(name, ".toml", workspace)
    path.parent.mkdir(parents=True, exist_ok=True)
    text = shipped[template].read_text(encoding="utf-8")
    files.write(path, re.sub(r'\Aname = ".*"', f'name = "{name}"', text))
    trusted.trust(path, workflow_files.sensitive(workflow_files.read(path)))
    return path


def check(document: Any, workspace: Path) -> Workflow:
    flow = validation.read(document, "given")
    place = workflow_files.Found(_folder(workspace) / f"{flow.name}.json", "project")
    return freezing.load_tree(place, workspace, flow).workflow


def save(document: Any, workspace: Path, overwrite: bool, is_trusted: bool) -> Saved:
    flow, data = check(document, workspace), files.to_json(document)
    if len(data) > workflow_files.MAX_BYTES:
        raise BadInput("too_long", f"A workflow is at most {workflow_files.MAX_BYTES:,} bytes.")
    path = _free_path(flow.name, ".json", workspace, overwrite)
    sensitive = workflow_files.sensitive(flow)
    if not is_trusted and locations.resolved(path).is_relative_to(
        locations.resolved(locations.kanban_home())
    ):
        raise Refused("not_allowed", "Saved in your home it would be trusted: name a project.")
    path.parent.mkdir(parents=True, exist_ok=True)
    files.write(path, data)
    if is_trusted:
        trusted.trust(path, sensitive)
    return Saved(flow, path, sorted(trusted.untrusted(path, sensitive)))


def _folder(workspace: Path) -> Path:
    return (loader.workspace_folder(workspace) or workspace / ".kanban") / "workflows"


def _free_path(name: str, suffix: str, workspace: Path, overwrite: bool = False) -> Path:
    if name == BUILT_IN or workflow_files.is_path(name):
        raise BadInput("bad_usage", f"{name!r} cannot be a workflow's name: choose a plain word.")
    twins = (_folder(workspace) / f"{name}{each}" for each in workflow_files.SUFFIXES)
    if taken := [p for p in twins if p.exists() and not (overwrite and p.suffix == suffix)]:
        raise Refused(
            "workflow_exists", f"{taken[0]} exists already: edit it, or give another name."
        )
    return _folder(workspace) / f"{name}{suffix}"


def schema() -> dict[str, Any]:
    """The JSON Schema. As when a file is read, one text may stand for a list of one."""
    document = msgspec.json.schema(Workflow)
    for shape in document["$defs"].values():
        for key, kind in shape["properties"].items():
            if kind.get("items", {}).get("type") == "string":
                shape["properties"][key] = {"anyOf": [kind, kind["items"]]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **document}
