"""Where everything is in a run's directory."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kanban.core.model.task import Task

_NAMES = {"plan": "planner", "work": "worker", "child": "unit"}  # other kinds go by their own


class _Entry:
    """An attribute that gives the path of a file or folder in a run's directory."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, directory: "RunDir", owner: type) -> Path:
        return directory.path / self._name


class RunDir:
    journal = _Entry("journal.jsonl")
    state = _Entry("run_state.json")
    task_text = _Entry("task.md")
    plan = _Entry("plan.json")
    frozen_workflow = _Entry("workflow.json")
    environment = _Entry(".environment.json")
    inputs = _Entry("shared/inputs")
    attachments = _Entry("shared/attachments")  # a folder for each message that came with files

    supervisor_lock = _Entry("supervisor.lock")
    supervisor_log = _Entry("supervisor.log")
    wake_pipe = _Entry(".wake")
    listeners = _Entry(".listeners")
    notices = _Entry("notices")

    private_repository = _Entry("repo.git")
    excludes = _Entry("excludes")
    merging = _Entry("merging")  # git merges here. It holds only the project's `.gitattributes`
    worktrees = _Entry("worktrees")

    def __init__(self, path: Path) -> None:
        self.path = path
        self.id = path.name

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def beside(self, run_id: str) -> "RunDir":
        return RunDir(self.path.parent / run_id)

    def child(self, task: "Task") -> "RunDir":
        """The run that is the task's latest attempt."""
        return self.beside(task.attempts[-1].child or "")

    def contains(self, path: Path) -> bool:
        """False for a link that leads out of the run, which must never be shown as its file."""
        return path.resolve().is_relative_to(self.path.resolve())

    def slot(self, number: int) -> Path:
        return self.worktrees / f"slot-{number + 1}"

    def claim(self, serial: int) -> Path:
        """A pull worker's worktree."""
        return self.worktrees / f"claim-{serial}"

    def preparation(self, slot: int) -> Path:
        """The directory of the keeper that prepares a slot's worktree ahead of time."""
        return self.slot(slot).with_suffix(".preparation")

    def role(self, name: str) -> Path:
        return self / "roles" / name

    def outputs(self, task: "Task") -> Path:
        return self / "shared" / "outputs" / task.id

    def late_edits(self, task: "Task", number: int) -> Path:
        return self / "late_edits" / f"{task.id}.{number:02}.patch"

    def latest_attempt(self, task: "Task") -> Path:
        """The directory of the latest attempt."""
        name = _NAMES.get(task.kind, task.kind)
        return self / name if task.shares_directory else self / f"{name}s" / task.id

    def earlier_attempt(self, task: "Task", number: int) -> Path:
        """Where an attempt's directory moves when the next one starts."""
        folder = self / f"{_NAMES.get(task.kind, task.kind)}_attempts"
        return (folder if task.shares_directory else folder / task.id) / f"attempt-{number:02}"

    def attempt(self, task: "Task", number: int | None = None) -> Path:
        """Where an attempt's files are now; by default, those of the task's last."""
        earlier_attempt = self.earlier_attempt(task, number or task.attempts[-1].number)
        return earlier_attempt if earlier_attempt.exists() else self.latest_attempt(task)

    def has_directory(self, task: "Task", number: int) -> bool:
        """False between committing an attempt and moving the previous one's directory away."""
        moved = number == 1 or self.earlier_attempt(task, number - 1).exists()
        return moved and self.attempt(task, number).exists()
