"""When a run must ask a person before it goes on to a stage."""

import re
from collections.abc import Iterator

from kanban.core.model.run import Finding, Run, Task, TaskSpec
from kanban.core.text import count
from kanban.core.workflow.protocol import END

CHECK = "check"  # the severity of a finding that is a failed check's output
SAME_WORDS = 0.7  # the share of words that makes two findings in one file the same finding
# What changes although the fault does not: line numbers, timings and addresses.
_INCIDENTAL = re.compile(r"(\blines? |:|\bl|第 ?)\d+(-\d+)?|\d+\.\d+ ?m?s?|\d+ ?m?s\b|0x[0-9a-f]+")

Reasons = Iterator[tuple[str, str]]  # each a code and a sentence


def gate_before(run: Run, target: str, outcome: str, causes: list[Task]) -> TaskSpec | None:
    if target == "work" and run.settings.plan_approval:
        question = f"The plan has {count(len(run.of_kind('work')), 'task')} and needs approval."
        routes = {"approved": target, "rejected": END}
        return TaskSpec(
            "approval", "gate", "Approve the plan", "gate", note=question, routes=routes
        )

    reasons = [*_wide_fixes(run), *_reasons_against_round(run, target, outcome, causes)]
    if not reasons:
        return None
    codes = tuple(dict.fromkeys(code for code, _ in reasons))
    # Follow-ups are only proposals: without them, the work can still be checked and judged.
    rejected = "check" if target == "follow-up" and "wide" not in codes else END
    return TaskSpec(
        "escalation",
        "gate",
        "Decide how to go on",
        "gate",
        depends_on=tuple(task.id for task in causes),
        note=" ".join(sentence for _, sentence in reasons),
        causes=codes,
        routes={"approved": target, "rejected": rejected},
    )


def _wide_fixes(run: Run) -> Reasons:
    for task in run.current_tasks() if run.stage in ("fix", "follow-up") else []:
        changed = (task.result and task.result.changed_files) or 0
        if changed >= run.settings.escalate_files:
            yield "wide", f"The task {task.id} touched {count(changed, 'file')}: wide for a fix."


def _reasons_against_round(run: Run, target: str, outcome: str, causes: list[Task]) -> Reasons:
    if target not in ("fix", "follow-up"):
        return
    settings, rounds = run.settings, run.round - run.revised_at_round
    if outcome == "blocked":
        yield "undecided", "The judge cannot decide without you."
    for task in causes:
        proposed = len(task.result.follow_ups) if task.result else 0
        if proposed >= settings.escalate_follow_ups:
            yield "growing", f"The task {task.id} proposes {count(proposed, 'follow-up')}."
    repeated = overlap(findings(run, run.round), findings(run, run.round - 1))
    if target == "fix" and rounds and repeated >= settings.escalate_overlap:
        if run.stage == "check":
            yield "same_checks", "The checks fail just as they did before the last fix."
        else:
            yield "same_findings", "The judge's findings are the same as before the last fix."
    if rounds >= settings.max_rounds:
        left = "follow-ups are still open" if target == "follow-up" else "the work has not passed"
        yield "spent", f"After {count(rounds, 'round')} of fixes, {left}."


def findings(run: Run, round: int) -> list[Finding]:
    results = (task.result for task in run.tasks.values() if task.round == round)
    return [finding for result in results if result for finding in result.findings]


def overlap(now: list[Finding], before: list[Finding]) -> float:
    """The share of the findings, of the round that had more, that both rounds have."""
    if not now or not before:
        return 0
    return sum(any(_same(new, old) for old in before) for new in now) / max(len(now), len(before))


def _same(first: Finding, second: Finding) -> bool:
    one, other = _words(first), _words(second)
    # Test output is mostly boilerplate, so any difference in it counts as progress.
    needed = 1 if first.severity == CHECK else SAME_WORDS
    return (
        first.file == second.file
        and len(one & other) >= needed * len(one | other)
        and not any(word.isdigit() for word in one ^ other)  # "5 failed" is not "4 failed"
    )


def _words(finding: Finding) -> set[str]:
    """Scripts that have no spaces count by character."""
    return set(re.findall(r"[a-z0-9_]+|[^\x00-\x7f]", _INCIDENTAL.sub(" ", finding.issue.lower())))
