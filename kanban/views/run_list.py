"""Lists of runs, filtered and paged."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Literal

from msgspec import Meta

from kanban.config import locations
from kanban.core import status
from kanban.core.model.record import Record
from kanban.core.model.run import Run
from kanban.core.status import Standing
from kanban.store import journal
from kanban.store.index import Index, Row, created_by_name, row_of, short_id
from kanban.store.layout import RunDir
from kanban.views import advice, search
from kanban.views.run_summary import RunSummary, advice_fields, summary

Loaded = Run | RunSummary  # a damaged run has only a summary


class Selection(Record):
    """Which runs to list."""

    active: bool | None = None
    workspace: str = ""  # with the folders below it
    search: str = ""  # words, as in `search.matches`
    workflow: str = ""
    include_archived: bool = False
    include_candidates: bool = False  # without it, only one that asks for a permission is listed
    order: Literal["created", "ended"] = "created"  # the latest first
    offset: Annotated[int, Meta(ge=0, le=10**9)] = 0
    limit: Annotated[int, Meta(ge=0, le=10**9)] = 50  # 0 for all


class Listing(Record):
    count: int
    has_more: bool
    runs: list[RunSummary]


def listing(index: Index, wanted: Selection) -> Listing:
    """Only the runs that are shown or may be active are opened."""
    folder = str(locations.resolved(wanted.workspace)) if wanted.workspace else ""
    words = wanted.search.casefold().split()

    def current() -> Iterator[tuple[Row, Loaded | None]]:
        """A run that may be active is opened, as its row may be out of date."""
        for row in index.maybe_active() if wanted.active else index.all():
            if not is_inside(row, folder) or wanted.workflow.lower() not in ("", row.workflow):
                continue
            if not row.active:
                yield row, None
            elif run := load(index.directory(row.id)):
                yield row_of(row.id, run) if isinstance(run, Run) else row, run

    def matches(row: Row, run: Loaded | None) -> bool:
        is_asking = isinstance(run, Run) and run.asks_permission()
        return (
            wanted.active in (None, row.active)
            and (wanted.include_archived or not row.archived)
            and (wanted.include_candidates or not row.is_candidate or is_asking)
            and (not words or search.matches(index, row, words))
        )

    candidates = current()
    if wanted.order == "ended":
        candidates = iter(sorted(candidates, key=lambda each: -each[0].ended))
    rest = islice((each for each in candidates if matches(*each)), wanted.offset, None)
    page = list(islice(rest, wanted.limit or None))
    loaded = (run or load(index.directory(row.id)) for row, run in page)
    runs = summaries(index, [run for run in loaded if run])
    return Listing(len(runs), next(rest, None) is not None, runs)


def of(directories: list[RunDir]) -> list[RunSummary]:
    """The summaries of some runs of one runs directory."""
    index = Index(directories[0].path.parent)
    return summaries(index, [run for run in map(load, directories) if run])


def is_inside(row: Row, folder: str) -> bool:
    return f"{row.workspace}/".startswith(f"{folder.rstrip('/')}/")


def summaries(index: Index, loaded: list[Loaded]) -> list[RunSummary]:
    found: dict[str, Standing] = {}
    if finished := [
        run for run in loaded if isinstance(run, Run) and status.recorded_standing(run)
    ]:
        from kanban.engine.delivery import standings  # a poll does not need git

        found = standings.of(finished)
    return [
        summary(index.directory(run.run_id), run, found.get(run.run_id))
        if isinstance(run, Run)
        else run
        for run in loaded
    ]


def load(directory: RunDir) -> Loaded | None:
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
            conclusion="load_failed",
            state="load_failed",
            created_at=at,
            updated_at=at,
            worked_until=at,
            needs_person=True,
            **advice_fields(directory, advice.for_damage(error.wording)),
        )
