"""Changed words, and the line that a test is on."""

import pytest

from kanban.server import patches
from kanban.views.annotations import line_of_test


@pytest.mark.parametrize(
    ("patch", "marked"),
    [
        ("-a < b\n+a <= b", ["a &lt; b", "a &lt;<mark>=</mark> b"]),
        ("-say hello\n+  say hello", ["say hello", "<mark>  </mark>say hello"]),
        (
            "-今天天气很好\n+今天天气不好",
            ["今天天气<mark>很</mark>好", "今天天气<mark>不</mark>好"],
        ),
        ("-one thing\n+quite another", ["one thing", "quite another"]),
        (
            "-call(first, a)\n+unrelated\n+call(first, b)",
            ["call(first, <mark>a</mark>)", "unrelated", "call(first, <mark>b</mark>)"],
        ),
    ],
)
def test_changed_words_are_marked_unless_the_line_is_rewritten(patch, marked):
    lines = list(patches.parse(f"@@ -1 +1 @@\n{patch}\n".encode().splitlines(keepends=True)))
    patches.highlight(lines, "notes", lambda side: None)
    assert [line.html for line in lines[1:]] == marked


def test_a_mark_may_begin_and_end_inside_a_highlighted_token():
    lines = list(patches.parse([b"@@ -1 +1 @@\n", b"-# one two three\n", b"+# one 2 three\n"]))
    patches.highlight(lines, "a.py", lambda side: None)
    comment = '<span class="comment">{}</span>'.format
    assert lines[2].html == f"{comment('# one ')}<mark>{comment(2)}</mark>{comment(' three')}"


@pytest.mark.parametrize(
    ("name", "code", "line"),
    [
        ("t.py::B::test_x[1.5]", "class A:|def test_x|class B:|def test_xy|def test_x(", 5),
        ("pkg.mod.A.test_x", "import pkg|class A:|def test_x(", 3),
        ("a.js > sums > adds 1.5 (twice)", "describe('sums'|it('adds 1.5 (twice)'", 2),
        ("example.com/p TestSum/two_numbers", "package p|func TestSum(", 2),
        ("crate tests::adds", "fn adds(|mod tests {|fn adds(", 3),
        ("core SumTest#adds", "class SumTest|void adds(", 2),
        ("t.py::test_gone", "def test_here(", None),
    ],
)
def test_a_test_is_found_by_the_end_of_its_name(name, code, line):
    assert line_of_test(name, code.split("|")) == line
