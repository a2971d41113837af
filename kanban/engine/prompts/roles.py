"""The user's own instructions for a role or a stage."""

from kanban.config import role_folders
from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.core.model.workflow import Workflow
from kanban.engine.prompts.templates import fill, section
from kanban.store import run_files
from kanban.store.layout import RunDir


def instructions(directory: RunDir, run: Run, task: Task) -> str:
    folder = directory.role(task.role or "")
    texts = [role_folders.instructions(folder)]
    if workflow := _with_prompts(directory, run):
        texts += [role.prompt for role in workflow.roles if role.id == task.role]
    if task.kind == "judge":
        texts.append(stage_prompt(directory, run, task))
    if not (folder.is_dir() or any(texts)):
        return ""
    title = "\nBefore work that one of these skills covers, read it:"
    skills = section(title, role_folders.skills(folder))
    return fill(
        "role", name=task.role, instructions="\n\n".join(filter(None, texts)), skills=skills
    )


def _with_prompts(directory: RunDir, run: Run) -> Workflow | None:
    """The run's state has its workflow without the prompts."""
    return run.workflow and run_files.frozen_workflow(directory).workflow


def stage_prompt(directory: RunDir, run: Run, task: Task) -> str:
    workflow = _with_prompts(directory, run)
    stage = workflow and workflow.stage(task.stage)
    return stage.prompt if stage else ""
