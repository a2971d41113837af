"""Where everything is in a run's directory."""

from pathlib import Path

from kanban.core.model.run import Task

_NAMES = {"plan": "planner", "work": "worker", "child": "unit"}  # other kinds go by their own


class RunDir:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.id = path.name

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def beside(self, run_id: str) -> "RunDir":
        return RunDir(self.path.parent / run_id)

    @property
    def frozen_workflow(self) -> Path:
        return self / "workflow.json"

    @property
    def environment(self) -> Path:
        return self / ".environment.json"

    @property
    def state(self) -> Path:
        return self / "run_state.json"

    @property
    def journal(self) -> Path:
        return self / "journal.jsonl"

    @property
    def task_text(self) -> Path:
        return self / "task.md"

    @property
    def plan(self) -> Path:
        return self / "plan.json"

    @property
    def supervisor_lock(self) -> Path:
        return self / "supervisor.lock"

    @property
    def supervisor_log(self) -> Path:
        return self / "supervisor.log"

    @property
    def wake_pipe(self) -> Path:
        return self / ".wake"

    @property
    def listeners(self) -> Path:
        return self / ".listeners"

    @property
    def notices(self) -> Path:
        return self / "notices"

    @property
    def private_repository(self) -> Path:
        return self / "repo.git"

    @property
    def excludes(self) -> Path:
        return self / "excludes"

    @property
    def merging(self) -> Path:
        """Where git runs when it needs no files: it holds only the project's `.gitattributes`."""
        return self / "merging"

    @property
    def worktrees(self) -> Path:
        return self / "worktrees"

    def contains(self, path: Path) -> bool:
        """False for a link that leads out of the run, which must never be shown as its file."""
        return path.resolve().is_relative_to(self.path.resolve())

    def slot(self, number: int) -> Path:
        return self.worktrees / f"slot-{number + 1}"

    @property
    def inputs(self) -> Path:
        return self / "shared" / "inputs"

    def role(self, name: str) -> Path:
        return self / "roles" / name

    def outputs(self, task: Task) -> Path:
        return self / "shared" / "outputs" / task.id

    def late_edits(self, task: Task, number: int) -> Path:
        return self / "late_edits" / f"{task.id}.{number:02}.patch"

    def latest_attempt(self, task: Task) -> Path:
        """The directory of the latest attempt."""
        name = _NAMES.get(task.kind, task.kind)
        return self / name if task.shares_directory else self / f"{name}s" / task.id

    def earlier_attempt(self, task: Task, number: int) -> Path:
        """Where an attempt's directory moves when the next one starts."""
        folder = self / f"{_NAMES.get(task.kind, task.kind)}_attempts"
        return (folder if task.shares_directory else folder / task.id) / f"attempt-{number:02}"

    def attempt(self, task: Task, number: int | None = None) -> Path:
        """Where an attempt's files are now; by default, those of the task's last."""
        earlier_attempt = self.earlier_attempt(task, number or task.attempts[-1].number)
        return earlier_attempt if earlier_attempt.exists() else self.latest_attempt(task)

    def has_directory(self, task: Task, number: int) -> bool:
        """False between committing an attempt and moving the previous one's directory away."""
        moved = number == 1 or self.earlier_attempt(task, number - 1).exists()
        return moved and self.attempt(task, number).exists()
