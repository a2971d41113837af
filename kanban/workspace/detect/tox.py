"""What tox would install and run.

Its commands are proposed rather than tox itself, which builds its environments over the network.
"""

import re
import shlex
from typing import Any, NamedTuple

from kanban.workspace.detect.project import (
    Project,
    Words,
    at,
    items,
    split_commands,
    strings,
    table,
)

POSARGS = re.compile(r"\{posargs(?::([^{}]*))?\}")
PYTHON = re.compile(r"\{env_?python\}")
LINTS = re.compile("lint|typ|mypy|flake|ruff|check")
CONDITION = re.compile(r"\s*[\w{},!.-]+:\s")  # as in `py311: pytest`


class Environment(NamedTuple):
    commands: list[Words]
    requirements: list[str]
    extras: list[str]
    groups: list[str]


def environments(project: Project) -> list[Environment]:
    """The default one, and those for linters that CI names or that tox runs unasked."""
    if ini := project.ini("tox.ini"):
        base = ini.get("testenv", {})
        named = {name.removeprefix("testenv:"): section for name, section in ini.items()}
        listed = re.split(r"[\s,]+", " ".join(_env_list(ini.get("tox"))))
    else:
        toml = project.toml("tox.toml") or table(project.toml("pyproject.toml"), "tool", "tox")
        base, named, listed = table(toml, "env_run_base"), table(toml, "env"), _env_list(toml)
    in_ci = [
        name for words in project.ci if "tox" in words for word in words for name in word.split(",")
    ]
    wanted = filter(LINTS.search, in_ci + listed)
    return [_environment(each) for each in (base, *(table(named, name) for name in wanted))]


def _env_list(core: Any) -> list[str]:
    return strings(core, "env_list") or strings(core, "envlist")


def _environment(section: dict[str, Any]) -> Environment:
    lines = strings(section, "commands")
    if not isinstance(at(section, "commands"), str):  # TOML has a list of words for each command
        lines = [shlex.join(_words(command)) for command in items(section, "commands")]
    lines = [PYTHON.sub("python", POSARGS.sub(r"\1", line)) for line in _unconditional(lines)]
    return Environment(
        commands=[tuple(filter(None, words)) for words in split_commands(lines) if any(words)],
        requirements=_unconditional(strings(section, "deps")),
        extras=_unconditional(strings(section, "extras")),
        groups=_unconditional(strings(section, "dependency_groups")),
    )


def _words(command: Any) -> list[str]:
    """A table among the words stands for the user's arguments, and may have a default."""
    return [
        word
        for part in items(command)
        for word in ([part] if isinstance(part, str) else strings(part, "default"))
    ]


def _unconditional(lines: list[str]) -> list[str]:
    return [line.strip() for line in lines if not CONDITION.match(line)]
