"""The commands and their help. Only the command that is called is imported."""

import gc
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from kanban import __version__
from kanban.cli.output import session
from kanban.core.errors import BadInput
from kanban.core.text import suggestion
from kanban.operations.table import OPERATIONS

# Each command is the function of its name in the module given. Those with a text get a line of
# their own in the help. An operation that has a `section` in its table needs no entry here.
EVERYDAY = {
    "submit": ("submit", 'Start a job: kanban submit --task "..." [-d]'),
    "runs": ("status", "List runs; --active for those under way or waiting for you"),
    "status": ("status", "Show a run and its tasks; --watch to follow it"),
    "result": ("results", "Read the verdict, the changes, the proof and the cost"),
    "apply": ("apply", "Write a run's changes into your working tree"),
}
GROUPS = {
    "Look closer": {
        "wait": "results",
        "diff": "results",
        "logs": "logs",
        "plan": "plans",
        "events": "logs",
    },
    "Decide": {"mark-completed": "control"},
    "Control": {"auto": "submit", "pause": "control", "resume": "control"},
    "Team": {"workflow": "workflows"}
    | dict.fromkeys(("lanes", "roles", "queue", "simulate"), "team"),
    "For agents": dict.fromkeys(("guide", "install-skill", "mcp"), "agents")
    | dict.fromkeys(("claim", "heartbeat", "complete", "fail"), "pull_workers"),
    "Keep tidy": dict.fromkeys(("prune", "rebuild"), "maintenance"),
    "Set up": {"demo": "demo"}
    | dict.fromkeys(("init", "trust", "doctor"), "setup")
    | dict.fromkeys(("serve", "open"), "serve"),
}
MODULES = {name: module for name, (module, _) in EVERYDAY.items()}
MODULES |= {name: module for group in GROUPS.values() for name, module in group.items()}
DERIVED = {each.name.replace("_", "-"): each for each in OPERATIONS if each.section}
COMMANDS = [*MODULES, *DERIVED]


def _remember(param: typer.CallbackParam, value: Any) -> None:
    if value:
        setattr(session, str(param.name), value)


def _shared(
    json: Annotated[
        bool,
        typer.Option("--json", is_eager=True, callback=_remember, help="Print one JSON object."),
    ] = False,
    runs_dir: Annotated[
        str | None,
        typer.Option(metavar="DIR", is_eager=True, callback=_remember, help="Where runs are kept."),
    ] = None,
) -> None:
    """The options that are accepted before the command and after it."""


def _function(name: str) -> Callable[..., None]:
    if name in DERIVED:
        from kanban.cli import derive

        return derive.command(DERIVED[name])
    module = import_module(f"kanban.cli.{MODULES[name]}")
    function: Callable[..., None] = getattr(module, name.replace("-", "_"))
    return function


def _build(function: Callable[..., None], name: str) -> Any:
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(name)(function)
    return typer.main.get_command(app)


def _add_shared_options(command: Any) -> Any:
    for option in _build(_shared, "shared").params:
        option.expose_value = False
        command.params.append(option)
    return command


class Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            hint = suggestion(cmd_name, COMMANDS)
            raise BadInput("bad_usage.unknown_command", name=cmd_name, hint=hint)
        session.command = cmd_name
        command = _build(_function(cmd_name), cmd_name)
        gc.freeze()
        gc.enable()
        return _add_shared_options(command)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Every day"):
            formatter.write_dl([(name, text) for name, (_, text) in EVERYDAY.items()])
        with formatter.section("More (each has --help)"):
            sections: dict[str, list[str]] = {title: [] for title in GROUPS}
            for name, operation in DERIVED.items():
                sections[operation.section].append(name)
            formatter.write_dl(
                [(title, ", ".join([*sections[title], *GROUPS[title]])) for title in GROUPS]
            )
        with formatter.section("Options"):
            formatter.write_text("--json, --runs-dir DIR, --version, --install-completion")


def root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", "-V", help="Show the version.")] = False,
) -> None:
    """Hand a job to coding agents, and come back to a branch you can trust."""
    if version:
        session.command = "version"
        session.reply(lambda: print(f"kanban {__version__}"), version=__version__)
        raise typer.Exit
    if not context.invoked_subcommand:
        if session.json:
            raise BadInput("bad_usage.no_command")
        print(context.get_help())


def run() -> int | None:
    """Parse the command line and run its command. Returns an exit code, if typer has one."""
    if sys.argv[1:2] == ["help"]:
        sys.argv[1:] = [*sys.argv[2:], "--help"]
    app = typer.Typer(
        cls=Commands,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(invoke_without_command=True)(root)
    group = _add_shared_options(typer.main.get_command(app))
    try:
        code: int | None = group.main(prog_name="kanban", standalone_mode=False)
        return code
    except typer.Abort:
        return 130
    except typer.TyperException as error:
        session.json = "--json" in sys.argv  # parsing may have stopped short of it
        said = getattr(error, "format_message", error.__str__)().rstrip(".")
        usage = " ".join(filter(None, ["kanban", session.command, "--help"]))
        raise BadInput("bad_usage.see_help", said=said, usage=usage) from None
