"""The commands and their help. Only the command that is called is imported."""

import gc
import sys
from collections.abc import Callable
from importlib import import_module
from itertools import chain
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from kanban import __version__
from kanban.cli.output import session
from kanban.core.errors import BadInput
from kanban.core.text import suggestion
from kanban.operations.table import OPERATIONS
from kanban.system import locks

# The commands that are written by hand, as `module:function` in this package. An operation that
# has a `section` in `operations/table.py` gets its command from `derive`, and is not listed here.
EVERYDAY = {
    "submit:submit": 'Start a job: kanban submit --task "..." [-d] [--solo | --ask]',
    "status:runs": "List runs; --active for those under way or waiting for you",
    "status:status": "Show a run and its tasks; --watch to follow it",
    "control:tell": 'Steer, answer or revise a run: kanban tell RUN "..."',
    "results:result": "Read the verdict, the changes, the proof and the cost",
    "landing:land": "Commit passed runs to your branch; --all for every one",
    "control:apply": "Write a run's changes into your working tree",
}
SECTIONS = {
    "Look closer": ["overview:overview", "results:wait", "results:diff", "trying:try_", "logs:logs",
                    "plans:plan", "logs:events"],
    "Decide": ["control:update", "control:skip"],
    "Control": ["submit:auto", "control:pause", "control:resume", "control:mark_completed"],
    "Team": ["workflows:workflow", "team:lanes", "team:roles", "team:queue", "team:simulate"],
    "For agents": ["agents:guide", "agents:install_skill", "agents:mcp", "pull_workers:claim",
                   "pull_workers:heartbeat", "pull_workers:complete", "pull_workers:fail"],
    "Keep tidy": ["maintenance:prune", "maintenance:rebuild"],
    "Set up": ["demo:demo", "setup:init", "setup:trust", "setup:doctor", "serve:serve",
               "serve:open"],
}  # fmt: skip


def _name(function: str) -> str:
    return function.rpartition(":")[2].rstrip("_").replace("_", "-")


WRITTEN = {_name(each): each for each in chain(EVERYDAY, *SECTIONS.values())}
DERIVED = {_name(each.name): each for each in OPERATIONS if each.section}
COMMANDS = [*WRITTEN, *DERIVED]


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
    module, attribute = WRITTEN[name].split(":")
    function: Callable[..., None] = getattr(import_module(f"kanban.cli.{module}"), attribute)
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


def _commands_in(section: str) -> list[str]:
    derived = [name for name, operation in DERIVED.items() if operation.section == section]
    return [*derived, *map(_name, SECTIONS[section])]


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
            formatter.write_dl([(_name(each), text) for each, text in EVERYDAY.items()])
        with formatter.section("More (each has --help)"):
            formatter.write_dl([(title, ", ".join(_commands_in(title))) for title in SECTIONS])
        with formatter.section("Options"):
            formatter.write_text("--json, --runs-dir DIR, --version, --install-completion")


def root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", "-V", help="Show the version.")] = False,
) -> None:
    """Hand a job to coding agents, and come back to a branch you can trust."""
    if version:
        session.command = "version"
        session.reply(f"kanban {__version__}", version=__version__)
        raise typer.Exit
    if not context.invoked_subcommand:
        if session.json:
            raise BadInput("bad_usage.no_command")
        print(context.get_help())


def run() -> None:
    """Parse the command line and run its command."""
    locks.handle_ctrl_z()
    locks.report_waits(session.note)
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
        if code := group.main(prog_name="kanban", standalone_mode=False):
            session.exit_code = code
    except typer.Abort:
        session.exit_code = 130
    except typer.TyperException as error:
        session.json = "--json" in sys.argv  # parsing may have stopped short of it
        problem = error.format_message() if hasattr(error, "format_message") else str(error)
        usage = " ".join(filter(None, ["kanban", session.command, "--help"]))
        raise BadInput("bad_usage.see_help", said=problem.rstrip("."), usage=usage) from None
