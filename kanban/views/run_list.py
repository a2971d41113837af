"""Lists of runs, filtered and paged."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated

from msgspec import Meta

from kanban.config import locations
from kanban.core import status
from kanban.core.model.run import Record, Run
from kanban.core.status import Standing
from kanban.store import journal
from kanban.store.index import Index, Row, created_by_name, short_id
from kanban.store.layout import RunDir
from kanban.views import advice
from kanban.views.run_view import RunSummary, explained, summary

Opened = Run | RunSummary  # a damaged run has only a summary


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
    folder = str(locations.resolved(wanted.workspace)) if wanted.workspace else ""
    words = wanted.search.casefold().split()

    def matches(run_id: str, label: str, active: bool, archived: bool) -> bool:
        return (
            wanted.active in (None, active)
            and (wanted.include_archived or not archived)
            and all(word in f"{run_id} {label}".casefold() for word in words)
        )

    def selected() -> Iterator[str | Opened]:
        """An inactive run is given by its id, so that it is opened only if it is on the page."""
        rows = index.maybe_active() if wanted.active else index.all()
        for row in rows:
            if not is_inside(row, folder) or wanted.workflow.lower() not in ("", row.workflow):
                continue
            if not row.active:
                if matches(row.id, row.label, False, row.archived):
                    yield row.id
            elif isinstance(run := load(index.directory(row.id)), Run):
                if matches(run.run_id, run.label, status.is_active(run), run.archived):
                    yield run
            elif run and matches(row.id, "", True, False):
                yield run

    rest = islice(selected(), wanted.offset, None)
    page = list(islice(rest, wanted.limit or None))
    opened = (load(index.directory(x)) if isinstance(x, str) else x for x in page)
    runs = summaries(index, [run for run in opened if run])
    return Listing(len(runs), next(rest, None) is not None, runs)


def of(directories: list[RunDir]) -> list[RunSummary]:
    """For runs that were submitted together."""
    index = Index(directories[0].path.parent)
    return summaries(index, [run for run in map(load, directories) if run])


def is_inside(row: Row, folder: str) -> bool:
    return f"{row.workspace}/".startswith(f"{folder.rstrip('/')}/")


def summaries(index: Index, opened: list[Opened]) -> list[RunSummary]:
    found: dict[str, Standing] = {}
    if finished := [
        run for run in opened if isinstance(run, Run) and status.recorded_standing(run)
    ]:
        from kanban.engine import standings  # a poll of active runs does without git

        found = standings.of(finished)
    return [
        summary(index.directory(run.run_id), run, found.get(run.run_id))
        if isinstance(run, Run)
        else run
        for run in opened
    ]


def load(directory: RunDir) -> Opened | None:
    """A damaged run is listed as damaged, so that the others can still be listed."""
    try:
        return journal.load(directory)
    except journal.LoadFailed as error:
        if not directory.path.is_dir():
            return None
        at = created_by_name(directory.id)
        return RunSummary(
            run_id=directory.id,
            short_id=short_id(directory),
            status="load_failed",
            created_at=at,
            updated_at=at,
            worked_until=at,
            needs_person=True,
            **explained(directory, advice.for_damage(error.wording)),
        )
