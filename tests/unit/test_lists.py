"""Reading a list of jobs as people write it."""

import pytest

from kanban.core.errors import BadInput
from kanban.operations.prepare import backlog, jobs

CODE = "```make\nall:\n\t- rm x\n```"


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("- a\n* b\n+ c", ["a", "b", "c"]),
        ("1. a\n1) b\n\n10. c", ["a", "b", "c"]),
        ("\ufeff- a\r\n  more\r\n-\tb\r- c", ["a\nmore", "b", "c"]),
        ("\t- a\n\t- b", ["a", "b"]),
        ("• a\n•\tb\n-\xa0c", ["a", "b", "c"]),
        ("- [ ] a\n- [x] b\n  - [ ] part of b\n- [X] c\n- [] d\n1. [ ]e", ["a", "d", "e"]),
        ("- [x](http://x.invalid) is a link\n-\n- [ ]", ["[x](http://x.invalid) is a link"]),
        ("- a\n\t- x\n\t\t- y\n- b", ["a\n- x\n\t- y", "b"]),
        ("1. a\n  - x\n2. b\n- y", ["a\n\n- x", "b\n\n- y"]),
        (f"1. a\n{CODE}\n2. b", [f"a\n\n{CODE}", "b"]),
        ("- a\n  ```\n  - not a job\n  ```\n- b", ["a\n```\n- not a job\n```", "b"]),
        (f"1. a\n\nIt says:\n\n{CODE}", [f"a\n\nIt says:\n\n{CODE}"]),
        ("1. a\n\nAbout a.\n\n2. b\n\nAbout b.", ["a\n\nAbout a.", "b\n\nAbout b."]),
        ("---\ntags:\n- x\n---\n- a\n\n---\n<!--\n- b\n-->\n- c", ["a", "c"]),
    ],
)
def test_each_top_level_item_is_a_job_with_its_detail(markdown, expected):
    assert backlog.items(markdown) == [(text, "") for text in expected]


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("Title\n- a\n- b", ["Title", "Title"]),
        ("# T\nIntro\n## A\n- a\n## B\nAbout B\n- b", ["# T|Intro|## A", "# T|Intro|## B|About B"]),
        ("Intro\n\nBugs:\n1. a\n\n**Features**\n- b", ["Intro|Bugs:", "Intro|**Features**"]),
        ("- a\n- b\n\nKeep the API.", ["Keep the API.", "Keep the API."]),
        ("## Done\n- [x] z\n## A\n- a\n## Notes\nBe brief.", ["## A|## Notes|Be brief."]),
        ("- a [1]\n- b\n\n[1]: docs/a.md", ["[1]: docs/a.md", "[1]: docs/a.md"]),
    ],
)
def test_a_job_gets_the_prose_that_is_about_it(markdown, expected):
    assert [item.context.replace("\n\n", "|") for item in backlog.items(markdown)] == expected


@pytest.mark.parametrize(
    ("markdown", "code"),
    [
        ("", "error.empty_list"),
        ("# Title\nOnly prose.\n```\n- code\n```", "error.empty_list"),
        ("- [x] done", "error.empty_list.all_ticked"),
        ("- a\n" * 101, "error.too_long.jobs"),
        ("- a\0", "error.not_text"),
    ],
    ids=range(5),
)
def test_a_list_that_gives_no_jobs_or_too_many_is_refused(markdown, code):
    with pytest.raises(BadInput) as raised:
        jobs.from_list(markdown, "")
    assert raised.value.wording.code == code
