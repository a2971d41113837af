"""Telling from a failed command's output that the sandbox was in its way.

Tests print such errors for reasons of their own too. So where this machine can confirm a rule, it
has to: something does listen on that port, or the user could write to that path.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from kanban.core.model.attempt import Obstacle, ObstacleKind
from kanban.sandbox.base import Hidden, Sandbox
from kanban.sandbox.place import TERMINALS
from kanban.system import files

_DENIED = "(Permission denied|Operation not permitted|EACCES|EPERM)"
_PORT = re.compile(r"(?i)(?:localhost|127\.0\.0\.1|0\.0\.0\.0|::1|\bport)\W{1,4}(\d{2,5})\b")
_PATH = re.compile(r"""(?<=['"‘])/[^'"’\n]+(?=['"’])|(?:(?<=unix://)|(?<![\w./:]))/[\w.@+/-]*\w""")


_HOST = re.compile(r"(?:://|User for )(?:[^\s/@]*@)?(\w[\w.-]*\w)")
_REFUSED_LOGIN = (
    r"(?i)\b40[13]\b.*(unauthorized|forbidden)|(HTTP( error)?|status code|error):? 40[13]\b"
    r"|could not read (Username|Password)|authentication (failed|required)|User for \S+:"
    r"|no password supplied"
)
_REFUSED_BY_NPM = r"\b(E40[13]|ENEEDAUTH|ERR_PNPM_FETCH_40[13]|YN0041)\b|Not Found - GET \S+/@"

# These may mention any host.
_NO_LOGINS = (
    *("history", "shrc", "profile", ".claude.json", "settings.json", ".codex/config.toml"),
    *("opencode.json", "opencode.jsonc"),
)


class Failure(NamedTuple):
    command: str
    output: str
    sandbox: Sandbox
    has_network: bool
    env: Mapping[str, str]
    hidden: Hidden

    @property
    def variables(self) -> list[str]:
        return sorted(name for name in self.hidden.variables if name in self.env)

    @property
    def files(self) -> list[Path]:
        return [*self.hidden.paths, *self.hidden.copies]


# Given the line that matched a rule, it yields what was out of reach, if anything was.
Confirm = Callable[[Failure, str], Iterator[str]]


def _the_sandbox(failure: Failure, line: str) -> Iterator[str]:
    yield ""


def _the_network(failure: Failure, line: str) -> Iterator[str]:
    if not failure.has_network:
        yield ""


def _any_socket(failure: Failure, line: str) -> Iterator[str]:
    if failure.sandbox.kind == "rules":
        yield from _the_network(failure, line)


def _terminals(failure: Failure, line: str) -> Iterator[str]:
    if failure.sandbox.kind == "rules" and TERMINALS.exists() and _is_outside(failure, TERMINALS):
        yield str(TERMINALS)


def _users_port(failure: Failure, line: str) -> Iterator[str]:
    if failure.has_network or not (named := _PORT.findall(failure.output)):
        return
    with suppress(psutil.Error):
        servers = (each for each in psutil.net_connections("tcp") if each.status == "LISTEN")
        ports = {str(each.laddr.port) for each in servers if each.laddr}
        yield from (port for port in named if port in ports)


def _named_socket(failure: Failure, line: str) -> Iterator[str]:
    yield from _closed_sockets(failure, _PATH.findall(line))


def _docker_socket(failure: Failure, line: str) -> Iterator[str]:
    host = failure.env.get("DOCKER_HOST") or "/var/run/docker.sock"
    yield from _closed_sockets(failure, [host.removeprefix("unix://")])


def _agent_socket(failure: Failure, line: str) -> Iterator[str]:
    yield from _closed_sockets(failure, [failure.env.get("SSH_AUTH_SOCK", "")])


def _users_folder(failure: Failure, line: str) -> Iterator[str]:
    """Never one that holds the project or the home: opening that would undo the sandbox."""
    place = failure.sandbox.place
    for path in map(Path, _PATH.findall(line)):
        folder = next(each for each in (path, *path.parents) if os.path.isdir(each))
        is_too_wide = any(each.is_relative_to(folder) for each in (place.project, Path.home()))
        if _is_outside(failure, path) and os.access(folder, os.W_OK):
            yield "" if is_too_wide else str(folder)


def _named_secret(failure: Failure, line: str) -> Iterator[str]:
    named = [Path(path) for path in _PATH.findall(line)]
    for secret in failure.hidden.paths:
        if any(path.is_relative_to(secret) for path in named):
            yield str(secret)


def _secret_in(folder: str) -> Confirm:
    """For a tool that says only that it could not log in, which it cannot without the network."""

    def confirm(failure: Failure, line: str) -> Iterator[str]:
        hidden = failure.files if failure.has_network else []
        return (str(path) for path in hidden if folder in path.parts)

    return confirm


def _named_variables(failure: Failure, line: str) -> Iterator[str]:
    """A traceback's `setenv("NAME", ...)` does not count. Pydantic gives a name in lower case."""

    def is_named(name: str) -> bool:
        word = re.escape(name)
        in_message = rf"""(?m)(?<![(\[{{]["'])\b{word}\b(?! ?=)|^(E +)?{word.lower()}$"""
        in_command = rf"\$\{{?{word}\b"
        return bool(re.search(in_message, failure.output) or re.search(in_command, failure.command))

    if names := list(filter(is_named, failure.variables)):
        yield ", ".join(names)


def _variables_of(*prefixes: str) -> Confirm:
    def confirm(failure: Failure, line: str) -> Iterator[str]:
        names = [name for name in failure.variables if name.startswith(prefixes)]
        if names and failure.has_network:
            yield ", ".join(names)

    return confirm


def _variables_for_npm(failure: Failure, line: str) -> Iterator[str]:
    names = [name for name in failure.variables if failure.hidden.variables[name] == ""]
    if names and failure.has_network:
        yield ", ".join(names)


def _variables_for_host(failure: Failure, line: str) -> Iterator[str]:
    """URLs that have lost their password. PostgreSQL's client never names its variable."""
    for name in failure.variables if failure.has_network else []:
        hosts = _HOST.findall(failure.hidden.variables[name] or "")
        is_for_postgres = name == "PGPASSWORD" and "no password supplied" in line
        if is_for_postgres or any(host in failure.output for host in hosts):
            yield name


def _file_for_host(failure: Failure, line: str) -> Iterator[str]:
    hosts = set(_HOST.findall(failure.output)) if failure.has_network else set()
    for path in filter(Path.is_file, failure.files):
        words = re.findall(r"[\w.-]+", files.head(path, 2**16))
        if hosts.intersection(words) and not str(path).endswith(_NO_LOGINS):
            yield str(path)


def _dependency_folder(failure: Failure, line: str) -> Iterator[str]:
    if failure.sandbox.kind == "namespaces":
        yield from (name for name in failure.sandbox.place.dependencies if Path(name).name in line)


def _closed_sockets(failure: Failure, paths: list[str]) -> Iterator[str]:
    return (path for path in paths if Path(path).is_socket() and _is_outside(failure, Path(path)))


def _is_outside(failure: Failure, path: Path) -> bool:
    place = failure.sandbox.place
    own = (place.worktree, place.project, *place.readable, *place.writable)
    return not any(path.resolve().is_relative_to(each) for each in own)


# The first that matches and is confirmed counts.
_RULES: list[tuple[ObstacleKind, str, Confirm]] = [
    ("start", r"\Abwrap: ", _the_sandbox),
    ("mount", "Device or resource busy|EBUSY", _dependency_folder),
    ("socket", "(?i)connect|dial unix", _named_socket),
    (
        "socket",
        "Docker daemon|valid Docker environment|fetching server API version",
        _docker_socket,
    ),
    ("socket", r"authentication agent|connecting to agent|denied \(publickey", _agent_socket),
    ("secret", r"denied \(publickey", _secret_in(".ssh")),
    ("variable", "Unable to locate credentials", _variables_of("AWS_")),
    ("variable", "gh auth login", _variables_of("GH_", "GITHUB_")),
    ("secret", r"Unable to locate credentials|config profile .* not be found", _secret_in(".aws")),
    ("secret", "(?i)default ?credentials|gcloud auth login", _secret_in("gcloud")),
    ("secret", "gh auth login|Username for 'https://github", _secret_in("gh")),
    ("variable", _REFUSED_BY_NPM, _variables_for_npm),
    ("secret", _REFUSED_BY_NPM, _secret_in(".npmrc")),
    ("secret", _REFUSED_BY_NPM, _secret_in(".yarnrc.yml")),
    ("variable", _REFUSED_LOGIN, _variables_for_host),
    ("secret", _REFUSED_LOGIN, _file_for_host),
    ("secret", f"No such file|ENOENT|{_DENIED}", _named_secret),
    ("port", "(?i)connection refused|ECONNREFUSED|(failed to|can't|couldn't) connect", _users_port),
    ("network", "(?i)could not resolve host|failure in name resolution|no such host", _the_network),
    ("network", "Name or service not known|nodename nor servname|UnknownHostExc", _the_network),
    ("network", "(?i)network is unreachable|ENETUNREACH|EAI_AGAIN|dial tcp: lookup", _the_network),
    ("loopback", rf"(?i)\b(socket|bind|listen|connect)\b(.*\n){{0,3}}.*{_DENIED}", _any_socket),
    ("loopback", r"properties of null \(reading 'port'\)", _any_socket),  # as supertest reports it
    ("write", "out of pty devices", _terminals),
    ("write", rf"(openpty|forkpty|pseudo-?terminal|/dev/pts)(.*\n){{0,3}}.*{_DENIED}", _terminals),
    ("write", f"(?i)Read-only file system|EROFS|{_DENIED}", _users_folder),
    ("variable", r"\A", _named_variables),
]


def find(
    command: str, output: str, sandbox: Sandbox, has_network: bool, env: Mapping[str, str]
) -> Obstacle | None:
    if sandbox.kind == "none":
        return None
    failure = Failure(command, output, sandbox, has_network, env, sandbox.hidden(env, has_network))
    for kind, pattern, confirm in _RULES:
        for match in re.finditer(pattern, failure.output):
            start = failure.output.rfind("\n", 0, match.start()) + 1
            line = failure.output[start:].partition("\n")[0]
            with suppress(OSError, ValueError):  # what looks like a path may not be one
                for subject in confirm(failure, line):
                    return Obstacle(kind, subject)
    return None
