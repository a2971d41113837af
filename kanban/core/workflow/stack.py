"""A run that proves other runs' work together, for `land`. It has checks, and no agents."""

from kanban.core.errors import Refused
from kanban.core.proof import rulings
from kanban.core.workflow.builtin import BuiltinFlow
from kanban.core.workflow.protocol import DONE, FAILED, Step, Visit


class StackFlow(BuiltinFlow):
    def first_stage(self) -> str:
        return "check"

    def outcome(self) -> Step:
        """A new breach fails it: only the run that is at fault has a judge who can rule on that."""
        failed = [task for task in self.run.current_tasks() if task.outcome == "failed"]
        if failed or rulings.unaccepted(self.run):
            return Step("failed", FAILED, failed)
        return Step("done", DONE, [])

    def before(self, step: Step) -> Visit | None:
        return None

    def require_plan(self) -> None:
        raise Refused("no_work.stack")

    def stage_to_revise(self, asked: str | None) -> str:
        raise Refused("no_work.stack")
