"""A `verify` check's result, which comes from its tests and from its trials."""

from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from kanban.core.errors import KanbanError
from kanban.core.messages import Message, say
from kanban.core.model.proof import Case, Cases, Details, Proof, TrialCode
from kanban.core.model.run import Run
from kanban.core.model.task import Confinement, Finding, Result, Task, TaskSpec
from kanban.core.proof import summary
from kanban.core.proof.comparison import Comparison, Diff, Outcome
from kanban.core.scheduling import trials
from kanban.core.text import clip, storable
from kanban.core.workflow import escalation
from kanban.engine.results import failures
from kanban.locales import english
from kanban.runners import attempt_spec
from kanban.store import attempt_files, run_files
from kanban.store.layout import RunDir
from kanban.system import files, log
from kanban.workspace.git import Git
from kanban.workspace.testing import mixes

MOST_FINDINGS = 20
MOST_CROSS_FINDINGS = 5


def early_trials(directory: RunDir, run: Run, check: Task) -> list[TaskSpec]:
    """The trials that can run beside a check. The baseline tells which files hold tests."""
    if not trials.can_start_beside(run, check):
        return []
    with log.logged(f"Swapping the tests for {check.id}", KanbanError):  # `conclude` tries again
        baselines = [_outcome(directory, run, t) for t in trials.of_check(run, check) if t.result]
        if mixed := _mixes(directory, run, check, baselines):
            commits = _commits(run, check, mixed)
            return [trials.for_check(run, check, c, commits[c]) for c in _diff(run, mixed).mixes]
    return []


def conclude(directory: RunDir, run: Run, check: Task) -> Result | list[TaskSpec]:
    """The check's result, or the trials that it needs first."""
    first, done = _outcome(directory, run, check), trials.of_check(run, check)
    tried = defaultdict[TrialCode, list[Outcome]](list)
    tried["base"] = [_outcome(directory, run, task) for task in done if task.is_baseline]
    mixed = _mixes(directory, run, check, [first, *tried["base"]])
    commits, last_run = _commits(run, check, mixed), check
    for task in done:
        assert task.trial
        code = task.trial.code
        # An early trial is of no use if the check has since reported tests in other files.
        if code != "base" and task.trial.commit == commits[code]:
            tried[code].append(_outcome(directory, run, task))
            last_run = task if code == "again" and task.outcome == "ran" else last_run
    if last_run is check and tried["again"]:  # the second run came to nothing
        tried["again"] = [first]
    compared = Comparison(clip(check.commands[0], 200), first, tried, mixed and _diff(run, mixed))
    if codes := compared.trials_needed():
        return [trials.for_check(run, check, code, commits[code]) for code in codes]
    return _result(directory, run, check, last_run, compared, mixed)


def _result(
    directory: RunDir,
    run: Run,
    check: Task,
    last_run: Task,
    compared: Comparison,
    mixed: mixes.Mixes | None,
) -> Result:
    """`last_run` is the check, or its rerun."""
    seen = attempt_spec.observation(directory.latest_attempt(last_run))
    details = Details(compared.failing, flaky=compared.flaky)
    result = replace(by_exit_code(directory, run, last_run), commit=check.attempts[-1].start)
    if compared.has_failed:
        result = _failure(directory, run, check, compared, result)
    elif seen.changed:
        why = failures.changed_tracked_files(check.commands[0], seen.changed)
        finding = Finding(english(why), escalation.CHECK, clip(check.commands[0], 200))
        result = _with_summary(
            replace(result, outcome="failed", findings=(finding,)), _sentence(why)
        )
    else:
        excuse = [] if compared.final.is_ok else [say("check.excused")]
        result = _with_summary(replace(result, outcome="passed", findings=()), *excuse)
        details.breaches, details.shown = compared.breaches, compared.shown
        details.fixed, details.test_files = compared.fixed, mixed.changed if mixed else []
    files.write_json(directory.latest_attempt(check) / attempt_files.PROOF, details)
    proof = summary.summarise(compared, clip(check.commands[0], 200), mixed and mixed.changes_code)
    if result.outcome != "passed":
        return replace(result, proof=replace(proof, breaches=()))
    return replace(result, proof=replace(proof, obstacle=seen.failed and seen.failed.obstacle))


def by_exit_code(directory: RunDir, run: Run, task: Task) -> Result:
    seen, settings = attempt_spec.observation(directory.latest_attempt(task)), run.settings
    sandbox = Confinement("none", network=True, expose=())
    if seen.sandbox and seen.sandbox != "none":
        sandbox = Confinement(seen.sandbox, settings.network, settings.expose)
    result = Result("passed", "", task.attempts[-1].start, sandbox=sandbox)
    if not (failed := seen.failed):
        return replace(result, rewritten=tuple(seen.changed[:50]))
    why = failures.why_command_failed(run, seen)
    output = storable(files.tail(directory.latest_attempt(task) / failed.log, 1000))
    text = english(why) if failed.exit.ok else output
    finding = Finding(text, escalation.CHECK, clip(failed.command, 200))
    return _with_summary(replace(result, outcome="failed", findings=(finding,)), _sentence(why))


def result_of_trial(directory: RunDir, run: Run, task: Task) -> Result:
    seen = attempt_spec.observation(directory.latest_attempt(task))
    outcome = _outcome(directory, run, task)
    if seen.failed and seen.failed.log == attempt_files.SETUP_LOG:
        return _with_summary(Result("unknown"), failures.why_command_failed(run, seen))
    said = say("trial.passed" if outcome.is_ok else "trial.failed")
    if outcome.problem:
        said = _sentence(failures.why_command_failed(run, seen))
    elif outcome.cases:
        passed = sum(map(outcome.passes, outcome.cases))
        said = say("trial.counts", passed=passed, failed=len(outcome.red))
        if not (outcome.exited_with_0 or outcome.hiding):
            said = say("list.sentences", items=[said, say("trial.other_step")])
    cached = [say("trial.cached")] if seen.is_cached else []
    result = _with_summary(Result("ran", commit=task.attempts[-1].start), said, *cached)
    return (
        _with_differences(directory, run, task, outcome, result) if task.is_cross_test else result
    )


def _with_differences(
    directory: RunDir, run: Run, task: Task, outcome: Outcome, result: Result
) -> Result:
    """Adds the tests that fail on this code, and not on their own candidate's."""
    own = Outcome(True, run_files.test_results(directory, run.tasks[task.depends_on[0]]))
    failing = {n: case for n, case in outcome.aligned_to(own).red.items() if n not in own.red}
    if not failing and (outcome.problem or not (outcome.is_ok or outcome.red)):
        failing = {task.name: Case("failed", message=outcome.problem or "The check fails.")}
    findings = _as_findings(failing, MOST_CROSS_FINDINGS)
    proof = Proof(by_name=outcome.has_tests, has_baseline=False, failed=len(failing))
    return replace(result, proof=proof, findings=findings)


def _outcome(directory: RunDir, run: Run, task: Task) -> Outcome:
    if task.result and task.outcome != "ran":
        return Outcome(False, {}, task.result.summary)
    seen = attempt_spec.observation(directory.latest_attempt(task))
    cases, failed = run_files.test_results(directory, task), seen.failed
    if failed and (failed.exit.cause != "exited" or failed.log == attempt_files.SETUP_LOG):
        return Outcome(False, cases, english(failures.why_command_failed(run, seen)))
    if failed and not failed.exit.ok:
        return Outcome(False, cases, only_tests_failed=failed.only_in_tests)
    return Outcome(True, cases)


def _failure(
    directory: RunDir, run: Run, check: Task, compared: Comparison, by_exit: Result
) -> Result:
    command, failing = clip(check.commands[0], 200), compared.failing
    name, findings = say("check.name", command=command), by_exit.findings
    said = [by_exit.wording] if by_exit.wording else []
    if compared.ran_no_test and not compared.final.problem:
        what = say("check.it") if said else name
        said.append(say("check.ran_no_test", what=what, n=len(compared.base.cases)))
        findings = findings or (Finding(english(said[-1]), escalation.CHECK, command),)
    elif failing:
        said.append(say("check.tests_failed", n=len(failing)))
        findings = _as_findings(failing, MOST_FINDINGS)
    elif compared.final.red and not (compared.final.problem or compared.final.hiding):
        said.append(say("check.other_step"))
    if _fails_as_before(directory, run, check, compared, by_exit):
        said.append(say("check.as_before"))
    return _with_summary(replace(by_exit, outcome="failed", findings=findings, rewritten=()), *said)


def _with_summary(result: Result, *sentences: Message) -> Result:
    wording = say("list.sentences", items=sentences) if sentences else None
    return replace(result, summary=english(wording), wording=wording)


def _sentence(clause: Message) -> Message:
    return say("text.sentence", text=clause)


def _as_findings(failing: Cases, most: int) -> tuple[Finding, ...]:
    return tuple(
        Finding(clip(case.message, summary.MESSAGE_IN_STATE), escalation.TEST, name)
        for name, case in list(failing.items())[:most]
    )


def _fails_as_before(
    directory: RunDir, run: Run, check: Task, compared: Comparison, by_exit: Result
) -> bool:
    base, final = compared.base, compared.final
    if base.exited_with_0 != final.exited_with_0 or base.red.keys() != final.red.keys():
        return False
    ran = (task for task in trials.of_check(run, check) if task.outcome == "ran")
    before = [by_exit_code(directory, run, task) for task in ran if task.is_baseline]
    return any(
        each.summary == by_exit.summary
        and (compared.failing or escalation.overlap(each.findings, by_exit.findings))
        for each in before
    )


def _diff(run: Run, mixed: mixes.Mixes) -> Diff:
    assert run.source
    is_only_tests = mixed.kept == run.source.base
    return Diff(mixed.changed, is_only_tests, mixed.edited, mixed.helpers, bool(run.stack))


def _commits(run: Run, check: Task, mixed: mixes.Mixes | None) -> dict[TrialCode, str | None]:
    """The commit that each of the check's trials runs on."""
    return {
        "base": run.source.base if run.source else None,
        "again": check.attempts[-1].start,
        "kept": mixed.kept if mixed else None,
        "shown": mixed.shown if mixed else None,
    }


def _mixes(directory: RunDir, run: Run, check: Task, runs: list[Outcome]) -> mixes.Mixes | None:
    if not (run.source and (commit := check.attempts[-1].start)):
        return None
    git_dir = run_files.repository(directory, run).git_dir
    known = frozenset(case.file for each in runs for case in each.cases.values()) - {""}
    folder = run_files.workspace_folder(run)
    commits = run.source.base, commit
    return _mix_once(git_dir, directory.merging, commits, run.settings.verify, folder, known)


@lru_cache(maxsize=2)  # a check is concluded again after each of its trials
def _mix_once(
    git_dir: Path,
    cwd: Path,
    commits: tuple[str, str],
    commands: tuple[str, ...],
    folder: str,
    known: frozenset[str],
) -> mixes.Mixes:
    return mixes.mix(Git(cwd, git_dir), *commits, commands, folder, known)
