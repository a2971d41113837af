"""JUnit XML, which any runner can write to $KANBAN_JUNIT_XML, as a file or a folder of files."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from kanban.core.model.proof import Case, CaseStatus
from kanban.suites import reports
from kanban.suites.protocol import Session

if TYPE_CHECKING:
    from junitparser import TestCase


def prepare(session: Session, env: Mapping[str, str]) -> dict[str, str]:
    (session.folder / "junit").mkdir()
    return {"KANBAN_JUNIT_XML": str(session.folder / "junit/report.xml")}


def read(session: Session) -> Iterator[tuple[str, Case]]:
    for path in reports.find(session.folder / "junit", ".xml"):
        for group, name, case in cases(path, may_have_stopped=session.has_failed):
            yield name if group in ("", name) else f"{group}::{name}", case


def cases(path: Path, may_have_stopped: bool) -> Iterator[tuple[str, str, Case]]:
    """Each test's class (or else its suite), name and result, as far as the file is well formed."""
    from xml.etree.ElementTree import ParseError, iterparse

    from junitparser import TestCase

    suites = [""]
    # An unknown encoding is a LookupError, and one that expat cannot read is a ValueError.
    with reports.opened(path) as file, suppress(ParseError, LookupError, ValueError):
        for event, element in iterparse(file, ("start", "end")):
            if element.tag == "testsuite" and event == "start":
                suites.append(element.get("name", ""))
            elif element.tag == "testsuite":
                suites.pop()
                element.clear()
            elif element.tag == "testcase" and event == "end":
                test = TestCase.fromelem(element)  # type: ignore[no-untyped-call]
                case = _case(test, element.get("file", ""))
                if case.is_red:
                    case = replace(case, hides_rest=may_have_stopped)
                yield test.classname or suites[-1], test.name or "", case
                element.clear()  # so that a large report is never in memory whole


def _case(test: "TestCase", file: str) -> Case:
    if not (results := test.result):
        return Case("passed", file)
    status: CaseStatus = "failed" if test.is_failure or test.is_error else "skipped"
    summary, details = results[0].message or "", (results[0].text or "").strip()
    return Case(status, file, details if summary in details else f"{summary}\n{details}".strip())
