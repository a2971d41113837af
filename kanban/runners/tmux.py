"""Showing a run in the user's tmux. Panes only follow logs: closing one ends no agent."""

import shlex
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from kanban.core.errors import BadInput, KanbanError
from kanban.core.model.run import Run
from kanban.core.model.settings import Settings
from kanban.core.model.task import Task
from kanban.core.model.team import Team
from kanban.locales import explain
from kanban.runners.protocol import Runner
from kanban.store.layout import RunDir
from kanban.system import files, posix

PANES_KEPT = 5  # in one window; beyond that, a finished worker's pane is used again
OVERVIEW = "-overview"  # no task's id starts with a dash
TRIALS = "trials"
_WINDOWS = {"plan": "planner", "judge": "judge", "check": "checks", "trial": TRIALS}
_PRINT = ("-P", "-F", "#{pane_id}")


class Tmux(Runner):
    def check(self, team: Team, settings: Settings) -> list[str]:
        if not shutil.which("tmux"):
            raise BadInput("tmux_not_found")
        return []

    def after_launch(self, directory: RunDir, run: Run, task: Task) -> None:
        """A failure is recorded in `tmux.json`, and does not hold up the attempt."""
        attempt_dir, session = directory.latest_attempt(task), _session(directory)
        if run.stopped or (attempt_dir / "tmux.json").exists():
            return
        window = _WINDOWS.get(task.kind) or task.batch or task.stage
        number = str(task.attempts[-1].number)
        script = attempt_dir / "run.sh"
        script.write_text(
            _script(directory, "logs", directory.id, task.id, "--attempt", number, "-f")
        )
        script.chmod(0o755)
        record = {"sessionName": session, "windowName": window}
        record["attachCommand"] = _attach_command(directory)
        try:
            pane = record["target"] = _place(directory, run, task, window, ["/bin/sh", str(script)])
            _label(pane, task.id, window)
        except (KanbanError, OSError, subprocess.TimeoutExpired) as error:
            record["error"] = explain(error)
        files.write_json(attempt_dir / "tmux.json", record)

    def attach_command(self, directory: RunDir, run: Run) -> str | None:
        return _attach_command(directory) if run.attempt_count and not run.stopped else None

    def close(self, directory: RunDir) -> None:
        if (directory / "overview.sh").exists():
            with suppress(KanbanError, OSError, subprocess.TimeoutExpired):
                _tmux("kill-session", "-t", f"={_session(directory)}")


RUNNER = Tmux()


def _attach_command(directory: RunDir) -> str:
    return f"tmux attach -t {_session(directory)}"


def _session(directory: RunDir) -> str:
    return f"kanban-{directory.id}"


def _place(directory: RunDir, run: Run, task: Task, window: str, command: list[str]) -> str:
    panes = [(pane, shown) for pane, shown, place in _panes(directory) if place == window]
    if not panes and task.kind == "work":
        pane = _new_window(directory, window, ["/bin/sh", str(_overview(directory))])
        _label(pane, OVERVIEW, window)
        panes = [(pane, OVERVIEW)]
    busy = {OVERVIEW, *(each.id for each in run.running() if each is not task)}
    if len(panes) > PANES_KEPT and (idle := [pane for pane, shown in panes if shown not in busy]):
        _tmux("respawn-pane", "-k", "-t", idle[0], *command)
        return idle[0]
    if panes:
        with suppress(KanbanError):  # no room for another pane
            pane = _tmux("split-window", "-d", "-t", panes[-1][0], *_PRINT, *command)
            _tmux("select-layout", "-t", pane, "tiled")
            return pane
    return _new_window(directory, window, command)


def _panes(directory: RunDir) -> list[list[str]]:
    with suppress(KanbanError):  # no session yet
        fields = "#{pane_id} #{@kanban_task} #{@kanban_window}"
        found = _tmux("list-panes", "-s", "-t", f"={_session(directory)}:", "-F", fields)
        return [line.split(" ", 2) for line in found.split("\n")]
    return []


def _new_window(directory: RunDir, name: str, command: list[str]) -> str:
    _overview(directory)
    session = _session(directory)
    if _panes(directory):
        behind = ["-d"] if name == TRIALS else []  # the agents stay in view
        return _tmux("new-window", *behind, "-t", f"={session}:", "-n", name, *_PRINT, *command)
    size = ("-x", "200", "-y", "50")
    return _tmux("new-session", "-d", "-s", session, "-n", name, *size, *_PRINT, *command)


def _label(pane: str, task_id: str, window: str) -> None:
    _tmux(
        *("set-option", "-p", "-t", pane, "--", "@kanban_task", task_id, ";"),
        *("set-option", "-p", "-t", pane, "@kanban_window", window),
    )


def _overview(directory: RunDir) -> Path:
    path = directory / "overview.sh"
    if not path.exists():
        files.write(path, _script(directory, "status", directory.id, "--watch"))
    return path


def _script(directory: RunDir, *arguments: str) -> str:
    argv = posix.python_module("kanban", *arguments, "--runs-dir", str(directory.path.parent))
    return (
        f"#!/bin/sh\n{shlex.join(argv)}\nprintf '\\nPress Enter to close this pane.'\nread -r _\n"
    )


def _tmux(*arguments: str) -> str:
    done = subprocess.run(
        ["tmux", "-u", *arguments],
        cwd="/",
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=10,
    )
    if done.returncode:
        raise KanbanError("tmux_failed", command=arguments[0], said=done.stderr.strip())
    return done.stdout.removesuffix("\n")
