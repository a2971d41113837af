"""How an operation's request record becomes the options, the body or the arguments of an interface.

A request is a record whose fields are annotated with `Arg`. `fields` lists them as one interface
offers them, and `build` makes the record from the values that the interface has parsed.
"""

from collections.abc import Mapping
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import msgspec
from msgspec import NODEFAULT, Meta

from kanban.core.model.settings import ABOUT, HINTS, Risk, Settings
from kanban.core.text import duration
from kanban.operations.caller import Caller
from kanban.operations.table import EVERYWHERE, NOT_MCP, Interface


class Arg(NamedTuple):
    help: str = ""
    metavar: str = "TEXT"
    positional: bool = False  # in the CLI
    cli: str = ""  # its flags, if they are not its name with dashes
    http: str = ""  # its key, if that is not its name in camelCase
    only: tuple[Interface, ...] = EVERYWHERE
    risk: Risk | None = None  # MCP takes it only with `--allow-RISK`
    mcp_requires: bool = False  # although it has a default


class SettingNames(NamedTuple):
    """Marks a request's `settings`, which stands for one argument for each of these settings."""

    names: tuple[str, ...]
    is_later: bool = False  # they change a run that exists, so MCP gets none that needs a person


class Request(msgspec.Struct):
    """Also the request of an operation that has no arguments."""


RUN = Arg("A run's id, or any unique part of it.", "RUN", positional=True, http="runId")
Workspace = Annotated[
    str | None, Arg("The project. Default: the current one.", "DIR", cli="--workspace --repo")
]
WorkflowName = Annotated[
    str | None, Arg("The workflow to follow. To see them: kanban workflow list", "NAME|FILE")
]
Params = Annotated[dict[str, str], Arg("The workflow's parameters.")]
PlanDocument = Annotated[
    dict[str, Any] | None,
    Arg('In place of the planner: {"tasks": [{"id", "prompt", "dependsOn"}]}'),
]
Images = Annotated[
    list[bytes], Arg("PNG, JPEG, GIF or WebP, in base64, for the agents to see.", only=("http",))
]


class OfRun(Request):
    run: Annotated[str, RUN]


class Field(NamedTuple):
    name: str
    type: Any
    default: Any  # NODEFAULT if it is required
    arg: Arg
    is_setting: bool = False

    @property
    def flag_turns_it_off(self) -> bool:
        """As `--undo` does `archived`. The help then says what the flag does."""
        return self.default is True and bool(self.arg.cli)

    @property
    def description(self) -> str:
        return f"If false: {self.arg.help}" if self.flag_turns_it_off else self.arg.help


def fields(record: type[Request], interface: Interface) -> list[Field]:
    found = []
    for each in msgspec.structs.fields(record):
        mark = get_args(each.type)[-1]
        if isinstance(mark, SettingNames):
            found += [_setting(name, interface, mark.is_later) for name in mark.names]
        elif mark.mcp_requires and interface == "mcp":
            found.append(Field(each.name, plain_type(each.type), NODEFAULT, mark))
        else:
            default = each.default if each.default_factory is NODEFAULT else each.default_factory()
            found.append(Field(each.name, each.type, default, mark))
    return [field for field in found if interface in field.arg.only]


def build(record: Any, values: Mapping[str, Any], caller: Caller) -> Any:
    """The request, from values by the names of `fields`. None counts as not given."""
    given: dict[str, Any] = {}
    for field in fields(record, caller.interface):
        value = values.get(field.name)
        if value is None or value == field.default:
            continue
        if field.arg.risk:
            caller.require(field.arg.risk, json_key(field, caller.interface))
        if field.is_setting:
            given.setdefault("settings", {})[field.name] = value
        else:
            given[field.name] = value
    return record(**given)


@cache
def json_shape(record: type[Request], interface: Interface, without: tuple[str, ...] = ()) -> Any:
    """The record that checks and describes the request's JSON, less the keys in `without`."""
    offered = [f for f in fields(record, interface) if json_key(f, interface) not in without]
    return msgspec.defstruct(
        record.__name__,
        [(f.name, Annotated[f.type, Meta(description=f.description)], f.default) for f in offered],
        rename={field.name: json_key(field, interface) for field in offered},
        kw_only=True,
        forbid_unknown_fields=True,
    )


def json_key(field: Field, interface: Interface) -> str:
    if interface == "http" and field.arg.http:
        return field.arg.http
    first, *rest = field.name.split("_")
    return first + "".join(word.title() for word in rest)


def plain_type(hint: Any) -> Any:
    """The type without its annotations and without `None`. Of a union, its first member."""
    while get_origin(hint) in (Annotated, Union, UnionType):
        hint = get_args(hint)[0]
    return hint


def _setting(name: str, interface: Interface, is_later: bool) -> Field:
    """Its type has no bounds: the config's loader checks a setting, wherever it comes from."""
    about, kind, default = ABOUT[name], plain_type(HINTS[name]), getattr(Settings(), name)
    notes = [about.help]
    if get_origin(kind) is Literal:
        notes.append(f"One of: {', '.join(get_args(kind))}.")
        kind = str
    elif get_origin(kind) is tuple:
        kind = list[str]
    elif about.form:
        kind = str if about.form == "moment" else str | kind
    if not is_later and default not in (None, ()) and kind is not bool:
        notes.append(f" [default: {duration(default) if about.form == 'duration' else default}]")
    only = EVERYWHERE
    if about.user_only:
        only = ("cli",)
    elif about.needs_person and is_later:
        only = NOT_MCP
    arg = Arg(" ".join(notes), about.metavar, cli=about.cli, only=only, risk=about.risk)
    return Field(name, kind | None, None, arg, is_setting=True)
