"""Where the scheduler of a runs directory is reached. What it is sent never touches the disk."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kanban.system import files, locks, mounts, posix

Environments = dict[str, dict[str, str]]  # by run


class SchedulerPipe:
    def __init__(self, runs_dir: Path) -> None:
        self.folder = runs_dir / ".scheduler"  # locked by a sender, and by an exiting scheduler
        self.path = self.folder / "pipe"
        self.pid = self.folder / "pid"

    def is_running(self) -> bool:
        return posix.wake(self.path, b"")

    def call(self, environments: Environments) -> None:
        """Wake the scheduler and send it these runs' environments. Starts one if there is none."""
        import json  # unlike orjson, it carries variables that are not UTF-8

        if not self.folder.is_dir():
            files.make_ignored_folder(self.folder)
        # In hex, so that a wake-up byte which another process writes into it can be dropped.
        message = f"\n{json.dumps(environments).encode().hex()}\n".encode()
        with locks.locked(self.folder, locks.BRIEF):
            if posix.send(self.path, message, locks.BRIEF):
                return
            if mounts.is_checkout_covered():  # other runs would take the worktree for the checkout
                return
            descriptor = posix.make_pipe(self.path)
            try:
                os.fchmod(descriptor, 0o200)  # no sandboxed agent can listen in
                argv = posix.python_module(
                    "kanban.engine.scheduler", str(self.folder.parent), str(descriptor)
                )
                pid = posix.start_detached(argv, self.folder / "log", [descriptor])
                self.pid.write_text(str(pid))
            finally:
                os.close(descriptor)
            posix.send(self.path, message, locks.BRIEF)


def read_messages(lines: list[bytes]) -> Iterator[Environments]:
    import json

    for line in lines:
        with suppress(ValueError):  # its sender was killed
            yield json.loads(bytes.fromhex(line.decode()))
