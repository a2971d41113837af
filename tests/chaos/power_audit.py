"""What must be on the disk after a power cut, byte for byte."""

import io
import json
import subprocess
import tarfile

from kanban.store import journal
from kanban.store.layout import RunDir


def faults(world, acknowledged, base, is_cut):
    """These hold before any recovery, too. `base` has the files that every run started from."""
    # A cut can leave git's lock on a ref of a run's. It stops `git gc` until that run has ended.
    # One that `land` leaves on the user's branch stays until the next `land`.
    signs = ("refs/**/kanban/**/*.lock", "kanban-landing/*.lock")
    is_locked = is_cut and any(any((world.repo / ".git").glob(sign)) for sign in signs)
    for command in (["fsck", "--no-dangling"], *([] if is_locked else [["gc", "--quiet"]])):
        if (done := _git(world, *command)).returncode:
            yield f"git {command[0]} fails: {(done.stderr + done.stdout).decode()[:500]}"
    found = {path.name: RunDir(path) for path in world.runs_dir.glob("run_*")}
    yield from (f"{run_id} was acknowledged, and is gone" for run_id in acknowledged - found.keys())
    for run_id, directory in found.items():
        for fault in _of_run(world, directory, acknowledged.get(run_id, ()), base):
            yield f"{run_id}: {fault}"


def expected_files(directory, base):
    """What the run's branch must hold, going by which attempts ended well."""
    run, files = journal.load(directory), dict(base)
    for task in run.tasks.values():
        if not (task.is_work and task.result):
            continue
        attempt = task.attempts[-1]
        if attempt.child:
            files = expected_files(directory.beside(attempt.child), files)
        elif attempt.lease:
            files["pulled"] = task.result.summary
        else:
            files |= _written(run, task, attempt, base)
            del files[f"old/{task.id}"]
            if task.id.startswith("clash"):
                lines = [*files["shared"].splitlines(keepends=True), f"{run.run_id} {task.id}\n"]
                files["shared"] = "".join(sorted(lines))
    return files


def files_in(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(path): _read(folder / path) for path in paths if path.parts[0] != ".git"}


def differences(found, *allowed):
    """Each file that is as in none of `allowed`."""
    for name in sorted(set(found).union(*allowed)):
        if found.get(name) not in [files.get(name) for files in allowed]:
            yield f"{name} holds {found[name][-60:]!r}" if name in found else f"{name} is missing"


def _of_run(world, directory, acknowledged, base):
    run, history = journal.load(directory), directory.journal.read_text()
    yield from (
        f"{each!r} was acknowledged, and lost" for each in acknowledged if each not in history
    )
    if ("A part." if run.parent else "Do the job.") not in _read(directory.task_text):
        yield "task.md is not whole"
    if _git(world, "merge-base", "--is-ancestor", run.tip, run.branch).returncode:
        yield "its branch lacks its commit"
    if not run.parent:
        wrong = differences(_files_at(world, run.tip), expected_files(directory, base))
        yield from (f"on its branch, {each}" for each in wrong)
    for task in run.tasks.values():
        for attempt in task.attempts:
            if attempt.ending and not attempt.child:
                for fault in _of_attempt(world, directory, run, task, attempt, base):
                    yield f"{task.id} {attempt.number} ({attempt.ending.kind}): {fault}"


def _of_attempt(world, directory, run, task, attempt, base):
    ending, kept = attempt.ending, files_in(directory.attempt(task, attempt.number))
    if ending.edits:
        if not _git(world, "for-each-ref", f"--points-at={ending.edits}", "refs/kanban").stdout:
            yield "no ref holds its edits"
        patch = _git(world, "diff", "--binary", f"{ending.edits}^", ending.edits).stdout
        if kept.get("edits.patch") != patch.decode(errors="replace"):
            yield "edits.patch is not whole"
    if ending.kind == "lost" or (task.trial and ending.kind == "stopped"):
        return
    is_meant_to_fail = (task.id, attempt.number) == ("flaky", 1)
    if ending.kind not in ("ok", "conflict") and not is_meant_to_fail:
        yield f"the cut counted against it: {ending.reason}"
        return

    me, answer = f"{run.run_id} {task.id} {attempt.number}", kept.get("last_message.md", "")
    if task.kind in ("check", "trial"):
        if task.outcome not in ("passed", "ran") or "checked" not in kept.get("check.log", ""):
            yield f"it {task.outcome}, and check.log holds {kept.get('check.log')!r}"
    elif task.kind != "work" or attempt.lease:
        try:
            json.loads(answer)
        except ValueError:
            yield f"its answer is {answer[:60]!r}"
    else:
        if answer != me:
            yield f"its answer is {answer[:60]!r}"
        for name in ("prompt.md", "events.jsonl"):
            if not kept.get(name) or "\0" in kept[name]:
                yield f"{name} is not whole"
        if ending.kind == "ok":
            for name in task.expected_artifacts:
                if (artifact := kept.get(f"artifacts/{name}")) != f"{me}\n":
                    yield f"its artifact is {artifact!r}"
            if (output := files_in(directory.outputs(task)).get("notes/output")) != f"{me}\n":
                yield f"its output is {output!r}"
        elif (
            not _written(run, task, attempt, base).items() <= _files_at(world, ending.edits).items()
        ):
            yield "the edits that were set aside are not whole"


def _written(run, task, attempt, base):
    """The files as power_worker.sh leaves them, besides `shared`."""
    line = f"{run.run_id} {task.id} {attempt.number}\n"
    edited = {name: base[name] + line for name in base if name.startswith(f"src/{task.id}/")}
    return edited | {f"{task.id}.log": line, f"new/{task.id}/artifact": line}


def _files_at(world, commit):
    if (done := _git(world, "archive", str(commit))).returncode:
        return {}
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        files = (each for each in archive if each.isfile())
        return {each.name: archive.extractfile(each).read().decode() for each in files}


def _git(world, *args):
    return subprocess.run(["git", *args], cwd=world.repo, env=world.env, capture_output=True)


def _read(path):
    return path.read_bytes().decode(errors="replace")
