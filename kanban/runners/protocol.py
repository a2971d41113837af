"""What the engine needs of a runner, which decides where an attempt's processes run."""

from importlib import import_module
from typing import TYPE_CHECKING, Protocol

from kanban.core.model.run import Run
from kanban.core.model.settings import RunnerName, Settings
from kanban.core.model.task import Task
from kanban.core.model.team import Team
from kanban.store.layout import RunDir

if TYPE_CHECKING:
    from kanban.runners.attempt_spec import Remote

# Each module has a `RUNNER`. It is imported only for a run that uses it.
RUNNERS: dict[RunnerName, str] = {
    "headless": "kanban.runners.headless",
    "tmux": "kanban.runners.tmux",
    "ray": "kanban.runners.ray.runner",
}


class Runner(Protocol):
    server: str = "kanban.runners.forkserver"  # the module that is sent each attempt to start
    is_local: bool = True  # whether attempts have this machine's files, programs and environment

    def check(self, team: Team, settings: Settings) -> list[str]:
        """Refuse what cannot work, before a run exists. Returns warnings."""
        return []

    def check_snapshot(self, directory: RunDir, run: Run) -> None:
        """Refuse code that it cannot work on."""
        return

    def diagnose(self, team: Team, settings: Settings) -> list[tuple[bool, str]]:
        """For `doctor`: whether each thing is in order, with what to say of it."""
        return []

    def describe_remote(self, directory: RunDir, run: Run, task: Task) -> "Remote | None":
        """What has to travel with an attempt that runs elsewhere."""
        return None

    def after_launch(self, directory: RunDir, run: Run, task: Task) -> None:
        return

    def attach_command(self, directory: RunDir, run: Run) -> str | None:
        """What a person types to watch the run."""
        return None

    def close(self, directory: RunDir) -> None:
        """The run was stopped, archived or removed."""
        return


def runner_named(name: RunnerName) -> Runner:
    runner: Runner = import_module(RUNNERS[name]).RUNNER
    return runner
