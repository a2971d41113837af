"""The time, as runs record it."""

from datetime import UTC, datetime


def now() -> datetime:
    return datetime.now(UTC)
