"""The text of each job that a submission asks for."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kanban.core.errors import BadInput
from kanban.core.messages import say
from kanban.core.model.settings import MAX_TASK_TEXT
from kanban.core.text import checked_text
from kanban.operations.prepare import github_issue

MAX_JOBS = 100
_ONE_OF_SEVERAL = (
    "## Context\n\n"
    "The job above is one item of a list, and other runs do the rest. Around the list, it says:"
)


class Job(NamedTuple):
    text: str
    issue: str | None = None  # the URL that it comes from


def from_text(text: str) -> list[Job]:
    return [_job(text)]


def from_issues(references: Sequence[str], workspace: Path, added: str) -> list[Job]:
    """An issue that is named twice, perhaps by its number and by its URL, is one job."""
    _refuse_too_many(len(references))
    issues = dict(github_issue.read_issue(each, workspace) for each in references)
    return [_job(text, added, url) for url, text in issues.items()]


def from_list(markdown: str, added: str) -> list[Job]:
    from kanban.operations.prepare import backlog  # its parser is slow to import

    checked_text(markdown, say("subject.list"), MAX_TASK_TEXT)
    items = backlog.items(markdown)
    _refuse_too_many(len(items))
    texts = (f"{text}\n\n{_ONE_OF_SEVERAL}\n\n{about}" if about else text for text, about in items)
    return [_job(text, added) for text in texts]


def _job(text: str, added: str = "", issue: str | None = None) -> Job:
    if added.strip():
        text += f"\n\n## The user adds\n\n{added}"
    if not (text := checked_text(text, say("subject.task"), MAX_TASK_TEXT)):
        raise BadInput("empty_task")
    return Job(text, issue)


def _refuse_too_many(number: int) -> None:
    if number > MAX_JOBS:
        raise BadInput("too_long.jobs", n=number, limit=MAX_JOBS)
