"""Running the user's commands for an attempt: the set-up and the checks."""

import os
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from shlex import quote

from msgspec.structs import replace

from kanban import suites
from kanban.core.model.attempt import Obstacle
from kanban.core.model.proof import Case, Cases
from kanban.runners import obstacles, shell
from kanban.runners.attempt_spec import AttemptSpec, FailedCommand
from kanban.runners.watcher import Watcher
from kanban.sandbox.base import Sandbox
from kanban.sandbox.place import Launch
from kanban.store.attempt_files import CHECK_LOG
from kanban.suites import reports
from kanban.suites.protocol import Session
from kanban.system import files

OUTPUT_TO_READ = 20_000
SESSION = ".session"  # in the attempt's directory, while a check runs


class Commands:
    def __init__(
        self, spec: AttemptSpec, watcher: Watcher, sandbox: Sandbox, env: Mapping[str, str]
    ) -> None:
        self._spec, self._watcher, self._sandbox, self._env = spec, watcher, sandbox, env
        self._heading = ""  # the line in the log before the last command's output

    def run(self, command: str, log_name: str, has_network: bool) -> FailedCommand | None:
        return self._run(command, command, log_name, has_network, self._env)

    def run_check(self, command: str) -> tuple[FailedCommand | None, Cases]:
        """Also returns each test's result, where the command ran a framework that reports them.

        A failing test may be excused later. So in `pytest && mypy`, mypy is run all the same.
        """
        steps = shell.chain(command, self._env.get("PATH"))
        failed, cases, last = self._run_steps(steps)
        latest = cases
        while failed and failed.exit.cause == "exited" and _has_red(latest) and steps[last + 1 :]:
            steps[last] = "true "
            later, latest, last = self._run_steps(steps)
            if not later:
                return failed, cases | latest
            failed, cases = replace(later, command=command), cases | latest
            if not (_has_red(latest) or self._spec.is_trial):  # so that no baseline excuses it
                cases[steps[last].strip()] = Case("failed", message=self._output(CHECK_LOG)[-2000:])
        return failed, cases

    def _run_steps(self, steps: list[str]) -> tuple[FailedCommand | None, Cases, int]:
        """Also returns the index of the last step that started."""
        folder, worktree = self._watcher.directory.resolve() / SESSION, self._sandbox.place.worktree
        files.discard(folder)  # an earlier keeper may have left it
        folder.mkdir()
        command, cwd = "&&".join(steps), Path(self._spec.cwd).relative_to(worktree)
        script = f"&& echo >> {quote(str(folder / 'steps'))} &&".join(steps)
        session = Session(folder, worktree, self._sandbox.seen_as(worktree), command, cwd)
        try:
            env = suites.prepare(session, self._env)
            failed = self._run(command, script, CHECK_LOG, self._spec.network, env, [folder])
            cases = suites.read(session._replace(errors=self._output(CHECK_LOG) if failed else ""))
            passed = sum(1 for _ in reports.lines(folder / "steps"))
            return failed, cases, min(passed, len(steps) - 1)
        finally:
            files.discard(folder)

    def _output(self, log_name: str) -> str:
        """The end of what the last command printed."""
        log = files.tail(self._watcher.directory / log_name, OUTPUT_TO_READ)
        return log.rpartition(self._heading)[2]

    def _run(
        self,
        command: str,
        script: str,
        log_name: str,
        has_network: bool,
        env: Mapping[str, str],
        writable: Sequence[Path] = (),
    ) -> FailedCommand | None:
        """The log and the result name `command`, and the shell is given `script`."""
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
            exit = self._watcher.run(
                confined,
                self._sandbox.exit_code,
                (Path(os.devnull), log, log),
                self._spec.check_timeout,
            )
        if exit.ok:
            return None
        output = self._output(log_name)
        obstacle = obstacles.find(command, output, self._sandbox, has_network, env)
        # A program that ignores SIGPIPE reports an error instead.
        was_cut_short = exit.code == 128 + signal.SIGPIPE or ": Broken pipe\n" in output
        if was_cut_short and "|" in command.replace("||", ""):
            obstacle = Obstacle("pipe")
        return FailedCommand(command, exit, log_name, obstacle)


def _has_red(cases: Cases) -> bool:
    return any(case.is_red for case in cases.values())
