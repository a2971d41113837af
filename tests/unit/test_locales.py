"""The catalogues agree with each other, and with the code that uses them."""

import ast
import re
import string
from datetime import datetime
from pathlib import Path
from typing import get_args

import orjson
import pytest

from kanban import locales
from kanban.core.messages import first_few, say
from kanban.core.model import attempt, run, task
from kanban.core.model.proof import BreachKind, TrialCode
from kanban.core.model.workflow import StageKind

ROOT = Path(__file__).parents[2]
EN, ZH = (orjson.loads((locales.FOLDER / f"{name}.json").read_bytes()) for name in ("en", "zh"))
PATHS = [*(ROOT / "kanban").rglob("*.py"), *(ROOT / "web").rglob("*.js")]
SOURCE = "\n".join(path.read_text() for path in PATHS)
ERRORS = ("KanbanError", "Refused", "BadInput", "Waiting", "Misshapen", "super().__init__")

# Codes that are put together as the program runs, such as f"state.{status}", with all their ends.
FAMILIES = {
    "alert.": set(get_args(run.NoticeKind)) - {"phase"},
    "awaited.": set(get_args(run.Blockage.__annotations__["kind"])) - {"pool"},
    "awaited.pool.": "global lane role workflow key member",
    "confinement.in.": "namespaces rules none",
    "hint.stuck.": "question conflicts unlanded setup killed slow idle invalid unmet crash",
    "dialog.raise.": "max_tokens max_cost deadline",
    "error.": "invalid_report invalid_verdict invalid_answer invalid_workflow invalid_workflow.several",
    "flag.": "no_changes deleted_tests deleted_artifacts ignored missed manual conflict stale"
    " branch permitted overruled not_landed follow_ups rewritten skipped update",
    "form.size.": "ask solo plan best ask.hint solo.hint plan.hint best.hint",
    "noun.": "stage role provider agent_stage decision parameter outcome",
    "obstacle.": {*get_args(attempt.ObstacleKind), "wide_write"},
    "overview.": "ready outdated waiting failed pull_request working landed done",
    "page.": {code for code in EN if f"page.{code}" in EN},
    "proof.breach.": set(get_args(BreachKind)),
    "proof.earlier.": set(get_args(BreachKind)),
    "task.trial.": set(get_args(TrialCode)),
    "proof.ruling.": "accepted refused accepted.person refused.person",
    "stage_kind.": set(get_args(StageKind)),
    "notice.phase.": "created planning running batches_completed judging stopped",
    "situation.after.": set(get_args(run.AfterState)),
    "situation.budget.": "max_tokens max_cost deadline",
    "situation.halted.": "stalled archived stopping unstarted held",
    "situation.parked.": {*get_args(attempt.ProviderFault), "manual"},
    "state.": {
        *get_args(run.RunStatus),
        *get_args(task.TaskStatus),
        *get_args(attempt.EndKind),
        *("passed", "partial", "approved", "rejected", "revised", "stale", "done", "empty"),
        *("stalled", "paused", "queued", "load_failed", "error", "mismatch"),
        *("healthy", "parked", "probing", "unproved", "excused", "ran", "void"),
        *("survived", "dropped", "beaten", "chosen"),
    },
    "word.": "batches_completed",
}


def parameters(template):
    return {name for _, name, _, _ in string.Formatter().parse(template) if name}


def calls():
    """Each message or error that Python makes from a literal code, with its parameters."""
    for path in (ROOT / "kanban").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and len(node.args) == 1:
                callee, code = ast.unparse(node.func), getattr(node.args[0], "value", None)
                if isinstance(code, str) and callee in ("say", *ERRORS):
                    prefix = "" if callee == "say" else "error."
                    yield prefix + code, {keyword.arg for keyword in node.keywords}


CALLS = list(calls())


def used_codes():
    sections = "|".join({code.partition(".")[0] for code in EN})
    literal = set(re.findall(rf'"((?:{sections})\.[a-z0-9_.]*[a-z0-9])"', SOURCE))
    literal |= set(re.findall(r'\b(?:say|t)\(\s*"(\w+\.[\w.]+)"', SOURCE))
    literal -= set(re.findall(r'\bh\(\s*"([^"]+)"', SOURCE))  # elements, such as button.primary
    literal = {code for code in literal if not re.search(r"\.(json|md|log|lock|toml|sh)$", code)}
    purposes = {f"{code}.purpose" for code in literal if code.startswith("action.")}
    assert set(re.findall(rf'["`]((?:{sections})\.[a-z_.]*)\$?{{', SOURCE)) == set(FAMILIES)
    for prefix, ends in FAMILIES.items():
        literal |= {prefix + end for end in (ends.split() if isinstance(ends, str) else ends)}
    return literal | purposes | {code for code, _ in CALLS}


def test_both_languages_have_the_same_codes_and_parameters():
    assert list(EN) == list(ZH) == sorted(EN)
    assert [code for code in EN if parameters(EN[code]) != parameters(ZH[code])] == []


def test_every_code_that_is_used_exists_and_none_is_unused():
    assert sorted(used_codes() - EN.keys()) == []
    assert sorted(EN.keys() - used_codes()) == []


def test_each_message_is_given_the_parameters_that_it_shows():
    assert [code for code, given in CALLS if given != parameters(EN[code])] == []


def test_the_pages_own_wordings_need_no_other_parameters_and_name_no_flags():
    for code in FAMILIES["page."]:
        assert parameters(EN[f"page.{code}"]) <= parameters(EN[code]), code
        assert not re.search(r"--\w", EN[f"page.{code}"] + ZH[f"page.{code}"]), code


@pytest.mark.parametrize(
    ("message", "text"),
    [
        (say("error.wait_timeout", status="batches_completed"), "The run is still checking."),
        (say("notice.stuck", n=1), "1 task cannot go on without you."),
        (say("notice.stuck", n=1200), "1,200 tasks cannot go on without you."),
        (say("wait.tasks", tasks=first_few(list("abcde"), 3)), "waits for a, b, c and 2 more"),
        (say("history.renamed", label="{label} wait.you"), "renamed to {label} wait.you"),
        (
            say("history.attempt_ended", task="A", kind="lost", took=90),
            "A ended as lost after 1m30s",
        ),
        (
            say("situation.external.next", at=datetime(2030, 1, 1, 7, 30).astimezone()),
            "It asks again at 07:30:00.",
        ),
    ],
)
def test_parameters_are_rendered_and_never_interpreted(message, text):
    assert locales.english(message) == text
