"""Reading what an agent answered. Nothing in it is trusted."""

import json  # unlike orjson, it can read an object amid prose, and write half a surrogate pair
import re
from collections.abc import Sequence
from typing import Any, Literal, TypeVar

import msgspec

from kanban.core.errors import BadInput
from kanban.core.messages import Message, say
from kanban.core.model.record import Record
from kanban.core.model.task import Finding
from kanban.core.text import clip, joined, listing, storable

MAX_REPLY = 16 * 2**20
MAX_FINDINGS = 50  # that a run's state holds for one task
MAX_FALSE_STARTS = 200  # keeps a reply that is all braces from costing quadratic time

Shape = TypeVar("Shape")


class Report(Record):
    outcome: str = "done"
    summary: str = ""
    follow_ups: list[str] = []
    findings: list[Finding] = []
    units: list[str] = []
    commit_message: str = ""


class GivenRuling(Record):
    tests: list[str]
    ruling: Literal["accepted", "refused"]
    reason: str


class Verdict(Record):
    verdict: Literal["passed", "partial", "failed", "blocked"]
    summary: str = ""
    findings: list[Finding] = []
    rulings: list[GivenRuling] = []
    skipped: list[str] = []  # the tasks that the user dropped. The engine fills this in
    missing_artifacts: list[str] = []
    scope_violations: list[str] = []
    residual_risk: list[str] = []
    recommended_next_actions: list[str] = []
    commit_message: str = ""

    def all_findings(self) -> list[Finding]:
        missing = [Finding("It is missing.", "major", path) for path in self.missing_artifacts]
        stray = [Finding(f"Not asked for: {text}", "major") for text in self.scope_violations]
        refused = [
            Finding(f"Not accepted for {listing(each.tests)}: {each.reason}", "major")
            for each in self.rulings
            if each.ruling == "refused"
        ]
        return [*refused, *self.findings, *missing, *stray]


class Signal(Record):
    """An adapter's answer."""

    status: Literal["pending", "passed", "failed"]
    commit: str | None = None
    outcome: str = ""
    summary: str = ""
    findings: list[Finding] = []
    acted_on: list[str] = []  # for a pull request that is followed: the reviews among the findings


def find_objects(text: str, keys: tuple[str, ...], what: str) -> list[dict[str, Any]]:
    """The outermost JSON objects, amid prose and code fences, that have one of `keys`.

    If one is cut off, those before it are dropped: they were examples, and it was the answer.
    """
    decoder = json.JSONDecoder(strict=False)
    opening = re.compile(r'\{\s*"')
    found: list[dict[str, Any]] = []
    broken = None
    position = false_starts = 0
    while false_starts < MAX_FALSE_STARTS and (start := opening.search(text, position)):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            # Going on from the error, so that a part of a broken object is not taken for a whole.
            position = len(text) if "Unterminated" in error.msg else max(error.pos, start.end())
            false_starts += 1
            if any(f'"{key}"' in text[start.start() : position] for key in keys):
                found, broken = [], say("problem.reply.broken", error=error)
        except (RecursionError, ValueError):
            raise _unreadable(what, say("problem.reply.too_deep")) from None
        else:
            if any(key in value for key in keys):
                found.append(value)
    if broken and not found:
        raise _unreadable(what, broken)
    return found


def last_object(text: str, keys: tuple[str, ...], what: str) -> dict[str, Any]:
    if found := find_objects(text, keys, what):
        return found[-1]
    raise _unreadable(what, say("problem.reply.no_object", words=joined(keys, "list.or")))


def read_report(text: str, outcomes: Sequence[str] = ("done", "blocked")) -> Report:
    """Where there is no choice to make, plain text counts as the summary."""
    choices = [each for each in outcomes if each != "blocked"] or outcomes
    found = find_objects(text, ("outcome", "followUps"), "report")
    said = {str(each["outcome"]).strip().lower() for each in found if "outcome" in each}
    if choices[1:] and len(said) != 1:  # one that quotes another's answer must not pass by accident
        count = len(said) or say("noun.zero")
        problem = say("problem.reply.outcomes", count=count, names=list(outcomes))
        raise _unreadable("report", problem)
    if not found:
        return Report(choices[0], text.strip())
    last = next((each for each in reversed(found) if "outcome" in each), found[-1])
    fields = _normalised({"outcome": choices[0], **last}, "outcome")
    if (outcome := fields["outcome"]) not in outcomes:
        problem = say("problem.reply.unknown_outcome", outcome=outcome[:80], names=list(outcomes))
        raise _unreadable("report", problem)
    fields |= {key: _texts(fields.get(key)) for key in ("followUps", "units")}
    return _convert(fields, Report, "report")


def read_verdict(text: str) -> Verdict:
    found = find_objects(text, ("verdict",), "verdict")
    said = {str(each["verdict"]).strip().lower() for each in found}
    if len(said) > 1:  # a judge that quotes a file or a worker must not pass by accident
        raise _unreadable("verdict", say("problem.reply.verdicts", names=sorted(said)))
    fields = _normalised(last_object(text, ("verdict",), "verdict"), "verdict")
    for key in ("missingArtifacts", "scopeViolations", "residualRisk", "recommendedNextActions"):
        fields[key] = _texts(fields.get(key))
    fields.pop("skipped", None)
    fields["rulings"] = [_ruling(each) for each in _list(fields.get("rulings"))]
    verdict = _convert(fields, Verdict, "verdict")
    has_critical = any(each.severity.lower() == "critical" for each in verdict.findings)
    if verdict.verdict == "passed" and (has_critical or verdict.missing_artifacts):
        raise _unreadable("verdict", say("problem.reply.contradiction"))
    return verdict


def read_signal(text: str) -> Signal:
    """An adapter is a program, so its answer must be one JSON object and nothing else."""
    try:
        fields = msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise _unreadable("answer", say("problem.reply.not_one_object", error=error)) from None
    fields = _normalised({"status": None, **fields}, "status")
    if fields["status"] not in ("pending", "passed", "failed"):
        raise _unreadable("answer", say("problem.reply.status"))
    fields["outcome"] = _text(fields.get("outcome")).lower()
    return _convert(fields, Signal, "answer")


def clipped(findings: list[Finding]) -> tuple[Finding, ...]:
    return tuple(
        Finding(clip(each.issue, 1000), clip(each.severity, 20), clip(each.file, 500), each.line)
        for each in findings[:MAX_FINDINGS]
    )


def _normalised(fields: dict[str, Any], choice: str) -> dict[str, Any]:
    return {
        **fields,
        choice: str(fields[choice]).strip().lower(),
        "summary": _text(fields.get("summary")),
        "commitMessage": _text(fields.get("commitMessage")),
        "findings": [_finding(each) for each in _list(fields.get("findings"))],
    }


def _finding(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict) or not value.get("issue"):
        return {"issue": _text(value)}
    line = re.match(r"\d{1,9}", str(value.get("line")))
    texts = {key: _text(value.get(key)) for key in ("issue", "severity", "file")}
    return {**texts, "line": int(line[0]) if line else None}


def _ruling(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    word, reason = _text(value.get("ruling")).lower(), _text(value.get("reason"))
    return {"tests": _texts(value.get("tests")), "ruling": word, "reason": reason}


def _list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [value] if value else []


def _texts(value: Any) -> list[str]:
    return [text for each in _list(value) if (text := _text(each))]


def _text(value: Any) -> str:
    """Any JSON value as text that can be stored: JSON allows NULs and half characters."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return "" if value is None else storable(text).strip()


def _convert(fields: dict[str, Any], shape: type[Shape], what: str) -> Shape:
    try:
        return msgspec.convert(fields, shape)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise _unreadable(what, say("problem.sentence", problem=error)) from None


def _unreadable(what: str, problem: Message) -> BadInput:
    return BadInput(f"invalid_{what}", problem=problem)
