"""The sandbox where there are no namespaces: Landlock on Linux, and Seatbelt on macOS.

Commands run in the worktree's own path. The checkout cannot be read, so that a check which would
import the user's code fails. There is no loopback without the network: rules go by port, so one
that let a test reach its own server would let it reach the user's.
"""

import json
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from kanban.sandbox import copies, private_caches, variables
from kanban.sandbox.base import Hidden
from kanban.sandbox.place import TERMINALS, Launch
from kanban.sandbox.plain import Plain
from kanban.sandbox.redaction import Redacted
from kanban.system import files


def confined(
    argv: Sequence[str],
    hidden: Sequence[Path] = (),
    readable: Sequence[Path] = (),
    writable: Sequence[Path] = (),
    network: bool = False,
) -> list[str]:
    limits = {"hidden": hidden, "readable": readable, "writable": writable, "network": network}
    program = str(Path(__file__).with_name("confine.py"))
    # With -E and -P, nothing of the worktree's is imported before the rules are in force.
    return [sys.executable, "-E", "-P", program, json.dumps(limits, default=os.fspath), *argv]


class Rules(Plain):
    kind = "rules"

    def writable_caches(self, env: Mapping[str, str], program: str) -> list[Path]:
        return [self.place.scratch / "caches"] if self.place.scratch else []

    def prepare(self) -> None:
        """The private caches start as a copy of those that `install` filled."""
        super().prepare()
        if not (self.place.scratch and (source := self.place.cached.get("all"))):
            return
        caches, record = self.place.scratch / "caches", self.place.scratch / "caches-from"
        if files.head(record, 2**16) != source:
            caches.parent.mkdir(exist_ok=True)
            files.write(record, "")
            files.discard(caches)
            copies.clone(Path(source), caches)
            files.write(record, source)

    def added_to_caches(self, env: Mapping[str, str]) -> dict[str, Path]:
        assert self.place.scratch
        return {"all": self.place.scratch / "caches"}

    def agent_environment(self, env: Mapping[str, str]) -> dict[str, str]:
        result = self._pointed_at_worktree(env)
        if scratch := self.place.scratch:
            private = private_caches.provide(scratch / "caches", env, self.place.worktree)
            del private["XDG_CACHE_HOME"]  # some agents keep code there, which runs unconfined
            result |= private
        return result

    @contextmanager
    def command(self, launch: Launch, has_network: bool) -> Iterator[Launch]:
        place = self.place
        # Not under $TMPDIR: the path of a socket has room for only about 100 bytes.
        with tempfile.TemporaryDirectory(
            prefix="kb", dir="/tmp", ignore_cleanup_errors=True
        ) as tmp:
            caches = (place.scratch or Path(tmp)) / "caches"
            hidden = self.hidden(launch.env, has_network)
            env = {
                **self._pointed_at_worktree(variables.changed(launch.env, hidden.variables)),
                **private_caches.provide(caches, launch.env, place.worktree),
                **({} if has_network else self.offline_variables()),
                "TMPDIR": tmp,
            }
            if place.is_installing:  # elsewhere, Poetry finds an environment by the project's path
                env["POETRY_VIRTUALENVS_IN_PROJECT"] = "true"
            git_folders = filter(None, [place.repository, *place.submodules.values()])
            checkout = [place.project.resolve()] if place.hides_project else []
            terminals = [TERMINALS, *Path("/dev").glob("tty[0-9]*")] if TERMINALS.exists() else []
            argv = confined(
                launch.argv,
                hidden=[*checkout, *hidden.paths, *terminals],
                readable=[*place.readable, *place.dependencies.values(), *git_folders],
                writable=[place.worktree, Path(tmp), caches, *place.writable, *launch.writable],
                network=has_network,
            )
            yield Launch(argv, launch.cwd, env)

    def offline_variables(self) -> dict[str, str]:
        """`uv run` would build the project again at its new path, which needs the network."""
        return {"UV_NO_SYNC": "1"} if self.place.dependencies else {}

    def _with_copies(self, hidden: Hidden, redacted: Sequence[Redacted]) -> Hidden:
        """With no mounts, the files are hidden, and variables lead tools to the copies."""
        pointers = {each.variable: str(self._write(each)) for each in redacted if each.variable}
        borrowers = {folder / "config": name for name, folder in self.place.borrowed().items()}
        paths = []
        for each in redacted:
            if name := borrowers.get(each.path):  # this file includes the user's: see `GitFolder`
                files.write(self.place.worktree / name / ".git/borrowed/config", each.text, 0o600)
            elif each.path.is_relative_to(self.place.repository or self.place.project):
                continue  # git fails if it cannot read there
            paths.append(each.path)
        return Hidden(hidden.variables | pointers, [*hidden.paths, *paths])
