"""`workflow`: making, listing, checking and reading workflows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kanban.cli import options, render
from kanban.cli.output import session
from kanban.config import adapters, locations
from kanban.core.errors import BadInput
from kanban.core.model.workflow import Stage, Workflow
from kanban.core.text import count, headline, suggestion
from kanban.engine import caller
from kanban.operations import workflows
from kanban.system import files

ACTIONS = ("init", "list", "validate", "show", "schema")


def workflow(
    action: Annotated[str, Argument(metavar="|".join(ACTIONS), help="What to do.")] = "list",
    name: Annotated[str | None, Argument(metavar="[NAME|FILE]", help="The workflow.")] = None,
    template: Annotated[
        str | None, Option("--from", metavar="NAME", help="With init: copy dev-team or factory.")
    ] = None,
    adapter: Annotated[
        str | None, Option(metavar="NAME", help="With init: install this adapter (github).")
    ] = None,
    workspace: options.Workspace = None,
) -> None:
    """Start a workflow of your own, list them, check or show one, or print their JSON Schema."""
    if action not in ACTIONS:
        raise BadInput("bad_usage.unknown_action", action=action, hint=suggestion(action, ACTIONS))
    if action != "init" and (template or adapter):
        raise BadInput("bad_usage.init_only")
    folder = locations.find_workspace(workspace)
    if action == "init":
        _init(name, template, adapter, folder)
    elif action == "list":
        listed = workflows.entries(folder)
        session.reply(lambda: _list(listed), count=len(listed), workflows=listed)
    elif action == "schema":
        schema = workflows.schema()
        session.reply(files.to_json(schema).decode(), schema=schema)
    elif not name:
        raise BadInput("bad_usage.name_a_workflow", action=action)
    else:
        found = workflows.entry(name, folder)
        flow = found.definition
        assert flow  # `entry` refuses one that is not valid
        if action == "show":
            session.reply(lambda: _show(flow, found.path), workflow=found)
        else:
            session.reply(f"{found.path} is valid: {_size(flow)}.", workflow=found)


def _init(name: str | None, template: str | None, adapter: str | None, workspace: Path) -> None:
    caller.require_person()
    written = {}
    if name or template or not adapter:
        path = workflows.start_from(template, name, workspace)
        written[path] = (
            f'Wrote {path}. To run it: kanban submit --workflow {path.stem} --task "..."'
        )
    if adapter:
        path = adapters.install(adapter.lower())
        written[path] = f"Installed the adapter {path}."
    session.reply("\n".join(written.values()), paths=list(map(str, written)))


def _list(listed: list[workflows.Entry]) -> None:
    rows = []
    for each in listed:
        flow, broken = each.definition, f"kanban workflow validate {each.name}"
        about = headline(flow.description, 200) if flow else render.state("failed", broken)
        rows.append((each.name, each.origin, about))
    render.table(("WORKFLOW", "FROM", "WHAT FOR"), rows)


def _size(flow: Workflow) -> str:
    parts = {"stage": flow.stages, "role": flow.roles, "gate": flow.gates}
    return ", ".join(count(len(each), noun) for noun, each in parts.items())


def _show(flow: Workflow, path: str) -> None:
    render.echo(flow.name, "bold")
    render.echo("\n".join(filter(None, [flow.description, path])) + "\n", "dim")
    render.table(("STAGE", "DONE BY", "THEN"), list(_rows(flow)))
    for name, default in flow.params.items():
        render.echo(f"--param {name}=..." + (" (required)" if default is None else f" [{default}]"))


def _rows(flow: Workflow) -> Iterator[tuple[str, str, str]]:
    terminals = flow.terminals()
    for stage in flow.stages:
        then = [f"{outcome} → {target}" for outcome, target in stage.on.items()]
        dependants = [each.id for each in flow.stages if stage.id in each.depends_on]
        if dependants:
            then.append(("else → " if then else "→ ") + " + ".join(dependants))
        if stage in terminals:
            then.append(f"the run ends as {stage.result}")
        title = stage.id
        if stage.id == flow.entry:
            title += " (entry)"
        if stage.dispatch == "manual":
            title += " (manual)"
        yield title, _done_by(stage), ", ".join(then)
        for gate in (gate for gate in flow.gates if gate.after == stage.id):
            back = [f"{outcome} → {target}" for outcome, target in gate.on.items()]
            when = f"on {gate.outcome or 'any outcome'}"
            done_by = f"adapter {gate.adapter}" if gate.adapter else "you"
            yield f"  gate {gate.id}", done_by, "; ".join([when, *back])


def _done_by(stage: Stage) -> str:
    if stage.workflow:
        return f"runs of {stage.workflow}"
    return "your checks" if stage.verify else stage.role or headline(" && ".join(stage.run), 40)
