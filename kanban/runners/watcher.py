"""Running one program to its end, within its limits."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from kanban.runners import process_tree
from kanban.runners.attempt_spec import MARK, Exit
from kanban.sandbox.place import Launch
from kanban.store.attempt_files import ASKING, STOP
from kanban.system import flock, posix

TICK = 0.2
KILLING_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
# Time is counted in ticks no longer than this, so hours in which the machine slept do not count.
LONGEST_TICK = 2.0
MAX_OUTPUT = 2**30  # bytes. A program that repeats a prompt for ever would fill the disk
BUSY_SHARE = 0.01  # of one core; an idle Codex uses far less


class Watcher:
    def __init__(self, directory: Path, wake_pipe: posix.WakePipe, worktree: Path | None) -> None:
        self.directory, self._worktree = directory, worktree
        self.interrupted = False
        self._wake_pipe = wake_pipe
        self._adopts_orphans = posix.adopt_orphans()
        signal.set_wakeup_fd(wake_pipe.descriptor, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._interrupt)

    def told_to_end(self) -> Exit | None:
        if (self.directory / STOP).exists() or not self.directory.exists():
            return Exit(None, "stopped")
        return Exit(None, "lost") if self.interrupted else None

    def orphan_finder(
        self, leader: process_tree.Identity | None
    ) -> process_tree.OrphanFinder | None:
        if self._adopts_orphans or not leader:
            return None
        return process_tree.OrphanFinder(leader[1], self.directory, self._worktree)

    def run(
        self,
        launch: Launch,
        exit_code: Callable[[int], int],
        streams: tuple[Path, Path, Path],
        timeout: float,
        idle_timeout: float = float("inf"),
        on_start: Callable[[process_tree.Identity], None] = lambda leader: None,
        on_tick: Callable[[], None] = lambda: None,
        stop_signal: signal.Signals = signal.SIGINT,
    ) -> Exit:
        """Returns once the program and all that it started are gone."""
        if told := self.told_to_end():
            return told
        outputs = set(streams[1:])
        earlier_output = _size_of(outputs)
        with (
            open(streams[0], "rb") as stdin,
            open(streams[1], "ab") as stdout,
            open(streams[2], "ab") as stderr,
        ):
            process = subprocess.Popen(
                launch.argv,
                cwd=launch.cwd,
                env=launch.env,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        process.returncode = 0  # it is reaped below, along with adopted orphans
        leader = process_tree.identity(process.pid)
        if finder := self.orphan_finder(leader):
            finder.sessions.add(process.pid)
        on_start(leader)
        idleness = _Idleness(outputs, idle_timeout)
        elapsed, last = 0.0, time.monotonic()
        while True:
            self._wake_pipe.wait(min(TICK, max(timeout - elapsed, 0.01)))
            now = time.monotonic()
            tick = 0 if flock.is_locked(self.directory / ASKING) else min(now - last, LONGEST_TICK)
            elapsed, last = elapsed + tick, now
            codes, has_children = posix.reap()
            if process.pid in codes:
                codes[process.pid] = exit_code(codes[process.pid])
                was_killed = self.interrupted or -codes[process.pid] in KILLING_SIGNALS
                end = Exit(None, "lost" if was_killed else "exited")
                break
            on_tick()
            if finder:
                finder.follow()
            if elapsed >= timeout:
                told = Exit(None, "timeout")
            elif _size_of(outputs) - earlier_output > MAX_OUTPUT:
                told = Exit(None, "output")
            elif idleness.is_over(elapsed):
                told = Exit(None, "idle")
            if told := self.told_to_end() or told:
                end = told
                break
        if finder:
            codes |= process_tree.end(os.environ[MARK], finder=finder, first=stop_signal)
        elif has_children:
            codes |= process_tree.end(None, first=stop_signal)
        return Exit(codes.get(process.pid), end.cause, round(elapsed, 3))

    @contextmanager
    def limiting(self, seconds: float, grace: float) -> Iterator[None]:
        """Kill this process's children once time is up, for a block that waits for them itself."""

        def tick(*_: object) -> None:
            nonlocal seconds
            seconds = min(seconds, grace) - 1 if self.told_to_end() else seconds - 1
            if seconds > 0:
                return
            for process in process_tree.descendants():
                with suppress(psutil.Error):
                    process.kill()

        signal.signal(signal.SIGALRM, tick)
        signal.setitimer(signal.ITIMER_REAL, 1, 1)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _interrupt(self, *_: object) -> None:
        self.interrupted = True


class _Idleness:
    """Idle is no output and no use of the CPU anywhere in the process tree."""

    def __init__(self, outputs: set[Path], limit: float) -> None:
        self._outputs = outputs
        self._limit = limit
        self._sampled = self._active = 0.0
        self._size = 0
        self._cpu = process_tree.cpu_seconds([])

    def is_over(self, elapsed: float) -> bool:
        interval = elapsed - self._sampled
        if interval < min(self._limit / 5, 15):
            return False
        size = _size_of(self._outputs)
        cpu = process_tree.cpu_seconds(process_tree.descendants())
        if size != self._size or abs(cpu - self._cpu) > max(interval * BUSY_SHARE, 0.015):
            self._active = elapsed
        self._sampled, self._size, self._cpu = elapsed, size, cpu
        return elapsed - self._active >= self._limit


def _size_of(outputs: set[Path]) -> int:
    return sum(path.stat().st_size for path in outputs if path.exists())
