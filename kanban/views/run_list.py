"""Lists of runs, filtered and paged."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated

from msgspec import Meta

from kanban.config import locations
from kanban.core.model.run import Record
from kanban.store import journal
from kanban.store.index import Index, created_by_name
from kanban.store.layout import RunDir
from kanban.views import advice
from kanban.views.run_view import RunSummary, explained, summary


class Selection(Record):
    """Which runs to list."""

    active: bool | None = None
    workspace: str = ""  # with the folders below it
    search: str = ""  # in the label or the id
    workflow: str = ""
    include_archived: bool = False
    offset: Annotated[int, Meta(ge=0, le=10**9)] = 0
    limit: Annotated[int, Meta(ge=0, le=10**9)] = 50  # 0 for all


class Listing(Record):
    count: int
    has_more: bool
    runs: list[RunSummary]


def listing(index: Index, wanted: Selection) -> Listing:
    """Newest first. Only the runs that are shown or may be active are opened."""
    folder = str(locations.resolved(wanted.workspace)).rstrip("/") + "/" if wanted.workspace else ""
    words = wanted.search.casefold().split()

    def matches(run_id: str, label: str, active: bool, archived: bool) -> bool:
        return (
            wanted.active in (None, active)
            and (wanted.include_archived or not archived)
            and all(word in f"{run_id} {label}".casefold() for word in words)
        )

    def selected() -> Iterator[str | RunSummary]:
        """An inactive run is given by its id, so that it is opened only if it is on the page."""
        rows = index.maybe_active() if wanted.active else index.all()
        for row in rows:
            is_inside = f"{row.workspace}/".startswith(folder)
            if not is_inside or wanted.workflow.lower() not in ("", row.workflow):
                continue
            if not row.active:
                if matches(row.id, row.label, False, row.archived):
                    yield row.id
            elif (run := load_summary(index.directory(row.id))) and matches(
                run.run_id, run.label, run.active, run.archived
            ):
                yield run

    rest = islice(selected(), wanted.offset, None)
    page = list(islice(rest, wanted.limit or None))
    opened = (load_summary(index.directory(x)) if isinstance(x, str) else x for x in page)
    runs = [run for run in opened if run]
    return Listing(len(runs), next(rest, None) is not None, runs)


def load_summary(directory: RunDir) -> RunSummary | None:
    """A damaged run is listed as damaged, so that the others can still be listed."""
    try:
        return summary(directory, journal.load(directory))
    except journal.LoadFailed as error:
        if not directory.path.is_dir():
            return None
        at = created_by_name(directory.id)
        return RunSummary(
            run_id=directory.id,
            status="load_failed",
            created_at=at,
            updated_at=at,
            worked_until=at,
            needs_person=True,
            **explained(directory, advice.for_damage(error.wording)),
        )
