"""The prompt of a judge that compares two candidates. It names no lane, model or number."""

import textwrap
from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.core.text import clip, count
from kanban.core.workflow import candidates
from kanban.engine.prompts import given
from kanban.engine.prompts.templates import SECTION_CAP, fill, section
from kanban.store import attempt_files, run_files
from kanban.store.layout import RunDir
from kanban.system import files

DIFF_LINES = 3_000


def write_patches(directory: RunDir, run: Run, task: Task) -> None:
    repository = run_files.repository(directory, run)
    for name, task_id in zip(attempt_files.COMPARED, task.depends_on, strict=True):
        commit, path = candidates.work(run.tasks[task_id]).commit, directory.latest_attempt(task)
        repository.write_diff(f"{commit}^", commit, path / name, binary=True)


def prompt(directory: RunDir, run: Run, task: Task) -> str:
    return fill(
        "compare",
        job=run_files.task_text(directory),
        added=given.feedback(run, task),
        a=_solution(directory, run, task, 0),
        b=_solution(directory, run, task, 1),
    )


def _solution(directory: RunDir, run: Run, task: Task, side: int) -> str:
    own, rival = (run.tasks[task.depends_on[each]] for each in (side, 1 - side))
    commit = candidates.work(own).commit
    with closing(run_files.repository(directory, run).diff(f"{commit}^", commit)) as lines:
        patch = clip(b"".join(islice(lines, DIFF_LINES)).decode(errors="replace"), SECTION_CAP)
    proved = files.read_json(directory.attempt(own) / run_files.PROVED, list[str]) or []
    path = directory.latest_attempt(task) / attempt_files.COMPARED[side]
    parts = [
        f"## Solution {'AB'[side]}\n",
        section("What its checks showed:", proved),
        section("Tests across solutions:", list(_across(run, own, rival, side))),
        f"Its diff, cut off if long. The whole is in {path}\n",
        textwrap.indent(patch, "    "),
    ]
    return "\n".join(filter(None, parts))


def _across(run: Run, own: Task, rival: Task, side: int) -> Iterator[str]:
    name, rivals_name = "AB"[side], "BA"[side]
    if found := candidates.cross_test(run, rival, own):
        failures = "".join(
            f"\n  - {each.file}\n{textwrap.indent(each.issue.rstrip(), ' ' * 8)}"
            for each in found.failures
        )
        yield {
            "passed": f"{name}'s code passes {rivals_name}'s tests.",
            "failed": f"{name}'s code fails {found.failed:,} of {rivals_name}'s tests:{failures}",
            "unknown": f"{rivals_name}'s tests could not be run on {name}'s code.",
        }[found.outcome]
    others = [each for each in candidates.contenders(run) if each.id not in (own.id, rival.id)]
    sentences = {
        f"{name}'s code passes the tests of": [(each, own) for each in others],
        f"{name}'s tests pass on the code of": [(own, each) for each in others],
    }
    for start, pairs in sentences.items():
        tried = filter(None, (candidates.cross_test(run, *pair) for pair in pairs))
        if known := [each.outcome for each in tried if each.outcome != "unknown"]:
            yield f"{start} {known.count('passed')} of {count(len(known), 'other solution')}."
