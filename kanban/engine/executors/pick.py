"""An attempt with no agent, whose edits are a candidate's. They land as any worker's do."""

from kanban.agents.protocol import Digest
from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.core.parsing.replies import Report
from kanban.core.workflow import candidates
from kanban.engine.executors import places
from kanban.engine.executors.protocol import Executor
from kanban.runners.attempt_spec import Exit, Observation
from kanban.runners.forkserver import Launcher
from kanban.store import attempt_files, run_files
from kanban.store.layout import RunDir
from kanban.system import files
from kanban.workspace.git import Edits


class Pick(Executor):
    def drive(self, directory: RunDir, run: Run, task: Task, launcher: Launcher | None) -> bool:
        assert task.picks and run.tip
        folder, candidate = places.make_directory(directory, task), run.tasks[task.picks]
        tree, git = candidates.work(candidate).tree, run_files.repository(directory, run).git
        account = files.head(directory.attempt(candidate) / run_files.ACCOUNT, 2**20)
        files.write_json(folder / attempt_files.ANSWER, Report("done", account))
        edits = Edits.of(tree, git.changes(run.tip, tree))
        seen = Observation(exit=Exit(0), digest=Digest(turn_completed=True), edits=edits)
        files.write_json(folder / attempt_files.OBSERVATION, seen)
        return True


EXECUTOR = Pick()
