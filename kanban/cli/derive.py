"""From an operation's request record to typer's options, and from an operation to a command."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_origin

import msgspec
from typer import Argument, Option

from kanban.cli import options
from kanban.cli.acknowledge import acknowledge
from kanban.cli.output import session
from kanban.operations import arguments
from kanban.operations.table import Operation
from kanban.store.layout import RunDir
from kanban.system import files


def command(operation: Operation) -> Callable[..., None]:
    """The command of an operation that has no function of its own in this package."""
    function = operation.load()

    def with_watch(request: Any, watch: options.Watch = False) -> None:
        result = function(session.caller(), request)
        if isinstance(result, RunDir):
            acknowledge(result, operation.said, watch)
        else:
            session.reply(files.to_json(result).decode(), **msgspec.to_builtins(result))

    def without_watch(request: Any) -> None:
        with_watch(request)

    chosen: Callable[..., None] = with_watch if operation.section == "Decide" else without_watch
    chosen.__doc__ = function.__doc__
    chosen.__annotations__["request"] = function.__annotations__["request"]
    return takes_request(chosen)


def takes_request(function: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of the function's `request` as parameters, beside its others.

    Where the function has a parameter with a field's name, that parameter is used, and the
    function must fill in the field. This is how `--plan FILE` stands for a plan.
    """
    own = dict(inspect.signature(function).parameters)
    record = own.pop("request").annotation
    fields = [field for field in arguments.fields(record, "cli") if field.name not in own]

    def run(**values: Any) -> None:
        given = {field.name: values.pop(field.name) for field in fields}
        for field in fields:
            if field.flag_turns_it_off:
                given[field.name] = not given[field.name]
        function(arguments.build(record, given, session.caller()), **values)

    parameters = [
        *(_parameter(field) for field in fields if not field.is_setting),
        *(parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in own.values()),
        *(_parameter(field) for field in fields if field.is_setting),
    ]
    run.__doc__ = function.__doc__
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _parameter(field: arguments.Field) -> inspect.Parameter:
    arg, kind, default = field.arg, arguments.plain_type(field.type), field.default
    is_required, is_list = default is msgspec.NODEFAULT, get_origin(kind) is list
    flag = field.name.replace("_", "-")
    if arg.positional:
        metavar = arg.metavar if is_required else f"[{arg.metavar}]"
        complete = options.run_ids if arg.metavar == "RUN" else None
        info = Argument(
            metavar=f"{metavar}..." if is_list else metavar, help=arg.help, autocompletion=complete
        )
    elif kind is bool:
        flags = arg.cli or (f"--{flag}" if default is False else f"--{flag}/--no-{flag}")
        info = Option(flags, help=arg.help)
    else:
        text = f"{arg.help} Repeatable." if is_list else arg.help
        info = Option(*(arg.cli or f"--{flag}").split(), metavar=arg.metavar, help=text)
    if is_required:
        default = inspect.Parameter.empty
    elif is_list:
        default = None
    elif field.flag_turns_it_off:
        default = False
    annotation = Annotated[kind, info]  # type: ignore[valid-type]
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )
