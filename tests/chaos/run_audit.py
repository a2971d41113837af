"""What must hold of one run, going by what worker.sh writes."""

import json
from collections import Counter

from kanban.core import status
from kanban.core.model.attempt import INTERRUPTED
from kanban.store import journal
from tests.chaos import trees


def name(run, task, attempt):
    return f"{run.run_id} {task.id} {attempt.number}"


def failures(run):
    """The attempts that cost their task a retry, besides the one that is meant to."""
    for task in run.tasks.values():
        for attempt in (each for each in task.attempts if each.ending):
            is_meant = (task.id, attempt.number) == ("flaky", 1)
            if not (attempt.ending.kind in (*INTERRUPTED, "ok", "conflict") or is_meant):
                yield f"{name(run, task, attempt)} has failed: {attempt.ending.reason}"


def with_its_work(directory, run, files):
    """`files`, as the tasks that are on the run's branch have changed them."""
    files = dict(files)
    for task in run.tasks.values():
        if not (task.is_work and task.status == "completed") or task.is_candidate:
            continue
        attempt = run.tasks[task.picks or task.id].attempts[-1]
        if attempt.child:
            child = directory.beside(attempt.child)
            files = with_its_work(child, journal.load(child), files)
        elif attempt.lease:
            files[f"{run.run_id}.{task.id}.pulled"] = task.result.summary
        else:
            log = f"work/{run.run_id}/{task.id}.log"
            files[log] = _log(run, task, log)
            files[f"tests/{run.run_id}.{task.id}.t"] = f"{log}\n"
            files.pop(f"old/{run.run_id[-1]}", None)
            if task.id.startswith("clash"):
                lines = {*files["shared"].splitlines(keepends=True), f"{run.run_id} {task.id}\n"}
                files["shared"] = "".join(sorted(lines))
    return files


def _log(run, task, path):
    """The edits that its last attempt was given, and that attempt's own."""
    attempt = task.attempts[-1]
    carried = trees.at(run.source.root, attempt.carried, path) if attempt.carried else {}
    return f"{carried.get(path, '')}{name(run, task, attempt)}\n"


def of_files(directory, run):
    """All that its journal names is on the disk, whole. That is so at any moment."""
    repo = run.source.root
    if not directory.task_text.read_text().strip("\0"):
        yield "task.md is not whole"
    refs = [f"refs/heads/{run.branch}"]
    if status.is_active(run) or status.should_remove_worktrees(run):
        refs.append(f"refs/kanban/{run.run_id}/merge")  # `update` moves the branch last
    if not trees.git(repo, "for-each-ref", "--contains", run.tip, *refs):
        yield "its branch lacks its commit"
    if not run.stack:
        wanted = with_its_work(directory, run, trees.at(repo, run.source.base))
        wrong = trees.differences(trees.at(repo, run.tip), wanted)
        yield from (f"on its branch, {each}" for each in wrong)
    for task in run.tasks.values():
        for attempt in task.attempts:
            if attempt.ending and not attempt.child:
                for fault in _of_attempt(directory, run, task, attempt):
                    yield f"{task.id} {attempt.number} ({attempt.ending.kind}): {fault}"


def _of_attempt(directory, run, task, attempt):
    repo, ending = run.source.root, attempt.ending
    kept = trees.in_folder(directory.attempt(task, attempt.number))
    if ending.edits:
        if not trees.git(repo, "for-each-ref", f"--points-at={ending.edits}", "refs/kanban"):
            yield "no ref holds its edits"
        patch = trees.git(repo, "diff", "--binary", f"{ending.edits}^", ending.edits)
        if kept.get("edits.patch") != patch.decode(errors="replace"):
            yield "edits.patch is not whole"
    if ending.kind != "ok":
        return

    line, answer = f"{name(run, task, attempt)}\n", kept.get("last_message.md", "")
    if task.kind in ("check", "trial"):
        if "checked" not in (log := kept.get("check.log", "")):
            yield f"check.log holds {log!r}"
    elif task.kind != "work" or attempt.lease:
        try:
            json.loads(answer)
        except ValueError:
            yield f"its answer is {answer[:60]!r}"
    elif not task.picks:
        yield from trees.lacking(kept, {"last_message.md": line.strip()})
        yield from trees.lacking(trees.in_folder(directory.outputs(task)), {"notes/output": line})
        for path in task.expected_artifacts:
            yield from trees.lacking(kept, {f"artifacts/{path}": _log(run, task, path)})
        for path in ("prompt.md", "events.jsonl"):
            if not kept.get(path) or "\0" in kept[path]:
                yield f"{path} is not whole"


def of_ending(directory, run, edits, heard):
    """For a run that has ended. `edits` are the lines that its workers say they wrote."""
    repo = run.source.root
    if trees.git(repo, "rev-parse", run.branch).decode().strip() != run.tip:
        yield "its branch is not at its commit"
    for task in run.tasks.values():
        if [each.kind for each in task.endings[:-1]].count("ok"):
            yield f"{task.id} ran again after it had finished"
    aside = trees.git(repo, "for-each-ref", "--format=%(refname)", f"refs/kanban/{run.run_id}/")
    kept = trees.git(repo, "grep", "-h", "", run.tip, *aside.split(), "--", f"work/{run.run_id}")
    for log in directory.path.glob("worker*/**/worktree/work/*/*.log"):  # git could not store these
        kept += log.read_bytes()
    yield from (f"the edit {line!r} is lost" for line in edits if f"{line}\n".encode() not in kept)
    for text, times in Counter(message.text for message in run.messages).items():
        if times > 1:
            yield f"{text!r} was recorded {times} times"
        if text not in heard and status.succeeded(run):
            yield f"{text!r} reached no agent"
    yield from _of_proof(run)


def _of_proof(run):
    """A kill must not pass for a test's result. Only a trial that was given up needs a ruling."""
    is_whole = all(task.outcome == "ran" for task in run.of_kind("trial"))
    checks = [task for task in run.of_kind("check") if task.result]
    for check in checks:
        files, proof = trees.at(run.source.root, check.result.commit), check.result.proof
        has_two_rivals = sum(path.startswith("rivals/run_") for path in files) > 1
        if (check.outcome == "failed") != has_two_rivals:
            yield f"{check.id} has {check.outcome}"
        elif proof.flaky.count or not proof.by_name or (proof.breaches and is_whole):
            yield f"the proof of {check.id} is {proof}"
    if not status.succeeded(run):
        return
    if not (checks and checks[-1].outcome == "passed" and checks[-1].result.commit == run.tip):
        yield "it has passed, and its last commit was not checked"
    elif is_whole and not run.stack:  # a stack has no `shown`
        old, new = (len(trees.at(run.source.root, c, "tests")) for c in (run.source.base, run.tip))
        proof = checks[-1].result.proof
        if (proof.kept, proof.shown.count) != (old + 1, new - old):  # one test is in check.sh
            yield f"with {old} old tests and {new} in all, its proof is {proof}"
