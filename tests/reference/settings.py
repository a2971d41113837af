"""docs/reference/settings.md, from `Settings` and the records of a config file's tables."""

import ast
import inspect
import json
from itertools import pairwise
from typing import Literal, get_args, get_origin

import msgspec

from kanban.config import tables, trusted
from kanban.config.notifications import Notify
from kanban.core.model.settings import ABOUT, HINTS, Settings
from kanban.core.model.team import Lane, Role
from kanban.core.text import duration
from kanban.operations.arguments import plain_type
from tests.reference.markdown import code, prose, table

INTRODUCTION = """\
# Settings

A run takes each setting from the first of these that has it, and keeps it from then on:

1. a flag of [`submit`](commands.md#submit);
2. an environment variable, where one is named below;
3. the project's `.kanban/config.toml`;
4. your own `~/.kanban/config.toml`.

```toml
# .kanban/config.toml
install = "npm ci"
verify = ["npm test", "npm run lint"]
timeout = "45m"
```

A flag is the key with dashes, so `max_parallel` is `--max-parallel`. Repeat the flag to give a list.
A switch such as `--network` is turned off with `--no-network`. Times are written `90` (seconds),
`45s`, `20m`, `1h30m` or `7d`. Config files are UTF-8.

The column "In a project" says whether a project's config may set it. Where it says "needs trust",
`submit` refuses until you have reviewed the value with [`kanban trust`](commands.md#trust)."""

# Each group starts at the named field of `Settings`.
GROUPS = {
    "verify": "Checks and results",
    "agent": "Agents",
    "max_tokens": "Budgets and order",
    "max_parallel": "Limits",
    "worker_sandbox": "Sandbox",
    "runner": "Runners",
    "escalate_overlap": "When the fix loop asks you",
}

VARIABLES = {
    "KANBAN_HOME": "The folder for your config, trust and runs. Default: `~/.kanban`.",
    "KANBAN_RUNS_DIR": "Where runs are kept, unless `--runs-dir` is given. Your own config can also "
    "set it, as `runs_dir`. It must be on a local file system with locks and named pipes. "
    "Default: `~/.kanban/runs`.",
    "KANBAN_DEFAULT_WORKSPACE": "The project, unless `--workspace` is given. Default: the current folder.",
    "KANBAN_AUTO_POLL_MS": "How often a supervisor checks its run although nothing has woken it, "
    "in milliseconds. Default: 3000.",
}


def blocks():
    yield INTRODUCTION
    groups = {}
    for name in ABOUT:
        if name in GROUPS:
            rows = groups[GROUPS[name]] = []
        rows.append(setting(name))
    for title, rows in groups.items():
        yield f"## {title}"
        yield table(["Key", "Default", "Meaning", "In a project"], rows)

    yield "## Changing a run's settings"
    yield f"[`resume`](commands.md#resume) and `retry` can change {changed_by('resume')}."
    yield f"[`retry`](commands.md#retry) can also change {changed_by('retry')}."

    yield "## Lanes"
    yield "A `[lanes.NAME]` table is an agent with its account and model. Only your own config may have one."
    yield keys(Lane, tables.LaneTable, without=tables._DERIVED)

    guarded = trusted.sensitive({"roles": {"NAME": dict.fromkeys(Role.__struct_fields__, "x")}})
    yield "## Roles"
    yield (
        "A `[roles.NAME]` table sets up a role. In a project's config, these keys need trust: "
        f"{code(*(key.rpartition('.')[2] for key in guarded))}."
    )
    yield keys(Role)

    yield "## Notifications"
    yield "The `[notify]` table says where to send notifications. Only your own config may have it."
    yield keys(Notify)

    yield "## Other variables"
    yield table(["Variable", "Meaning"], [[code(name), text] for name, text in VARIABLES.items()])


def setting(name):
    about, default = ABOUT[name], getattr(Settings(), name)
    notes = [prose(about.help), choices(HINTS[name])]
    if about.cli:
        notes.append(f"Flags: {code(*about.cli.split('/'))}.")
    if about.config_only:
        notes.append("It has no flag.")
    if about.variable:
        notes.append(f"Variable: `{about.variable}`.")
    in_project = "never" if about.user_only else "needs trust" if about.risk else "yes"
    if about.harmless:
        in_project += f", except for {code(*about.harmless)}"
    shown = value(duration(default) if about.form == "duration" else default)
    return [code(name), shown, " ".join(filter(None, notes)), in_project]


def changed_by(command):
    return code(*(name for name, about in ABOUT.items() if about.changed_by == command))


def keys(*records, without=()):
    """The table of a record's fields. Its base classes come first."""
    meanings = {name: text for record in records for name, text in docstrings(record)}
    rows = [
        [code(f.name), value(f.default), f"{meanings[f.name]} {choices(f.type)}".strip()]
        for f in msgspec.structs.fields(records[-1])
        if f.name not in without
    ]
    return table(["Key", "Default", "Meaning"], rows)


def docstrings(record):
    """Each field's name, with the string that follows it in the source."""
    body = ast.parse(inspect.getsource(record)).body[0].body
    for field, following in pairwise(body):
        if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr):
            yield field.target.id, " ".join(following.value.value.split())


def choices(hint):
    kind = plain_type(hint)
    if get_origin(kind) is tuple:
        return "Takes a list."
    return f"One of {code(*get_args(kind))}." if get_origin(kind) is Literal else ""


def value(default):
    if default in (None, "", (), msgspec.NODEFAULT):
        return ""
    if isinstance(default, tuple):
        return code(*default)
    return code(default if isinstance(default, str) else json.dumps(default))
