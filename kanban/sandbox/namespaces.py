"""The sandbox on Linux: bubblewrap mounts the worktree where the user's checkout is.

The user's dependencies and caches are overlaid, so they can be used and changed at their usual
paths while the real ones stay as they are. Later mounts cover earlier ones, so the order matters.
"""

import os
import re
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from zlib import crc32

from kanban.sandbox import caches, host, variables
from kanban.sandbox.base import Hidden, Sandbox
from kanban.sandbox.place import TERMINALS, Launch, Place
from kanban.system import mounts

# With its capabilities, root could unmount what hides the user's files.
ISOLATED = (
    *("--unshare-all", "--unshare-user", "--cap-drop", "ALL"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
)
TEMPORARY = (Path("/tmp"), Path("/var/tmp"))
RUNTIME = Path("/run")  # where the sockets of Docker, the session bus and most agents are
CHECKOUT = "checkout"  # a mount point in the scratch folder: see `unaltered`

Arguments = list[str | Path]


class Namespaces(Sandbox):
    kind = "namespaces"

    def __init__(self, place: Place, bwrap: str) -> None:
        # Commands have terminals of their own here, which the user's would cover.
        super().__init__(place._replace(writable=[p for p in place.writable if p != TERMINALS]))
        self._bwrap = bwrap
        self._top = place.project if place.hides_project else place.worktree  # where it is mounted

    def prepare(self) -> None:
        """Dependencies are overlaid, so nothing is copied."""
        for cache in self.place.cached:  # an overlay needs a folder, which the user may lack
            os.makedirs(cache, exist_ok=True)

    def seen_as(self, path: Path) -> Path:
        return self._top / path.relative_to(self.place.worktree)

    def unaltered(self, program: str) -> str:
        """A program installed in the project runs from a read-only mount of the checkout."""
        real, place = Path(program).resolve(), self.place
        if program and place.scratch and place.hides_project and real.is_relative_to(place.project):
            return str(place.scratch / CHECKOUT / real.relative_to(place.project))
        return program

    def writable_caches(self, env: Mapping[str, str], program: str) -> list[Path]:
        """Except any that holds the agent or kanban, which run unconfined and must not change."""
        trusted = [Path(each).resolve() for each in (program, sys.prefix, sys.base_prefix)]
        return [
            folder
            for folder in self._caches(env)
            if self.place.scratch and not any(path.is_relative_to(folder) for path in trusted)
        ]

    def create_missing_caches(self, env: Mapping[str, str], has_network: bool) -> dict[str, Path]:
        """They are in the scratch folder, as even a mount point would change the user's home."""
        if not self.place.scratch:
            return {}
        # Offline, an empty cache of packages is no use, and the tool's settings may name another.
        names = caches.missing(env) if has_network else caches.missing(env) & {"XDG_CACHE_HOME"}
        folders = {name: self.place.scratch / "new-caches" / name for name in sorted(names)}
        for folder in folders.values():
            folder.mkdir(parents=True, exist_ok=True)
        return folders

    def added_to_caches(self, env: Mapping[str, str]) -> dict[str, Path]:
        home, overlaid = caches.home_of(env), self._caches(env)
        added = {folder: self._layer(folder, folder) / "upper" for folder in overlaid}
        for folder in sorted(caches.usual(env)):  # new caches are in the home's layer
            if home in folder.parents and added.keys().isdisjoint([folder, *folder.parents]):
                added[folder] = self._layer(home, home) / "upper" / folder.relative_to(home)
        return {
            str(folder): layer
            for folder, layer in added.items()
            if layer.resolve() == layer and any(layer.glob("*"))
        }

    def offline_variables(self) -> dict[str, str]:
        """`uv run` builds the project again, as its files are new. All it needs is in its cache."""
        return {"UV_OFFLINE": "1", "CARGO_NET_OFFLINE": "true"}

    def agent(self, launch: Launch, program: str, hidden: Hidden) -> Launch:
        arguments: Arguments = ["--unshare-user", "--dev-bind", "/", "/"]
        hiding = self._hide(hidden)
        if self.place.worktree == self.place.project and not self.place.scratch:  # a run in place
            return self._wrap(launch, [*arguments, *hiding]) if hiding else launch
        for folder in self.writable_caches(launch.env, program):
            arguments += self._overlay(folder, folder)
        for folder in launch.own_code:
            folder.mkdir(parents=True, exist_ok=True)
            arguments += ["--bind", folder, folder]
        if any(self.unaltered(each) != each for each in (program, self._bwrap)):
            assert self.place.scratch
            arguments += ["--ro-bind", self.place.project, self.place.scratch / CHECKOUT]
            argv = [self.unaltered(word) if word == program else word for word in launch.argv]
            launch = launch._replace(argv=argv)
        if self._top != self.place.worktree:  # so that the agent can submit a run of its own
            arguments += self._mount_git_folders(self.place.worktree)
            covering = {mounts.COVERED: str(self._top), mounts.COVER: str(self.place.worktree)}
            launch = launch._replace(env={**launch.env, **covering})
        arguments += [*self._project(), *self._requested_paths("--bind"), *hiding]
        return self._wrap(launch, arguments)

    @contextmanager
    def command(self, launch: Launch, has_network: bool) -> Iterator[Launch]:
        arguments: Arguments = [*ISOLATED, *(["--share-net"] if has_network else [])]
        arguments += self._private_folders(launch.env)
        if launch.has_effects and host.can_overlay(home := caches.home_of(launch.env)):
            arguments += ["--remount-ro", home]
        if "codex-resources" in self._bwrap:  # that build leaves SIGPIPE ignored
            launch = launch._replace(argv=["/usr/bin/env", "--default-signal=PIPE", *launch.argv])
        for folder in self._caches(launch.env):
            arguments += self._overlay(folder, folder)
        offline = {} if has_network else self.offline_variables()
        hidden = self.hidden(launch.env, has_network)
        env = variables.changed(launch.env, hidden.variables)
        launch = launch._replace(env={**env, **offline, "TMPDIR": "/tmp"})
        arguments += [*self._project(), *self._hide(hidden)]
        arguments += self._requested_paths("--ro-bind")
        for folder in launch.writable:
            arguments += ["--bind", folder, folder]
        yield self._wrap(launch, arguments)

    def exit_code(self, code: int) -> int:
        """Bubblewrap reports a signal as a shell does."""
        return 128 - code if code - 128 in (signal.SIGKILL, signal.SIGTERM) else code

    def _wrap(self, launch: Launch, arguments: Arguments) -> Launch:
        cwd = self.seen_as(launch.cwd)
        argv = [self._bwrap, *map(str, arguments), "--chdir", str(cwd), "--", *launch.argv]
        return Launch(argv, launch.cwd, launch.env)

    def _hide(self, hidden: Hidden) -> Arguments:
        is_covered = self._top != self.place.worktree
        arguments: Arguments = []
        for path, copy in hidden.copies.items():
            if not (is_covered and path.is_relative_to(self._top)):
                arguments += ["--bind", copy, path]
            for name, repository in self.place.borrowed().items() if is_covered else ():
                if path.is_relative_to(repository):
                    inside = path.relative_to(repository)
                    arguments += ["--bind", copy, self._top / name / ".git/borrowed" / inside]
        for folder in hidden.read_only:
            arguments += ["--ro-bind-try", folder, folder]
            for path in (each for each in self.place.writable if each.is_relative_to(folder)):
                arguments += ["--bind-try", path, path]
        for path in hidden.paths:  # each then reads as empty
            arguments += ["--tmpfs", path] if path.is_dir() else ["--dev-bind", os.devnull, path]
        return arguments

    def _private_folders(self, env: Mapping[str, str]) -> Arguments:
        """Writes to the home and to /tmp are thrown away, and no socket of the user's is left.

        A socket can be reached through a read-only mount, but not through an overlay.
        """
        home = caches.home_of(env)
        temporary = [folder for folder in TEMPORARY if folder.is_dir()]
        overlaid = [folder for folder in (*temporary, home) if host.can_overlay(folder)]
        emptied = [each for each in (*temporary, RUNTIME) if each not in overlaid and each.is_dir()]
        arguments: Arguments = []
        for folder in emptied:
            arguments += ["--tmpfs", folder]
        for path in [home, *self.place.readable, *host.needed_paths(env)]:
            if any(path.parent.is_relative_to(folder) for folder in emptied):
                arguments += ["--ro-bind-try", path, path]
        for folder in overlaid:
            is_kept = folder == home and self.place.is_installing
            thrown_away: Arguments = ["--overlay-src", folder, "--tmp-overlay", folder]
            arguments += self._overlay(folder, folder) if is_kept else thrown_away
        hidden = [*overlaid, *emptied, self._top, Path("/dev")]
        for socket in host.sockets():
            is_hidden = any(socket.is_relative_to(folder) for folder in hidden)
            if not is_hidden or (socket.is_relative_to(home) and home not in overlaid):
                arguments += ["--ro-bind", os.devnull, socket]
        return arguments

    def _caches(self, env: Mapping[str, str]) -> list[Path]:
        place = self.place
        return [
            folder
            for folder in caches.existing(env)
            if not folder.is_relative_to(place.project)
            and not place.worktree.is_relative_to(folder)
            and host.can_overlay(folder)
        ]

    def _project(self) -> Arguments:
        place, top = self.place, self._top
        arguments: Arguments = ["--bind", place.worktree, top]
        if not place.repository:  # in place, a hook that is written there would run as the user
            return [*arguments, "--ro-bind-try", top / ".git", top / ".git"]
        if top != place.worktree:
            arguments += self._mount_git_folders(top)
        for name, source in place.dependencies.items():
            if source.is_dir() and place.can_hold(name):
                arguments += self._overlay(source.resolve(), top / name)
        return arguments

    def _mount_git_folders(self, top: Path) -> Arguments:
        """The user's git folders, which the worktree covers. See `GitFolder`."""
        arguments: Arguments = []
        for name, repository in self.place.borrowed().items():
            arguments += ["--ro-bind", repository, top / name / ".git/borrowed"]
        return arguments

    def _requested_paths(self, bind: str) -> Arguments:
        """The place's readable and writable paths, which the other mounts may have covered."""
        arguments: Arguments = []
        for path in self.place.readable:
            arguments += [bind, path, path] if path.is_relative_to(self._top) else []
        for path in self.place.writable:
            arguments += ["--dev-bind-try", path, path]
        return arguments

    def _overlay(self, source: Path, target: Path) -> Arguments:
        """An overlay whose changes last as long as the worktree."""
        if not self.place.scratch:
            return ["--overlay-src", source, "--tmp-overlay", target]
        layer = self._layer(source, target)
        for name in ("upper", "work"):
            (layer / name).mkdir(parents=True, exist_ok=True)
        arguments: Arguments = ["--overlay-src", source]
        if added := self.place.cached.get(str(target)):
            arguments += ["--overlay-src", added]
        return [*arguments, "--overlay", layer / "upper", layer / "work", target]

    def _layer(self, source: Path, target: Path) -> Path:
        assert self.place.scratch
        digest = crc32(os.fsencode(f"{source}\0{target}\0{self.place.cached.get(str(target))}"))
        return self.place.scratch / f"{re.sub(r'[^A-Za-z_]', '', target.name)}-{digest:x}"
