"""What the judges and the proof say about the run's code, placed on its files and lines."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from msgspec.structs import replace

from kanban.core.messages import Message, quoted, say
from kanban.core.model.record import Record
from kanban.core.model.run import Run
from kanban.core.model.task import Finding, Task
from kanban.core.proof.names import without_parameters
from kanban.engine.evidence import proof_lines, run_proof
from kanban.engine.evidence.proof_lines import Tone
from kanban.locales import english
from kanban.store import run_files
from kanban.store.layout import RunDir
from kanban.workspace.repository import Repository

MOST_SHOWN_TESTS = 50  # of each check
MOST_SEARCHED_FILES = 30  # for a test whose framework does not name its file

Kind = Literal["finding", "test"]
Side = Literal["old", "new"]


class Place(NamedTuple):
    path: str
    line: int | None = None  # None for the file as a whole
    side: Side = "new"


class Annotation(Record):
    kind: Kind
    path: str
    line: int | None
    side: Side  # "old" for a line of the starting commit, such as that of a removed test
    tone: Tone
    message: str
    wording: Message  # of `message`
    severity: str = ""  # a finding's
    output: str = ""  # what the original test says on the final code


def of(directory: RunDir, run: Run) -> list[Annotation]:
    """Only those about the current code, in the order of its files and lines."""
    code = _Code(run_files.repository(directory, run), run)
    found = [*_findings(run, code), *_breaches(run, code), *_shown_tests(directory, run, code)]
    return sorted(found, key=lambda each: (each.path, each.line or 0))


class _Code:
    """The run's files, before and after."""

    def __init__(self, repository: Repository, run: Run) -> None:
        assert run.source and run.tip
        self._git, self._root = repository.git, run.source.root
        self._commits: dict[Side, str] = {"new": run.tip, "old": run.source.base}
        self._changed = [each.path for each in repository.stat(run.source.base, run.tip)]
        self._lines = cache(self._read)

    def find_finding(self, finding: Finding, judge: Task) -> Place | None:
        """An agent may give a path in full, or from a folder below the top."""
        given = str(PurePosixPath(finding.file.removeprefix(f"{self._root}/")))
        near = [p for p in self._changed if p.endswith(f"/{given}") or given.endswith(f"/{p}")]
        if given in self._changed or self._lines("new", given):
            path = given
        elif len(near) == 1:
            path = near[0]
        else:
            return None
        lines, judged = self._lines("new", path), judge.result.commit if judge.result else None
        if not (finding.line and 0 < finding.line <= len(lines)):
            return Place(path)
        # An update since the verdict may have moved the lines.
        is_as_judged = judged == self._commits["new"] or lines == self._at(judged, path)
        return Place(path, finding.line if is_as_judged else None)

    def find_test(self, name: str, file: str) -> Place | None:
        paths = [file] if file else self._changed[:MOST_SEARCHED_FILES]
        for side in self._commits:
            for path in paths:
                if line := line_of_test(name.removeprefix(file), self._lines(side, path)):
                    return Place(path, line, side)
        return Place(file) if file in self._changed else None

    def _read(self, side: Side, path: str) -> list[str]:
        return self._at(self._commits[side], path)

    def _at(self, commit: str | None, path: str) -> list[str]:
        if "\0" in path:
            return []
        text = self._git("cat-file", "blob", f"{commit}:{path}", ok=(0, 128))
        return text.split("\n") if text else []


def _findings(run: Run, code: _Code) -> Iterator[Annotation]:
    for judge in filter(run.is_about_tip, run.judges()):
        for each in judge.result.findings if judge.result else ():
            if each.file and (place := code.find_finding(each, judge)):
                tone: Tone = "note" if each.severity == "minor" else "failed"
                yield _annotation(
                    place, "finding", tone, quoted(each.issue), severity=each.severity
                )


def _breaches(run: Run, code: _Code) -> Iterator[Annotation]:
    proof = run_proof.of(run)
    for breach in proof.breaches if proof and proof.by_name else ():
        if breach.kind not in ("unproved", "unreached") and (
            place := code.find_test(breach.name, breach.file)
        ):
            (said,) = proof_lines.for_breaches([replace(breach, name=_within(place, breach.name))])
            yield _annotation(place, "test", said.tone, said.wording, output=breach.message)


def _shown_tests(directory: RunDir, run: Run, code: _Code) -> Iterator[Annotation]:
    for check, proof in run_proof.checks(run):
        if not (proof.by_name and proof.shown.count):
            continue
        cases, seen = run_files.test_results(directory, check), set()
        for name in run_files.proof_details(directory, check).shown[:MOST_SHOWN_TESTS]:
            place = code.find_test(name, cases[name].file if name in cases else "")
            if place and place not in seen:  # as with a test that has parameters
                seen.add(place)
                yield _annotation(
                    place, "test", "ok", say("review.test_shown", name=_within(place, name))
                )


def _within(place: Place, name: str) -> str:
    """A test's name, without the file that it is shown in."""
    return name.removeprefix(f"{place.path}::").removeprefix(f"{place.path} > ")


def _annotation(
    place: Place, kind: Kind, tone: Tone, wording: Message, severity: str = "", output: str = ""
) -> Annotation:
    return Annotation(kind, *place, tone, english(wording).strip(), wording, severity, output)


def line_of_test(name: str, lines: list[str]) -> int | None:
    """The first line with the last part of its name, preferably below its class or suite."""
    name = without_parameters(name)
    if " > " in name:  # titles, which may hold any character
        parts = name.split(" > ")
    else:
        parts = re.split(
            r"::|[.# ]", re.sub(r"(?<= )(\w+)/.*", r"\1", name)
        )  # without a Go subtest
    *_, parent, own = ["", *parts]
    found, start = _lines_with(own, lines), next(iter(_lines_with(parent, lines)), 0)
    return next((number for number in found if number > start), found[0] if found else None)


def _lines_with(words: str, lines: list[str]) -> list[int]:
    pattern = re.compile(rf"(?<!\w){re.escape(words)}(?!\w)")
    return [number for number, line in enumerate(lines, 1) if words and pattern.search(line)]
