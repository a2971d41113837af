"""Running the user's commands for an attempt: the set-up and the checks."""

import os
from collections.abc import Mapping
from pathlib import Path

from kanban.runners import shell
from kanban.runners.attempt_spec import AttemptSpec, FailedCommand
from kanban.runners.watchdog import Watcher
from kanban.sandbox.place import Launch
from kanban.sandbox.plain import Plain


class Commands:
    def __init__(
        self, spec: AttemptSpec, watcher: Watcher, sandbox: Plain, env: Mapping[str, str]
    ) -> None:
        self._spec, self._watcher, self._sandbox, self._env = spec, watcher, sandbox, env

    def run(self, command: str, log_name: str, has_network: bool) -> FailedCommand | None:
        log = self._watcher.directory / log_name
        with open(log, "a", encoding="utf-8") as file:
            file.write(f"$ {command}\n")
        # Not for agents: with it, tools refuse to update lock files and snapshots.
        env = {**self._env, "CI": "true"}
        launch = Launch(shell.argv(command, env.get("PATH")), Path(self._spec.cwd), env)
        with self._sandbox.command(launch, has_network) as confined:
            exit = self._watcher.run(
                confined,
                self._sandbox.exit_code,
                (Path(os.devnull), log, log),
                self._spec.check_timeout,
            )
        return None if exit.ok else FailedCommand(command, exit, log_name)
