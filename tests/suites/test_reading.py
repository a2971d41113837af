"""Reports become named results, whatever a command has left in their place."""

import json
import os
from pathlib import Path

import pytest

from kanban import suites
from kanban.core.model.proof import Case
from kanban.suites import reports
from kanban.suites.protocol import Session

XML = """<testsuites><testsuite name="sums">
    <testcase name="adds"/><testcase classname="t" name="two"/>
    <testsuite name="inner"><testcase name="waits"><skipped message="later"/></testcase></testsuite>
    <testcase classname="Sums" name="divides" file="/code/sums.rb">
        <failure message="1 is not 2">at /code/sums.rb:3</failure>
    </testcase>
    <testcase name="crashes"><error message="boom">boom, at line 4</error></testcase>
    <testcase name="retried"><flakyFailure message="once"/></testcase>
</testsuite></testsuites>"""


@pytest.fixture
def session(tmp_path):
    return Session(tmp_path, Path("/worktree"), Path("/code"))


@pytest.fixture
def xml(session):
    return Path(suites.prepare(session, {})["KANBAN_JUNIT_XML"])


def read_lines(session, *lines):
    suites.prepare(session, {})
    text = "".join(
        json.dumps(dict(zip(reports.Line.__struct_fields__, line, strict=False))) + "\n"
        for line in lines
    )
    (session.folder / "python/a.jsonl").write_text(text)
    return suites.read(session)


@pytest.mark.parametrize("as_folder", [False, True])
def test_any_runner_can_write_junit_xml(session, xml, as_folder):
    if as_folder:
        xml.mkdir()
    (xml / "a.xml" if as_folder else xml).write_text(XML)
    assert suites.read(session) == {
        "sums::adds": Case("passed"),
        "t::two": Case("passed"),
        "inner::waits": Case("skipped", "", "later"),
        "Sums::divides": Case("failed", "sums.rb", "1 is not 2\nat sums.rb:3"),
        "sums::crashes": Case("failed", "", "boom, at line 4"),
        "sums::retried": Case("passed"),
    }


def test_what_is_not_a_whole_report_is_passed_over(session, xml):
    xml.write_text(XML[: XML.index("waits")])
    (session.folder / "elsewhere").write_text(XML)
    xml.with_name("link.xml").symlink_to(session.folder / "elsewhere")
    xml.with_name("loop").symlink_to(xml.parent)
    os.mkfifo(xml.with_name("pipe.xml"))
    xml.with_name("encoding.xml").write_text('<?xml version="1.0" encoding="none"?><a/>')
    xml.with_name("huge.xml").write_text(XML)
    os.truncate(xml.with_name("huge.xml"), reports.MAX_FILE + 1)
    (session.folder / "python/a.jsonl").write_bytes(b'\xff\n[]\n{"name": 1}\n' + b"[" * 2**21)
    assert suites.read(session) == {"sums::adds": Case("passed"), "t::two": Case("passed")}


def test_tests_with_one_name_all_count(session):
    lines = [("a", "failed"), ("a #2", "skipped"), ("a", "passed"), *[("file", "broken")] * 2]
    assert {name: case.status for name, case in read_lines(session, *lines).items()} == {
        "a": "failed",
        "a #2": "skipped",
        "a #3": "passed",
        "file": "broken",
    }


def test_names_and_messages_are_short_storable_text(session):
    long = [("x" * 5000 + end, "passed") for end in "ab"]
    cases = read_lines(session, ("\0 \ud800 😀 \\ud800", "failed", "../out", "m" * 9000), *long)
    assert [len(name) for name in cases][1:] == [suites.MAX_NAME] * 2
    assert cases["\ufffd \ufffd 😀 \\ud800"] == Case("failed", "", "m" * 1999 + "…")


def test_thousands_of_failures_keep_only_short_messages(session):
    cases = read_lines(session, *[(f"t{n}", "failed", "", "m" * 3000) for n in range(2000)])
    assert [len(cases[name].message) for name in ("t0", "t1999")] == [2000, 160]
