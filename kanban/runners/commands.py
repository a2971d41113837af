"""Running the user's commands for an attempt: the set-up and the checks."""

import os
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path

from kanban import suites
from kanban.core.model.attempt import Obstacle
from kanban.core.model.proof import Cases
from kanban.runners import obstacles, shell
from kanban.runners.attempt_spec import AttemptSpec, FailedCommand
from kanban.runners.watchdog import Watcher
from kanban.sandbox.base import Sandbox
from kanban.sandbox.place import Launch
from kanban.store.attempt_files import CHECK_LOG
from kanban.suites.protocol import Session
from kanban.system import files

OUTPUT_TO_READ = 20_000
SESSION = ".session"  # in the attempt's directory, while a check runs


class Commands:
    def __init__(
        self, spec: AttemptSpec, watcher: Watcher, sandbox: Sandbox, env: Mapping[str, str]
    ) -> None:
        self._spec, self._watcher, self._sandbox, self._env = spec, watcher, sandbox, env

    def run(self, command: str, log_name: str, has_network: bool) -> FailedCommand | None:
        return self._run(command, log_name, has_network, self._env)

    def run_check(self, command: str) -> tuple[FailedCommand | None, Cases]:
        """Also returns each test's result, where the command ran a framework that reports them."""
        folder, worktree = self._watcher.directory.resolve() / SESSION, self._sandbox.place.worktree
        files.discard(folder)  # an earlier keeper may have left it
        folder.mkdir()
        cwd = Path(self._spec.cwd).relative_to(worktree)
        session = Session(folder, worktree, self._sandbox.seen_as(worktree), command, cwd)
        try:
            env = suites.prepare(session, self._env)
            failed = self._run(command, CHECK_LOG, self._spec.network, env, writable=[folder])
            return failed, suites.read(session)
        finally:
            files.discard(folder)

    def _run(
        self,
        command: str,
        log_name: str,
        has_network: bool,
        env: Mapping[str, str],
        writable: Sequence[Path] = (),
    ) -> FailedCommand | None:
        log = self._watcher.directory / log_name
        heading = f"$ {command}\n"
        with open(log, "a", encoding="utf-8") as file:
            file.write(heading)
        # Not for agents: with it, tools refuse to update lock files and snapshots.
        env = {**env, "CI": "true"}
        is_run_stage = self._spec.may_change_files and log_name == CHECK_LOG
        argv = shell.argv(command, env.get("PATH"))
        launch = Launch(
            argv, Path(self._spec.cwd), env, has_effects=is_run_stage, writable=writable
        )
        with self._sandbox.command(launch, has_network) as confined:
            exit = self._watcher.run(
                confined,
                self._sandbox.exit_code,
                (Path(os.devnull), log, log),
                self._spec.check_timeout,
            )
        if exit.ok:
            return None
        output = files.tail(log, OUTPUT_TO_READ).rpartition(heading)[2]
        obstacle = obstacles.find(obstacles.Failure(output, self._sandbox, has_network, env))
        # A program that ignores SIGPIPE reports an error instead.
        was_cut_short = exit.code == 128 + signal.SIGPIPE or ": Broken pipe\n" in output
        if was_cut_short and "|" in command.replace("||", ""):
            obstacle = Obstacle("pipe")
        return FailedCommand(command, exit, log_name, obstacle)
