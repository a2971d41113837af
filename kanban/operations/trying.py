"""`try`: a person's shell or command in a throwaway copy of a run's code. Only for a terminal."""

import os
from collections.abc import Sequence
from pathlib import Path

from kanban.core import commands
from kanban.core.errors import Refused
from kanban.core.messages import Message, say
from kanban.core.model.run import Run
from kanban.engine.executors import local_spec, places
from kanban.locales import english
from kanban.runners import shell, trying
from kanban.runners.attempt_spec import AttemptSpec
from kanban.sandbox import choice
from kanban.store import journal, run_files
from kanban.store.index import short_id
from kanban.store.layout import RunDir
from kanban.views import diffs


def try_code(
    directory: RunDir, task_id: str | None, command: Sequence[str], report: trying.Reporter
) -> int:
    """With no command, the user's shell. Returns the exit code."""
    run = journal.load(directory)
    run_files.repository(directory, run)  # refuses a run in place, and one with no repository
    if run.settings.sandbox:
        choice.require(directory.path)
    commit, argv = _commit(run, task_id), command or [os.environ.get("SHELL") or "/bin/sh"]
    if len(command) == 1 and len(command[0].split()) > 1:
        argv = shell.argv(command[0], os.environ.get("PATH"))
    notes = [] if task_id else _not_included(run)
    for sentence in (*_introduction(run, commit, is_shell=not command), *notes):
        report(english(sentence))
    with trying.new_folder(directory.path.parent) as folder:
        return trying.run(folder, _spec(directory, run, commit, folder), argv, report)


def _commit(run: Run, task_id: str | None) -> str:
    assert run.tip
    if not task_id:
        return run.tip
    task = commands.find_task(run, task_id)
    if commit := diffs.saved_commit(task):
        return commit
    if task.status == "running" and (child := task.attempts[-1].child):
        raise Refused("nothing_to_try.child", task=task.id, child=child)
    raise Refused("nothing_to_try", task=task.id, status=task.status, run=run.run_id)


def _not_included(run: Run) -> list[Message]:
    is_at_work = any(task.kind == "work" for task in run.running())
    return [*diffs.elsewhere(run), *([say("try.at_work")] if is_at_work else [])]


def _introduction(run: Run, commit: str, is_shell: bool) -> list[Message]:
    sentences = [say("try.preparing", commit=commit[:10])]
    if steps := [each for each in (run.settings.install, run.settings.setup) if each]:
        sentences.append(say("try.steps", commands=steps))
    if not run.settings.sandbox:
        sentences.append(say("try.no_sandbox"))
    return [*sentences, say("try.shell")] if is_shell else sentences


def _spec(directory: RunDir, run: Run, commit: str, folder: Path) -> AttemptSpec:
    settings, checkout = run.settings, places.holding(directory, run, commit, folder / "top")
    return AttemptSpec(
        agent=None,
        call=None,
        cwd=str(places.workspace_in(checkout, run)),
        run_dir=directory.path,
        env={
            "KANBAN_TRYING": short_id(directory),
            # With the user's own, `docker compose down -v` would delete their volumes.
            "COMPOSE_PROJECT_NAME": f"kanban-try-{os.urandom(5).hex()}",
        },
        timeout=settings.timeout,
        idle_timeout=settings.idle_timeout,
        checkout=checkout,
        is_sandboxed=settings.sandbox,
        expose=settings.expose,
        install=local_spec.install_for(directory, run, may_run=True),
        setup=settings.setup,
        check_timeout=settings.verify_timeout,
        supervisor_pipe="",
        supervisor_argv=[],
    )
