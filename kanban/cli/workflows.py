"""`workflow`: making, listing, checking and reading workflows."""

from collections.abc import Iterator
from typing import Annotated

from typer import Argument, Option

from kanban.cli import options
from kanban.cli.output import printable, session
from kanban.config import adapters
from kanban.core.errors import BadInput
from kanban.core.model.workflow import Stage, Workflow
from kanban.core.text import count, headline, suggestion
from kanban.engine import caller
from kanban.operations import submit, workflows
from kanban.system import files

ACTIONS = ("init", "list", "validate", "show", "schema")


def workflow(
    action: Annotated[str, Argument(metavar="|".join(ACTIONS))] = "list",
    name: Annotated[str | None, Argument(metavar="[NAME|FILE]")] = None,
    template: Annotated[
        str | None, Option("--from", metavar="NAME", help="With init: dev-team or factory.")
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
    folder = submit.find_workspace(workspace)
    if action == "init":
        caller.require_person()
        paths = []
        if name or template or not adapter:
            paths.append(workflows.start_from(template, name, folder))
        said = [
            f'Wrote {p}. To run it: kanban submit --workflow {p.stem} --task "..."' for p in paths
        ]
        if adapter:
            paths.append(adapters.install(adapter.lower()))
            said.append(f"Installed the adapter {paths[-1]}.")
        session.reply(lambda: print(printable("\n".join(said))), paths=list(map(str, paths)))
    elif action == "list":
        listed = workflows.entries(folder)
        session.reply(lambda: _list(listed), count=len(listed), workflows=listed)
    elif action == "schema":
        schema = workflows.schema()
        session.reply(lambda: print(files.to_json(schema).decode(), end=""), schema=schema)
    elif not name:
        raise BadInput("bad_usage.name_a_workflow", action=action)
    else:
        found = workflows.entry(name, folder)
        session.reply(lambda: (_show if action == "show" else _accept)(found), workflow=found)


def _list(listed: list[workflows.Entry]) -> None:
    from kanban.cli import render

    rows = [
        (each.name, each.origin, headline(each.definition.description, 200))
        if each.definition
        else (
            each.name,
            each.origin,
            render.state("failed", f"kanban workflow validate {each.name}"),
        )
        for each in listed
    ]
    render.table(("WORKFLOW", "FROM", "WHAT FOR"), rows)


def _accept(found: workflows.Entry) -> None:
    flow = found.definition
    assert flow
    sizes = count(len(flow.stages), "stage"), count(len(flow.roles), "role")
    print(
        printable(f"{found.path} is valid: {', '.join(sizes)}, {count(len(flow.gates), 'gate')}.")
    )


def _show(found: workflows.Entry) -> None:
    from kanban.cli import render

    flow = found.definition
    assert flow
    render.say(flow.name, "bold")
    render.say("\n".join(filter(None, [flow.description, found.path, ""])) + "\n", "dim")
    render.table(("STAGE", "DONE BY", "THEN"), list(_rows(flow)))
    for name, default in flow.params.items():
        render.say(f"--param {name}=..." + (" (required)" if default is None else f" [{default}]"))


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
        yield title, _doer(stage), ", ".join(then)
        for gate in (gate for gate in flow.gates if gate.after == stage.id):
            back = [f"{outcome} → {target}" for outcome, target in gate.on.items()]
            when = f"on {gate.outcome or 'any outcome'}"
            doer = f"adapter {gate.adapter}" if gate.adapter else "you"
            yield f"  gate {gate.id}", doer, "; ".join([when, *back])


def _doer(stage: Stage) -> str:
    if stage.workflow:
        return f"runs of {stage.workflow}"
    return "your checks" if stage.verify else stage.role or headline(" && ".join(stage.run), 40)
