"""Getting an attempt the result of `install`, by running it if no one has yet.

Later runs prove their work with that result, so an agent's code must not shape it. It is therefore
made in a worktree of its own, from the code that the user submitted and the attempt's manifests.
If that fails, as for a new package, it is made from the attempt's commit, for that commit alone.
"""

import os
import shutil
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from kanban.core.messages import say
from kanban.locales import english
from kanban.runners import sandboxing
from kanban.runners.attempt_spec import AttemptSpec, FailedCommand
from kanban.runners.commands import Commands
from kanban.runners.watcher import Watcher
from kanban.sandbox import caches
from kanban.store.attempt_files import SETUP_LOG
from kanban.system import files
from kanban.workspace import dependencies, generated, local_files
from kanban.workspace.installs import Installed, Installs
from kanban.workspace.worktree import Worktree

POLL_SECONDS = 0.05
INTERPRETERS = ("python", "python3", "node", "ruby", "php")  # packages are built for one version


class Installer:
    def __init__(
        self, spec: AttemptSpec, tree: Worktree, watcher: Watcher, env: Mapping[str, str]
    ) -> None:
        assert spec.install and spec.run_dir
        self._spec, self._install, self._tree = spec, spec.install, tree
        self._watcher, self._env = watcher, env
        self._installs = Installs(spec.run_dir.parent)
        self._workspace = Path(spec.cwd).relative_to(tree.path)
        self._log_file = watcher.directory / SETUP_LOG
        self.failed: FailedCommand | None = None

    def provide(self) -> Installed | None:
        """None if the user's own dependencies are enough, or if the command has `failed`."""
        if self._users_will_serve():
            return None
        shared, own_commit = self._key(), self._tree.checkout.commit
        keys = {self._install.submitted: shared}
        keys.setdefault(own_commit, f"{shared}-{own_commit[:16]}")
        for key in keys.values():
            if found := self._installs.use(key):
                return found
        if not self._install.may_run:
            return None
        for commit, key in keys.items():
            if found := self._wait_or_make(key, commit):
                self.failed = None
                self._installs.trim()
                return found
            if self.failed and self.failed.exit.cause != "exited":
                break
        return None

    def _users_will_serve(self) -> bool:
        tree = self._tree
        if generated.has_build_step(self._install.command):  # only running it shows what it makes
            return False
        are_complete = dependencies.are_complete(tree.dependencies, Path(self._spec.cwd))
        return are_complete and tree.manifests.are_same_in(Path(tree.checkout.original))

    def _key(self) -> str:
        env = self._env
        programs = (shutil.which(name, path=env.get("PATH")) for name in INTERPRETERS)
        digest = self._tree.manifests.digest(
            self._install.command,
            (str(sandboxing.project_of(self._spec, self._tree)), str(self._workspace)),
            sandboxing.for_attempt(self._spec, self._tree, self._watcher.directory).kind,
            sorted(map(str, caches.usual(env))),
            [(os.path.realpath(each), os.path.getmtime(each)) for each in programs if each],
        )
        return digest[:24]

    def _wait_or_make(self, key: str, commit: str) -> Installed | None:
        has_waited = False
        while self._installs.try_to_make(key, partial(self._make, commit)):
            if found := self._installs.use(key):
                if has_waited:
                    self._log(found.output)
                return found
            if told := self._watcher.told_to_end():
                self.failed = FailedCommand(self._install.command, told, SETUP_LOG)
                break
            if not has_waited:
                self._log(english(say("install.waiting")))
                has_waited = True
            time.sleep(POLL_SECONDS)
        return None

    def _make(self, commit: str, folder: Path) -> Installed | None:
        checkout = replace(
            self._tree.checkout, path=str(folder / "top"), commit=commit, carried=None, fresh=True
        )
        tree = Worktree(checkout)
        tree.reset()
        self._tree.manifests.replace_those_of(tree.git)
        (cwd := tree.path / self._workspace).mkdir(parents=True, exist_ok=True)
        tree.copy_in()
        spec = replace(self._spec, cwd=str(cwd))
        sandbox = sandboxing.for_install(spec, tree, self._watcher.directory)
        sandbox.prepare()
        env = {**self._env, "PWD": str(sandbox.seen_as(cwd))}
        commands = Commands(spec, self._watcher, sandbox, env)
        self.failed = commands.run(self._install.command, SETUP_LOG, has_network=True)
        if self.failed:
            return None
        kept, others = dependencies.made_by_install(tree.git)
        others += tree.submodules.untracked() if checkout.has_submodules else []
        others = [name.rstrip("/") for name in others if not tree.is_copied(name)]
        cached = tuple(filter(generated.can_be_cached, others))
        builds = any(generated.may_be_built(tree.path, name) for name in others)
        _keep_only(tree.path, (*kept, *cached))
        added = {}
        for number, (cache, layer) in enumerate(sandbox.added_to_caches(env).items()):
            added[cache] = str(layer.rename(folder / f"cache-{number}"))
        files.discard(tree.scratch)
        output = files.tail(self._log_file, 4000).rstrip()
        return Installed(str(tree.path), kept, added, output, files=cached, builds=builds)

    def _log(self, text: str) -> None:
        with open(self._log_file, "a", encoding="utf-8") as file:
            file.write(f"{text}\n")


def set_up(
    spec: AttemptSpec, tree: Worktree, commands: Commands, kind: str
) -> FailedCommand | None:
    """Give the worktree the rest of what `install` makes, and run `setup`, unless that is done.

    `kind` is that of the sandbox.
    """
    steps = [step for step in (_rest_of_install(spec, tree), spec.setup) if step]
    installed = tree.installed
    if not (steps or (installed and installed.files)):
        return None
    if not (stamp := tree.setup_stamp(" ".join([kind, *steps]))):
        return None
    if installed:
        local_files.copy(Path(installed.top), tree.path, installed.files)
    results = (commands.run(step, SETUP_LOG, has_network=True) for step in steps)
    failed = next(filter(None, results), None)
    tree.after_setup(None if failed else stamp)
    return failed


def _rest_of_install(spec: AttemptSpec, tree: Worktree) -> str | None:
    """The command that makes whatever `install` builds from the code."""
    if not (spec.install and spec.install.may_run):
        return None
    command, manifests = spec.install.command, (tree.path / name for name in tree.manifests.names)
    if scripts := generated.scripts_command(command, Path(spec.cwd), manifests):
        return scripts
    return command if tree.installed and tree.installed.builds else None


def _keep_only(top: Path, names: tuple[str, ...]) -> None:
    """Remove the code, so that nothing can import it in place of an attempt's own."""
    rest = top.rename(top.with_suffix(".rest"))
    for name in names:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (rest / name).rename(top / name)
    files.discard(rest)
