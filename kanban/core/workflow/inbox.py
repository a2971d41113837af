"""Who has had the user's messages. Each attempt records how many there were when it began."""

from kanban.core.model.run import Run, Task, UserMessage


def has_news_for(run: Run, task: Task) -> bool:
    """Whether its running agent has to be interrupted. A pull worker or a child run cannot be."""
    attempt = task.attempts[-1]
    return attempt.has_keeper and any(m.is_for(task) for m in run.messages[attempt.messages :])


def receivers(run: Run, number: int) -> list[Task]:
    """The tasks whose agents have been given this message, counting from 0."""
    message = run.messages[number]
    return [
        task
        for task in run.tasks.values()
        if message.is_for(task) or task.kind == "judge" or message.text == task.note
        if any(
            attempt.messages > number
            or (attempt.child and (not attempt.ended_at or attempt.ended_at > message.at))
            for attempt in task.attempts
        )
    ]


def unheard(run: Run) -> list[UserMessage]:
    """Those that came too late for every worker and judge. They start a revision."""
    if not (run.workflow or run.work_has_started()):
        return []
    return [
        message
        for number, message in enumerate(run.messages)
        if number >= run.revised_for and all(task.kind == "plan" for task in receivers(run, number))
    ]
