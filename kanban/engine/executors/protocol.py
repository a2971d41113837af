"""What `advance` needs of whoever carries out a task."""

from typing import Protocol

from kanban.core.model.attempt import Attempt
from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.runners.forkserver import Launcher
from kanban.store.layout import RunDir


class Executor(Protocol):
    """Each method may be repeated after a crash. All but `poll` run under the run's lock."""

    has_sandbox: bool = True  # whether a read-only task is kept from editing

    def drive(self, directory: RunDir, run: Run, task: Task, launcher: Launcher | None) -> bool:
        """Start the attempt or look at it. True once it is over, with its observation on disk.

        With no `launcher`, no program may be started.
        """
        return False

    def poll(self, directory: RunDir, run: Run, task: Task) -> bool:
        """For what takes too long to do under a lock. Returns whether the run has changed."""
        return False

    def stop(self, directory: RunDir, run: Run, task: Task) -> None:
        """Ask it to end. `drive` then sees to the rest."""
        return

    def clean_up(self, directory: RunDir, run: Run, task: Task, attempt: Attempt) -> None:
        """Called for each of the run's attempts before its worktrees are removed."""
        return
