"""Running the user's commands for an attempt: the set-up and the checks."""

import os
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from kanban import suites
from kanban.core.model.attempt import Obstacle
from kanban.core.model.proof import Cases
from kanban.runners import obstacles, shell
from kanban.runners.attempt_spec import AttemptSpec, Exit, FailedCommand
from kanban.runners.watcher import Watcher
from kanban.sandbox.base import Sandbox
from kanban.sandbox.place import Launch
from kanban.store.attempt_files import CHECK_LOG
from kanban.suites import jvm, python
from kanban.suites.protocol import Session
from kanban.system import files

OUTPUT_TO_READ = 20_000
OUTPUT_FOR_RESULTS = 2**24
SESSION = ".session"  # in the attempt's directory, while a check runs


class Commands:
    def __init__(
        self, spec: AttemptSpec, watcher: Watcher, sandbox: Sandbox, env: Mapping[str, str]
    ) -> None:
        self._spec, self._watcher, self._sandbox, self._env = spec, watcher, sandbox, env
        self._heading = ""  # the line in the log before the last command's output

    def run(self, command: str, log_name: str, has_network: bool) -> FailedCommand | None:
        exit = self._run(command, command, log_name, has_network, self._env)
        return None if exit.ok else self._failure(command, exit, log_name, has_network)

    def run_check(self, command: str) -> tuple[FailedCommand | None, Cases]:
        """Also returns each test's result, where the command ran a framework that reports them.

        A failed test may be excused later, so it must not keep mypy from running in
        `pytest && mypy`. The hooks therefore make a runner exit with 0 if only its tests failed.
        Maven has no hook, and needs a second run for that.
        """
        exit, cases = self._run_with_hooks(command, is_second_run=False)
        if exit.cause == "exited" and _has_red(cases) and jvm.was_stopped(self._output(CHECK_LOG)):
            second = self._run_with_hooks(command, is_second_run=True)
            exit, cases = second if _has_red(second[1]) else (exit, cases)
        if not exit.ok:
            return self._failure(command, exit, CHECK_LOG, self._spec.network), cases
        if _has_red(cases):
            failed = self._failure(command, replace(exit, code=1), CHECK_LOG, self._spec.network)
            return replace(failed, only_in_tests=True), cases
        return None, cases

    def _run_with_hooks(self, command: str, is_second_run: bool) -> tuple[Exit, Cases]:
        folder, worktree = self._watcher.directory.resolve() / SESSION, self._sandbox.place.worktree
        files.discard(folder)  # an earlier keeper may have left it
        folder.mkdir()
        top, cwd = self._sandbox.seen_as(worktree), Path(self._spec.cwd).relative_to(worktree)
        session = Session(folder, worktree, top, command, cwd, is_second_run)
        try:
            env = suites.prepare(session, self._env)
            script = python.keeping_hooks(command, env)
            exit = self._run(command, script, CHECK_LOG, self._spec.network, env, [folder])
            output = self._output(CHECK_LOG, OUTPUT_FOR_RESULTS)
            return exit, suites.read(session._replace(has_failed=not exit.ok, output=output))
        finally:
            files.discard(folder)

    def _run(
        self,
        command: str,
        script: str,
        log_name: str,
        has_network: bool,
        env: Mapping[str, str],
        writable: Sequence[Path] = (),
    ) -> Exit:
        """The log names `command`, and the shell is given `script`."""
        log = self._watcher.directory / log_name
        self._heading = f"$ {command}\n"
        with open(log, "a", encoding="utf-8") as file:
            file.write(self._heading)
        # Not for agents: with it, tools refuse to update lock files and snapshots.
        env = {**env, "CI": "true"}
        is_run_stage = self._spec.may_change_files and log_name == CHECK_LOG
        argv = shell.argv(script, env.get("PATH"))
        launch = Launch(
            argv, Path(self._spec.cwd), env, has_effects=is_run_stage, writable=writable
        )
        with self._sandbox.command(launch, has_network) as confined:
            return self._watcher.run(
                confined,
                self._sandbox.exit_code,
                (Path(os.devnull), log, log),
                self._spec.check_timeout,
            )

    def _failure(self, command: str, exit: Exit, log_name: str, has_network: bool) -> FailedCommand:
        output = self._output(log_name)
        obstacle = obstacles.find(command, output, self._sandbox, has_network, self._env)
        # A program that ignores SIGPIPE reports an error instead.
        was_cut_short = exit.code == 128 + signal.SIGPIPE or ": Broken pipe\n" in output
        if was_cut_short and "|" in command.replace("||", ""):
            obstacle = Obstacle("pipe")
        return FailedCommand(command, exit, log_name, obstacle)

    def _output(self, log_name: str, most: int = OUTPUT_TO_READ) -> str:
        """The end of what the last command printed."""
        return files.tail(self._watcher.directory / log_name, most).rpartition(self._heading)[2]


def _has_red(cases: Cases) -> bool:
    return any(case.is_red for case in cases.values())
