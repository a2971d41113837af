"""What every target is told."""

from datetime import datetime

from kanban.core.model.record import Record


class Notification(Record):
    event: str  # ended, needs_you or lanes_parked; on a card, also phase
    id: str  # the same, should it ever arrive twice
    run_id: str
    label: str
    status: str
    passed: bool
    summary: str
    link: str | None  # to the dashboard, without its token
    command: str
    at: datetime

    @property
    def body(self) -> str:
        return f"{self.summary}\n{self.link or self.command}"


class Undelivered(Exception):
    """The target said no, or could not be reached. Its text holds no secret."""
