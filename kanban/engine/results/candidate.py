"""What a candidate's run came to. Its work does not land: it is kept on a ref of the parent's."""

from collections.abc import Iterator

from kanban.core import status
from kanban.core.model.proof import Cases
from kanban.core.model.run import Run
from kanban.core.model.task import Candidate, Mix, Result, Task
from kanban.core.proof import rulings
from kanban.core.text import clip
from kanban.core.workflow import candidates
from kanban.engine.evidence import proof_lines, run_proof
from kanban.engine.results.landing import SUMMARY_IN_STATE
from kanban.locales import english
from kanban.store import attempt_files, journal, run_files
from kanban.store.layout import RunDir
from kanban.system import files
from kanban.workspace.testing import mixes


def conclude(directory: RunDir, run: Run, task: Task) -> Result:
    child_dir = directory.child(task)
    child, folder = journal.load(child_dir), directory.latest_attempt(task)
    workers = [each for each in child.of_kind("work") if each.status == "completed"]
    account = "\n\n".join(run_files.report(child_dir, child, each).summary for each in workers)
    files.write(folder / run_files.ACCOUNT, account)
    work = _keep(directory, run, task, child)
    if not (work and status.succeeded(child)):
        return Result(candidates.DROPPED, clip(_why_dropped(child), 1000), candidate=work)

    checks = run_proof.checks(child)
    cases: Cases = {}
    for check, _ in checks:
        cases |= run_files.test_results(child_dir, check)
    files.write_json(folder / attempt_files.TESTS, cases)
    proved = [*proof_lines.for_run(child), *map(proof_lines.breach, rulings.breaches(child))]
    files.write_json(folder / run_files.PROVED, list(map(english, proved)))
    if any(run_files.proof_details(child_dir, check).test_files for check, _ in checks):
        suites = [check for check, proof in checks if proof.by_name] or [c for c, _ in checks]
        work.checks = tuple(check.commands[0] for check in suites)
        work.check_seconds = max(check.endings[-1].seconds for check in suites)
    work.new_tests = sum(proof.shown.count + proof.unshown for _, proof in checks if proof.by_name)
    work.breaches = sum(each.count for each in rulings.breaches(child))
    others = candidates.contenders(run)
    work.same_as = next((t.id for t in others if candidates.work(t).tree == work.tree), None)
    if not work.same_as:
        work.mixes = tuple(m for t in others for m in _mixes(directory, run, task, work, t))
    return Result(candidates.SURVIVED, clip(account, SUMMARY_IN_STATE), candidate=work)


def _keep(directory: RunDir, run: Run, task: Task, child: Run) -> Candidate | None:
    """All of its work as one commit. None if it changed nothing."""
    assert child.source and child.tip
    repository, base = run_files.repository(directory, run), child.source.base
    if not (changes := repository.stat(base, child.tip)):
        return None
    tree = repository.git("rev-parse", f"{child.tip}^{{tree}}")
    commit = repository.git.commit(tree, [base], f"{run.label}\n\nKanban-Run: {run.run_id}\n")
    repository.keep(f"candidates/{task.id}", commit)
    attempts = (attempt for each in child.of_kind("work") for attempt in each.attempts)
    return Candidate(
        commit=commit,
        tree=tree,
        lanes=tuple(dict.fromkeys(attempt.lane for attempt in attempts if attempt.lane)),
        files=len(changes),
        added=sum(each.added or 0 for each in changes),
        removed=sum(each.removed or 0 for each in changes),
    )


def _mixes(directory: RunDir, run: Run, task: Task, work: Candidate, other: Task) -> Iterator[Mix]:
    """Each candidate's tests on the other's code, unless that is just one of the two again."""
    assert run.source
    theirs = candidates.work(other)
    if not (work.checks or theirs.checks):
        return
    cases = (c for t in (task, other) for c in run_files.test_results(directory, t).values())
    mixed = mixes.mix(
        run_files.repository(directory, run).git,
        theirs.commit,
        work.commit,
        run.settings.verify,
        run_files.workspace_folder(run),
        {case.file for case in cases} - {""},
    )
    if work.checks and mixed.shown not in (work.commit, theirs.commit):
        yield Mix(tests_of=task.id, code_of=other.id, commit=mixed.shown)
    if theirs.checks and mixed.kept not in (work.commit, theirs.commit):
        yield Mix(tests_of=other.id, code_of=task.id, commit=mixed.kept)


def _why_dropped(child: Run) -> str:
    if stuck := next((task for task in child.tasks.values() if task.is_stuck), None):
        ending = stuck.endings[-1]
        return f"{stuck.id} {'asked' if ending.kind == 'blocked' else 'failed'}: {ending.reason}"
    if child.outcome == candidates.DROPPED:
        return "It had spent its share of the budget."
    failed = (task.result for task in child.proofs() if task.outcome == "failed")
    return next((each.summary for each in failed if each), "It changed nothing.")
