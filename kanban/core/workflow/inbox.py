"""Who has had the user's messages. Each attempt records how many of them it is up to."""

from kanban.core.model.run import Run, UserMessage
from kanban.core.model.task import Task


def news_for(run: Run, task: Task) -> list[UserMessage]:
    """The messages that the task's running attempt has not been given."""
    return [each for each in run.messages[task.attempts[-1].messages :] if each.is_for(task)]


def has_news_for(run: Run, task: Task) -> bool:
    """Whether its agent has to be interrupted. A pull worker or a child run is passed its news."""
    return task.attempts[-1].has_keeper and bool(news_for(run, task))


def receivers(run: Run, number: int) -> list[Task]:
    """The tasks whose agents have been given this message, counting from 0."""
    return [
        task
        for task in run.tasks.values()
        if run.messages[number].is_shown_to(task)
        if any(attempt.messages > number for attempt in task.attempts)
    ]


def unheard(run: Run) -> list[UserMessage]:
    """The messages that came too late for every worker and judge. They start a revision."""
    if not (run.workflow or run.work_has_started()):
        return []
    return [
        message
        for number, message in enumerate(run.messages)
        if number >= run.revised_for and all(task.kind == "plan" for task in receivers(run, number))
    ]
