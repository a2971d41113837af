"""Workflow files: reading them as people write them, and saying what is wrong."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanban.config import workflow_files
from kanban.core.errors import BadInput
from kanban.core.parsing import parameters, validation
from kanban.locales import explain
from tests.support.flows import END, flow, stage

A = stage("a", "done")
GATE = {"id": "g", "after": "a"}
FORK = stage("a"), stage("b", dependsOn=["a"]), stage("c", dependsOn=["a"])
JOIN = stage("j", "done", dependsOn=["b", "c"])


@pytest.mark.parametrize(
    ("definition", "said"),
    [
        (flow(stage("a", "done", role="wroker"), END), "stages[0] (a).role: unknown role 'wroker'; did you mean 'worker'?"),
        (flow(stage("a", "dome"), END), "stages[0] (a).on: unknown stage 'dome'; did you mean 'done'?"),
        (flow(stage("a", "done", promt="x"), END), "stages[0]: unknown key 'promt'; did you mean 'prompt'?"),
        (flow(A, END, policies={"retry": {"maxAtempts": 1}}), "policies.retry: unknown key 'maxAtempts'"),
        (flow(A, stage("b", "done"), END), "stages[1] (b): it is unreachable"),
        (flow(stage("a", "b"), stage("b", "a")), "there is no terminal stage"),
        (flow(stage("a", {"x": "b", "y": "done"}), stage("b", "b"), END), "(b): no path leads from it"),
        (flow(A, A, END), "two stages or gates have the id 'a'"),
        (flow(A, END, entry="z"), "entry: unknown stage 'z'"),
        (flow(stage("a", {"y": "done"}, options=["x"]), END), "(a).on: unknown outcome 'y'"),
        (flow(stage("a", {"x": "done"}, options=["x", "y"]), END), "say which stage follows 'y'"),
        (flow(stage("a", options=["pass", "fail"])), "say which stage follows 'pass' and 'fail'"),
        (flow(stage("a", "done", run="true"), END), "unknown outcome 'complete'; known: passed, failed"),
        (flow(A | {"run": "true"}, END), "give only one of"),
        (flow(stage("a", {"passed": "done"}, run="true", prompt="x"), END), "`prompt` is for a stage with a `role`"),
        (flow(stage("a", {"passed": "done"}, run="echo ${n}"), END, params={"n": "1"}), '"$KANBAN_PARAM_N"'),
        (flow(stage("a", "done", prompt="${nmae}"), END, params={"name": ""}), "(a).prompt: unknown parameter 'nmae'"),
        (flow(stage("a", "done", expectedArtifacts="../x"), END), "not a path inside the workspace"),
        (flow(stage("a/b", "done"), END), "stages[0].id: 'a/b' is not a name"),
        (flow(stage("a", "done", maxVisits=0), END), "stages[0].maxVisits: expected int >= 1"),
        (flow(A, END, apiVersion=2), "apiVersion: 2 is unknown"),
        (flow(stage("a")), "with no `prompt` it only ends the run"),
        (flow(stage("a", options=["ok", "bad"]), stage("b", dependsOn="a")), "'ok' and 'bad' would all let"),
        (flow(*FORK), "nothing joins"),
        (flow(*FORK, JOIN | {"on": {"x": "b", "y": "done"}}, END), "b has `dependsOn`, so it cannot start alone: go to a"),
        (flow(stage("b"), stage("c"), JOIN, END), "would join two rounds"),
        (flow(stage("a", dependsOn=["b"]), stage("b", dependsOn=["a"])), "`dependsOn` goes round"),
        (flow(*FORK, JOIN, END, gates=[GATE]), "put the gate after their join"),
        (flow(A, END, gates=[GATE | {"outcome": "x"}]), "gates[0] (g).outcome: unknown outcome 'x'"),
        (flow(A, END, gates=[GATE | {"kind": "external"}]), "`adapter` and the kind `external` go together"),
        (flow(stage("a", {"passed": "a", "failed": "done"}, verify=True), END), "no stage that could change anything"),
        ([], "at the top: expected object"),
    ],
)  # fmt: skip
def test_a_fault_is_named_with_its_place(definition, said):
    with pytest.raises(BadInput) as caught:
        validation.read(definition, "f")
    assert said in explain(caught.value)


def test_spelling_case_and_line_ends_make_no_difference(tmp_path):
    clean, typed = tmp_path / "clean.json", tmp_path / "My Flow.TOML"
    clean.write_text(json.dumps(flow(stage("审查", "done", prompt="a\nb", maxVisits=2), END)))
    text = 'Name = "Flow"\n[[Stages]]\nid = "审查"\nROLE = " Worker"\nprompt = """\na\nb\n"""\n'
    text += 'max_visits = "2"\ndispatch = "AUTO"\non.Complete = "Done"\n[[Stages]]\nid = "done"\n'
    typed.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert workflow_files.read(typed) == workflow_files.read(clean)


WORDS = st.sampled_from(
    [
        "id",
        "name",
        "stages",
        "on",
        "role",
        "run",
        "gates",
        "after",
        "dependsOn",
        "options",
        "a",
        "b",
        "done",
    ]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
)


@given(st.dictionaries(WORDS, JSON, max_size=3), st.dictionaries(WORDS, JSON, max_size=2))
def test_any_document_is_a_workflow_or_a_message(in_stage, at_top):
    try:
        assert validation.read(flow(A | in_stage, END) | at_top, "f").terminals()
    except BadInput as error:
        assert error.code == "invalid_workflow"


@given(st.text(st.characters(exclude_categories=["Cs", "Cc"]), max_size=12).map(str.strip))
def test_a_parameter_is_filled_in_once_and_as_it_is(value):
    definition = flow(stage("a", "done", prompt="<${x}|$${x}>"), END, params={"x": None})
    bound = parameters.bind(validation.read(definition, "f"), {"X": f"{value}${{x}}"})
    assert bound.stages[0].prompt == f"<{value}${{x}}|${{x}}>"
