"""Finding the runs that a request has already made, by its idempotency key.

The key is in each run's first event, so there is no moment at which a run exists without it.
"""

from kanban.core.errors import Refused
from kanban.core.model.run import Run
from kanban.store import journal
from kanban.store.index import Index


def made_before(index: Index, key: str, digest: str) -> dict[int, Run]:
    """By their numbers in the request. Refuses if the key was used for another request."""
    rows = [row for row in index.all() if row.idempotency_key == key] if key else []
    found = {}
    for run in (journal.load(index.directory(row.id)) for row in rows):
        assert run.submission
        if run.submission.digest != digest:
            raise Refused("key_reused", label=run.label)
        found[run.submission.number] = run
    return dict(sorted(found.items()))


def is_complete(made: dict[int, Run]) -> bool:
    """It is not if the server was killed while it put a list's runs in place."""
    return any(run.submission and run.submission.total == len(made) for run in made.values())
