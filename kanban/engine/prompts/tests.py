"""What prompts say about tests: those that failed before, fail now, or need a ruling."""

import textwrap
from contextlib import closing
from itertools import islice

from kanban.core.model.proof import Breach
from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.core.proof import rulings
from kanban.core.scheduling import trials
from kanban.core.text import clip, listing
from kanban.engine.evidence import checks, proof_lines, run_proof
from kanban.engine.prompts.templates import SECTION_CAP, fill, section
from kanban.locales import english
from kanban.store import attempt_files, run_files
from kanban.store.layout import RunDir

MOST_TESTS = 30
MOST_FILES = 200
DIFF_LINES = 1000


def red_before(directory: RunDir, run: Run) -> str:
    """Nothing waits for a baseline, so an early worker is told only that there will be one."""
    lines = []
    for task in {each.commands: each for each in trials.baselines(run)}.values():
        command, ending = clip(task.commands[0], 200), task.endings[-1] if task.endings else None
        if task.outcome != "ran" or not ending:
            lines.append(f"`{command}`: not known yet. To find out, run it before you edit.")
            continue
        cases = run_files.test_results(directory, task)
        if red := [name for name, case in cases.items() if case.is_red]:
            lines.append(f"`{command}`: {listing(red, MOST_TESTS)}")
        elif ending.exit_code:
            lines.append(f"`{command}`: it fails as a whole, so passing it is a goal of the job.")
    title = (
        "Unless the job asks for it to pass, a test that failed before the job may go on failing,\n"
        "and so may the command that runs it. Its other steps must pass: if that failure keeps\n"
        "them from running, run them yourself. What failed before:"
    )
    return section(title, lines)


def failing(directory: RunDir, check: Task) -> str:
    """For a fixer. Empty unless the check has tests that fail."""
    if not (check.result and check.result.proof and check.result.proof.failed):
        return ""
    cases = run_files.proof_details(directory, check).failing
    shown = list(islice(cases.items(), MOST_TESTS))
    room = SECTION_CAP // 2 // max(len(shown), 1)
    lines = [f"\n### {name}\n\n{_quoted(clip(case.message, room))}" for name, case in shown]
    if more := len(cases) - len(shown):
        path = directory.attempt(check) / attempt_files.PROOF
        lines.append(f"\nAnd {more:,} more, which are under `failing` in {path}")
    return "\n".join([*lines, f"\nIts whole output: {checks.log_of(directory, check)}"])


def refused(run: Run) -> str:
    """For a fixer, after the judge or the user has refused them."""
    standing = rulings.standing(run)
    found = [
        each
        for task in run.of_kind("check")
        if task.result and task.result.proof and run.is_about_tip(task)
        for each in task.result.proof.breaches
        if (made := standing.get((each.name, each.kind))) and not made[0].accepted
    ]
    if not found:
        return ""
    title = (
        "Restore these tests to their original form, and fix the code so that they pass. If the\n"
        "job itself changes what one expects, change only that, and say so in your summary."
    )
    return f"\n## Refused\n\n{title}\n\n" + "\n".join(map(_breach, dict.fromkeys(found)))


def to_rule_on(directory: RunDir, run: Run, judge: Task) -> str:
    if not (breaches := rulings.before_judge(run, judge)):
        return ""
    listed = "\n".join(map(_breach, breaches))
    return fill("rulings", breaches=listed, diff=_changes_to_tests(directory, run, breaches))


def _breach(breach: Breach) -> str:
    lines = [f"### {breach.name}\n", english(proof_lines.breach(breach))]
    if breach.kind == "helper":
        lines.append(
            "The old tests were run with the new version of it. Accept this if it is part of the\n"
            "product, if it checks all that it did before, or if the job calls for the change."
        )
    if breach.failed_before and breach.kind != "still_failing":
        lines.append("It failed on the starting commit too.")
    if breach.message:
        is_about_original = breach.kind not in ("still_failing", "unreached", "unproved")
        which = "The original says" if is_about_original else "It says"
        lines += [
            f"{which}{', for the first' if breach.count > 1 else ''}:\n",
            _quoted(breach.message),
        ]
    return "\n".join(lines) + "\n"


def _changes_to_tests(directory: RunDir, run: Run, breaches: list[Breach]) -> str:
    """The diff of the breaches' own files comes first, as the rest may be cut off."""
    assert run.source and run.tip
    details = (run_files.proof_details(directory, check) for check, _ in run_proof.checks(run))
    changed = dict.fromkeys(path for each in details for path in each.test_files)
    changed |= {each.file: None for each in breaches if each.kind == "helper"}
    if not changed:
        return "No test, fixture or test configuration was changed.\n"
    own = {each.file for each in breaches}
    repository, patch = run_files.repository(directory, run), b""
    for paths in ([p for p in changed if p in own], [p for p in changed if p not in own]):
        if paths:
            with closing(repository.diff(run.source.base, run.tip, paths[:MOST_FILES])) as lines:
                patch += b"".join(islice(lines, DIFF_LINES))
    text = _quoted(clip(patch.decode(errors="replace"), SECTION_CAP))
    return f"The changes to tests, fixtures and test configuration (cut off if long):\n\n{text}\n"


def _quoted(text: str) -> str:
    return textwrap.indent(text.rstrip(), "    ")
