"""Running the user's commands for an attempt: the set-up and the checks."""

import os
from collections.abc import Mapping
from pathlib import Path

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
        launch = Launch(["/bin/sh", "-c", command], Path(self._spec.cwd), self._env)
        with self._sandbox.command(launch, has_network) as confined:
            exit = self._watcher.run(
                confined,
                self._sandbox.exit_code,
                (Path(os.devnull), log, log),
                self._spec.check_timeout,
            )
        return None if exit.ok else FailedCommand(command, exit, log_name)
