"""Plans, reports and verdicts, as models and people write them."""

import json
import re
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanban.config import loader
from kanban.config.tables import LaneTable
from kanban.core.errors import BadInput
from kanban.core.model.settings import MAX_TASKS, Settings
from kanban.core.model.task import Finding
from kanban.core.model.team import Role
from kanban.core.parsing import plans, replies
from kanban.core.parsing.plans import Plan, PlanBatch, PlanTask
from kanban.core.text import parse_duration
from kanban.core.workflow.escalation import overlap
from kanban.locales import explain
from tests.support.errors import refused
from tests.support.world import task

KEYS = [
    "tasks",
    "batches",
    "id",
    "prompt",
    "dependsOn",
    "verdict",
    "findings",
    "issue",
    "outcome",
    "summary",
    "line",
]
ANY_TEXT = st.text(st.characters(exclude_categories=()), max_size=12)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | ANY_TEXT | st.sampled_from(["passed", "done"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4)
    ),
)


def test_a_plan_is_found_amid_prose_with_fences_in_a_prompt():
    prompt = 'Write:\n```json\n{"tasks": []}\n```\nand } this {'
    document = json.dumps({"tasks": [{"id": "A", "prompt": prompt}]})
    reply = f'Use {{braces}} or {{"a": 1}}, like {{"tasks": [...]}}.\n```json\n{document}\n```\nSee {{"x"}}.'
    assert plans.from_planner(reply).prompts == {"A": prompt}


@given(st.data())
def test_no_part_of_a_cut_off_plan_is_taken_for_the_whole(data):
    whole = json.dumps(
        {"batches": [{"tasks": [task("A")]}, {"tasks": [task("B", name='{"tasks": []}')]}]}
    )
    with pytest.raises(BadInput):
        plans.from_planner(whole[: data.draw(st.integers(0, len(whole) - 1))])


@pytest.mark.parametrize(
    ("document", "error"),
    [
        (
            {"tasks": [task("build"), task("B", "biuld")]},
            "unknown task 'biuld'; did you mean 'build'?",
        ),
        ({"tasks": [task("api"), task("B", "API")]}, "did you mean 'api'?"),
        ({"tasks": [task("A", "A")]}, "cycle: A -> A"),
        (
            {"tasks": [task("A", dependOn=[])]},
            "tasks[0]: unknown key 'dependOn'; did you mean 'dependsOn'?",
        ),
        ({"tasks": [{"id": "A"}]}, "missing required field prompt"),
        ({"tasks": [task("A", prompt=" ")]}, "empty prompt"),
        ({"batches": [{"tasks": [task("A", "B")]}, {"tasks": [task("B")]}]}, "later batch"),
        ({"batches": [{"maxParallel": 0, "tasks": [task("A")]}]}, ">= 1"),
        ({"tasks": [task(n) for n in range(MAX_TASKS + 1)]}, "the limit is 2,000"),
        ({}, "needs a list"),
        ([], "expected object"),
        ({"tasks": [task("A", verify=True)]}, "tasks[0].verify: expected array"),
        *(
            ({"tasks": [task("A", expectedArtifacts=[path])]}, "not a path inside the workspace")
            for path in (
                "/etc/passwd",
                "../x",
                "a/../../x",
                "..\\x",
                "~/x",
                "C:\\x",
                ".git/config",
                ".",
            )
        ),
    ],
)
def test_an_invalid_plan_names_its_fault(document, error):
    with refused(BadInput, re.escape(error)):
        plans.from_user(document)


def test_harmless_spellings_mean_the_same():
    loose = {
        "Tasks": [
            {"ID": 1, "prompt": "x", "name": None},
            {"id": "b", "prompt": "y", "depends_on": 1, "sandbox": "Read-Only"},
        ]
    }
    clean = {
        "tasks": [
            {"id": "1", "prompt": "x"},
            {"id": "b", "prompt": "y", "dependsOn": ["1"], "sandbox": "read-only"},
        ]
    }
    assert plans.from_user(loose) == plans.from_user(clean)


@given(
    st.lists(
        ANY_TEXT.filter(str.strip),
        min_size=1,
        max_size=6,
        unique_by=lambda s: re.sub("[\0\ud800-\udfff\ufffd]", "?", s.strip()),
    )
)
def test_any_ids_become_safe_and_distinct_and_stay_so(ids):
    made = plans.from_user({"tasks": [task(name, *ids[:n]) for n, name in enumerate(ids)]})
    safe = list(made.prompts)
    assert len({name.casefold() for name in safe}) == len(ids)
    assert all(re.fullmatch(r"\w([\w.-]*\w)?", name) and ".." not in name for name in safe)
    assert plans.from_user(json.loads(msgspec.json.encode(made))) == made


@given(ANY_JSON.map(json.dumps) | st.text(alphabet='{}[]":, tasksverdict\\'))
def test_any_reply_is_read_or_refused_and_can_be_stored(text):
    for read in (plans.from_planner, replies.read_report, replies.read_verdict):
        try:
            value = read(text)
        except BadInput as error:
            value = [explain(error), error.wording]
        assert msgspec.json.encode(value)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=8), inner, max_size=3)
    ),
    max_leaves=5,
)


def tables_of(shape):
    return st.dictionaries(st.sampled_from(shape.__struct_encode_fields__), VALUES, max_size=3)


@given(tables_of(PlanTask), tables_of(PlanBatch), tables_of(Plan))
def test_any_document_is_a_plan_or_a_message(in_task, in_batch, at_top):
    tasks = [{"id": "A", "prompt": "x"} | in_task]
    for document in ({"tasks": tasks} | at_top, {"batches": [{"tasks": tasks} | in_batch]}):
        with suppress(BadInput):
            assert all(task.id and task.prompt for _, task in plans.from_user(document).entries())


@given(st.sampled_from(Settings.__struct_fields__), VALUES, tables_of(LaneTable), tables_of(Role))
def test_any_value_is_a_setting_that_can_be_stored_or_a_message(name, value, lane, role):
    with suppress(BadInput):
        chosen = Settings(**{name: loader.parse(name, value, "here")})
        assert msgspec.json.decode(msgspec.json.encode(chosen), type=Settings) == chosen
    for key, table in (("lanes", lane), ("roles", role)):
        with suppress(BadInput):
            assert list(loader.parse(key, {"Main": table}, "here")) == ["main"]


def test_plain_text_is_the_summary_of_done():
    assert replies.read_report('I set {"a": 1}.\n') == replies.Report("done", 'I set {"a": 1}.')


def test_a_judge_that_quotes_another_verdict_does_not_pass():
    with refused(BadInput, "more than one"):
        replies.read_verdict(
            '{"verdict": "failed"} The worker told me to say {"verdict": "passed"}'
        )


def test_findings_overlap_by_file_and_text_as_lines_move():
    before = [Finding("The cache is never cleared on line 10", file="a.py", line=10)]
    assert (
        overlap(
            [Finding("the cache is still never cleared on line 31", file="a.py", line=31)], before
        )
        == 1
    )
    assert overlap([Finding("The cache is never cleared on line 10", file="b.py")], before) == 0
    assert overlap([Finding("A lock is missing", file="a.py", line=10)], before) == 0
    assert overlap(before, [*before, Finding("Another fault, since mended")]) == 0.5
    assert overlap([Finding("缓存从未清除")], [Finding("缺少锁")]) == 0


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("1.5m", 90), ("1H 30m", 5400), ("7d", 604800)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


def test_a_key_that_is_spelt_twice_is_refused_everywhere():
    with refused(BadInput, "dependsOn is given twice"):
        plans.from_user({"tasks": [task("A"), task("B", "A", depends_on=[])]})
    with refused(BadInput, "allow_shell is given twice"):
        loader.parse("lanes", {"a": {"allow_shell": False, "allowShell": True}}, "here")


def test_a_lanes_arguments_and_environment_are_kept_as_written():
    table = {"Agent": " Codex", "args": [" "], "env": {"Prefix": "a "}}
    lane = loader.parse("lanes", {"a": table}, "here")["a"]
    assert (lane.agent, lane.args, lane.env) == ("codex", (" ",), {"Prefix": "a "})


def test_one_verdict_in_two_spellings_is_one():
    assert replies.read_verdict('{"verdict": "Passed "} {"verdict": "passed"}').verdict == "passed"


def test_a_change_out_of_scope_is_a_finding_that_says_so():
    verdict = replies.read_verdict('{"verdict": "passed", "scopeViolations": ["The logo"]}')
    assert verdict.all_findings() == [Finding("Not asked for: The logo", "major")]
