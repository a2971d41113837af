"""The rules by which a loop stops and asks a person, in any workflow."""

import re
from collections.abc import Sequence

from kanban.core.messages import Message, say
from kanban.core.model.settings import Settings
from kanban.core.model.task import Finding, Task, TaskSpec

CHECK = "check"  # the severity of a finding that is a failed check's output
TEST = "test"  # that of a failed test, whose name is in `file`
SAME_WORDS = 0.7  # the share of words that makes two findings in one file the same finding
# What changes although the fault does not: line numbers, timings and addresses.
_INCIDENTAL = re.compile(r"(\blines? |:|\bl|第 ?)\d+(-\d+)?|\d+\.\d+ ?m?s?|\d+ ?m?s\b|0x[0-9a-f]+")

Reasons = list[tuple[str, Message]]  # each a cause and its sentence


def gate(reasons: Reasons, stage: str, approved: str, rejected: str) -> TaskSpec:
    return TaskSpec(
        id="escalation",
        kind="gate",
        name="Decide how to go on",
        stage=stage,
        question=say("list.sentences", items=[sentence for _, sentence in reasons]),
        causes=tuple(dict.fromkeys(code for code, _ in reasons)),
        routes={"approved": approved, "rejected": rejected},
    )


def against_follow_ups(settings: Settings, proposers: list[Task], rounds: int) -> Reasons:
    reasons = []
    for task in proposers:
        proposed = len(task.result.follow_ups) if task.result else 0
        if proposed >= settings.escalate_follow_ups:
            reasons.append(("growing", say("gate.growing", task=task.id, n=proposed)))
    return reasons + against_round(settings, rounds, "gate.spent.follow_ups")


def is_about_follow_ups(gate: Task) -> bool:
    """In a user's workflow, such a gate leads on whichever way it is decided."""
    leads_on = gate.routes.get("approved") == gate.routes.get("rejected")
    return leads_on and not {"growing", "spent"}.isdisjoint(gate.causes)


def against_round(settings: Settings, rounds: int, code: str) -> Reasons:
    if rounds < settings.max_rounds:
        return []
    return [("spent", say(code, n=rounds))]


def against_repeating(settings: Settings, now: list[Task], before: list[Task]) -> Reasons:
    """`now` has found fault with the work, and `before` did so ahead of the last fix."""
    if overlap(_findings(now), _findings(before)) < settings.escalate_overlap:
        return []
    if _failed_tests(now) < settings.escalate_overlap * _failed_tests(before):
        return []  # the findings name only the first few
    if all(task.kind == "check" for task in now if task.result and task.result.findings):
        return [("same_checks", say("gate.same_checks"))]
    return [("same_findings", say("gate.same_findings"))]


def proposals(proposers: list[Task]) -> dict[str, Task]:
    """Each follow-up once, with a task that proposed it."""
    return {text: task for task in proposers if task.result for text in task.result.follow_ups}


def _findings(tasks: list[Task]) -> list[Finding]:
    return [finding for task in tasks if task.result for finding in task.result.findings]


def _failed_tests(tasks: list[Task]) -> int:
    return sum(task.result.proof.failed for task in tasks if task.result and task.result.proof)


def overlap(now: Sequence[Finding], before: Sequence[Finding]) -> float:
    """The share of findings that both rounds have, out of the round with more."""
    if not now or not before:
        return 0
    return sum(any(_same(new, old) for old in before) for new in now) / max(len(now), len(before))


def _same(first: Finding, second: Finding) -> bool:
    if TEST in (first.severity, second.severity):
        return (first.severity, first.file) == (second.severity, second.file)
    one, other = _words(first), _words(second)
    # Test output is mostly boilerplate, so any difference in it counts as progress.
    needed = 1 if first.severity == CHECK else SAME_WORDS
    return (
        first.file == second.file
        and len(one & other) >= needed * len(one | other)
        and not any(word.isdigit() for word in one ^ other)  # "5 failed" is not "4 failed"
    )


def _words(finding: Finding) -> set[str]:
    """Chinese and other scripts without spaces count character by character."""
    return set(re.findall(r"[a-z0-9_]+|[^\x00-\x7f]", _INCIDENTAL.sub(" ", finding.issue.lower())))
