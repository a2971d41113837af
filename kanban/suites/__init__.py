"""Getting each test's result from the user's own command."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from zlib import crc32

from kanban.core.model.proof import Case, Cases
from kanban.core.text import clip, storable
from kanban.suites import junit, jvm, node, python, reports, wrappers
from kanban.suites.protocol import IN_TEST, Framework, Session

FRAMEWORKS: tuple[Framework, ...] = (
    # In the order in which they change the environment.
    node,
    wrappers.GO,
    wrappers.CARGO,
    jvm,
    junit,
    python,
)

MAX_CASES = 500_000
MAX_NAME = 400
MAX_MESSAGE = 2000
FULL_MESSAGES = 500  # the failures after these, and skipped tests, get a short one
SHORT_MESSAGE = 160
UNNAMED = "A test runner failed, and no failed test was reported."


def prepare(session: Session, env: Mapping[str, str]) -> dict[str, str]:
    """The command's environment, with which every framework reports to the session."""
    prepared = {name: value for name, value in env.items() if name != IN_TEST}
    for framework in FRAMEWORKS:
        prepared |= framework.prepare(session, prepared)
    return prepared


def read(session: Session) -> Cases:
    """Tests that share a name are told apart as `name`, `name #2` and so on."""
    cases: Cases = {}
    repeats: Counter[str] = Counter()
    for name, case in islice(_reported(session), MAX_CASES):
        if case.status == "broken" and name in cases and cases[name].status == "broken":
            continue  # each parallel worker finds that it cannot load the file
        unique = name
        while unique in cases:
            repeats[name] += 1
            unique = f"{name} #{repeats[name] + 1}"
        cases[unique] = case
    if not any(case.is_red for case in cases.values()) and reports.went_on(session.folder):
        cases[session.command[:MAX_NAME]] = Case("failed", message=UNNAMED, hides_rest=True)
    return cases


def _reported(session: Session) -> Iterator[tuple[str, Case]]:
    """Every framework's results, with texts shortened and the worktree's path removed."""
    tops = "|".join(re.escape(top) for top in (str(session.top), os.path.realpath(session.top)))
    top = re.compile(rf"(?<![\w.])(?:file://)?(?:{tops})/")

    def plain(text: str) -> str:
        return text and storable(top.sub("", text))

    failures = 0
    for name, case in chain.from_iterable(each.read(session) for each in FRAMEWORKS):
        failures += case.is_red
        limit = MAX_MESSAGE if case.is_red and failures <= FULL_MESSAGES else SHORT_MESSAGE
        message = clip(plain(case.message[: 2 * limit]), limit)
        file = _inside(plain(case.file))
        yield _short(plain(name)), Case(case.status, file, message, case.hides_rest)


def _short(name: str) -> str:
    """Long names that differ only near their ends stay different."""
    return (
        name if len(name) <= MAX_NAME else f"{clip(name, MAX_NAME - 8)}{crc32(name.encode()):08x}"
    )


def _inside(file: str) -> str:
    file = os.path.normpath(file)
    return "" if file.split("/")[0] in ("", ".", "..") or len(file) > MAX_NAME else file
