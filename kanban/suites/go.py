"""`go test`. A test is named `PACKAGE TestName/subtest`."""

from collections.abc import Iterator, Mapping

from kanban.core.model.proof import Case
from kanban.suites import reports, wrappers
from kanban.suites.protocol import Session


def prepare(session: Session, env: Mapping[str, str]) -> dict[str, str]:
    return wrappers.install("go", "go_test.py", session, env)


def read(session: Session) -> Iterator[tuple[str, Case]]:
    return reports.cases(session, session.folder / "go")
