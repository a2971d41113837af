"""The entry point. Agents poll this CLI, so only the command that is called is imported."""

import gc
import io
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Annotated, Any

gc.disable()  # until the imports are over: they make many objects and no garbage

import typer  # noqa: E402
from typer.core import TyperGroup  # noqa: E402

from kanban import __version__  # noqa: E402
from kanban.cli.output import session  # noqa: E402
from kanban.core.errors import BadInput, KanbanError  # noqa: E402
from kanban.core.text import suggestion  # noqa: E402
from kanban.system import locks  # noqa: E402

# Each command is the function of its name in the module given. Those with a text get a line of
# their own in the help.
EVERYDAY = {
    "submit": ("submit", 'Start a job: kanban submit --task "..." [-d]'),
    "runs": ("status", "List runs; --active for those under way or waiting for you"),
    "status": ("status", "Show a run and its tasks; --watch to follow it"),
    "result": ("results", "Read the verdict, the changes, the proof and the cost"),
    "apply": ("results", "Write a run's changes into your working tree"),
}
GROUPS = {
    "Look closer": {
        "wait": "results",
        "diff": "results",
        "logs": "logs",
        "plan": "plans",
        "events": "logs",
    },
    "Decide": dict.fromkeys(("approve", "reject", "revise", "retry", "mark-completed"), "control"),
    "Control": {"auto": "submit", "stop": "control", "pause": "control", "resume": "control"},
    "Team": {"workflow": "workflows"}
    | dict.fromkeys(("lanes", "roles", "queue", "simulate"), "team"),
    "For agents": dict.fromkeys(("guide", "install-skill", "mcp"), "agents")
    | dict.fromkeys(("claim", "heartbeat", "complete", "fail"), "pull_workers"),
    "Keep tidy": dict.fromkeys(("rename", "archive", "prune", "rebuild"), "maintenance"),
    "Set up": {"demo": "demo"}
    | dict.fromkeys(("init", "trust", "doctor"), "setup")
    | dict.fromkeys(("serve", "open"), "serve"),
}
MODULES = {name: module for name, (module, _) in EVERYDAY.items()}
MODULES |= {name: module for group in GROUPS.values() for name, module in group.items()}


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
        return list(MODULES)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in MODULES:
            if ctx.resilient_parsing:
                return None
            hint = suggestion(cmd_name, MODULES)
            raise BadInput("bad_usage", f"There is no command {cmd_name!r}; {hint}")
        session.command = cmd_name
        module = import_module(f"kanban.cli.{MODULES[cmd_name]}")
        command = _build(getattr(module, cmd_name.replace("-", "_")), cmd_name)
        gc.freeze()
        gc.enable()
        return _add_shared_options(command)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Every day"):
            formatter.write_dl([(name, text) for name, (_, text) in EVERYDAY.items()])
        with formatter.section("More (each has --help)"):
            formatter.write_dl([(title, ", ".join(names)) for title, names in GROUPS.items()])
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
            raise BadInput("bad_usage", "No command was given. See: kanban --help")
        print(context.get_help())


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for a terminal that is not UTF-8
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
        code = group.main(prog_name="kanban", standalone_mode=False)
        sys.stdout.flush()
    except KanbanError as error:
        code = session.fail(error)
    except typer.Abort:
        code = 130
    except typer.TyperException as error:
        session.json = "--json" in sys.argv  # parsing may have stopped short of it
        said = getattr(error, "format_message", error.__str__)().rstrip(".")
        hint = " ".join(filter(None, ["kanban", session.command, "--help"]))
        code = session.fail(BadInput("bad_usage", f"{said}. See: {hint}"))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 1
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        code = session.fail(KanbanError("system_error", f"{error.strerror or error}{place}."))
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(code or session.exit_code)  # all is closed, and tearing down would take 3 ms
