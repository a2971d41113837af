"""The run's sandbox, for the git hooks of a pull request, whose code no one has reviewed yet."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from kanban.core.errors import Refused
from kanban.core.model.run import Run
from kanban.core.text import duration
from kanban.runners import attempt_spec, sandboxing
from kanban.sandbox import choice
from kanban.sandbox.base import Sandbox
from kanban.sandbox.place import Launch, Place
from kanban.sandbox.plain import Plain
from kanban.store import environments, run_files
from kanban.store.layout import RunDir
from kanban.workspace import dependencies, local_files
from kanban.workspace.git import Git, without_redirects


class HookSandbox:
    """As for `setup`, with the network open. Its processes carry the mark of `folder`."""

    def __init__(self, directory: RunDir, run: Run, folder: Path) -> None:
        self._directory, self._run, self._folder = directory, run, folder

    def __call__(self, checkout: Path) -> Callable[..., "subprocess.CompletedProcess[bytes]"]:
        sandbox = self._prepare(checkout)
        return lambda *argv, data="": self._call(sandbox, argv, data)

    def _prepare(self, checkout: Path) -> Sandbox:
        directory, run = self._directory, self._run
        assert run.source
        root = Path(run.source.root)
        installed = dependencies.installed(
            Git(root, config={"core.excludesFile": directory.excludes})
        )
        local_files.copy(root, checkout, [p for p in run.source.copied if p not in installed])
        place = Place(
            worktree=checkout,
            project=root,
            repository=run_files.repository(directory, run).git_dir,
            scratch=checkout.with_name(f"{checkout.name}.sandbox"),
            dependencies={name: root / name for name in installed},
            readable=[directory.path],
            writable=sandboxing.exposed(run.settings.expose),
            passed=sandboxing.passed(run.settings.expose),
            secrets=sandboxing.own_secrets(directory.path.parent),
        )
        sandbox = (
            choice.sandbox_for(place, directory.path) if run.settings.sandbox else Plain(place)
        )
        sandbox.prepare()
        return sandbox

    def _call(
        self, sandbox: Sandbox, argv: Sequence[str], data: str
    ) -> "subprocess.CompletedProcess[bytes]":
        from kanban.runners import process_tree  # slow to import

        hidden = ("KANBAN_TOKEN", *environments.withheld(self._directory))
        env = {name: v for name, v in without_redirects(os.environ).items() if name not in hidden}
        env |= {"KANBAN_RUN_ID": self._run.run_id, attempt_spec.MARK: str(self._folder)}
        launch = Launch(argv, sandbox.place.worktree, env)
        seconds = self._run.settings.verify_timeout
        # Not pipes, which a process that a hook leaves behind would keep open.
        with (
            tempfile.TemporaryFile("a+b", dir=self._folder) as stdout,
            tempfile.TemporaryFile("a+b", dir=self._folder) as stderr,
            sandbox.command(launch, has_network=True) as confined,
        ):
            try:
                ended = subprocess.run(
                    confined.argv,
                    cwd=confined.cwd,
                    env=confined.env,
                    input=data.encode(),
                    stdout=stdout,
                    stderr=stderr,
                    timeout=seconds,
                    start_new_session=True,
                )
            except subprocess.TimeoutExpired:
                raise Refused("hook_refused.slow", limit=duration(seconds)) from None
            finally:
                process_tree.kill_marked(str(self._folder))
            stdout.seek(0)
            stderr.seek(0)
            return subprocess.CompletedProcess(argv, ended.returncode, stdout.read(), stderr.read())
