"""The keeper of one attempt: it prepares the worktree, runs the agent and saves the edits.

It holds a lock on the attempt's directory for as long as it lives. If it dies, another is started
in the same directory: that one ends the survivors, never starts the agent a second time, and does
whatever was left. After a reboot it only saves what it finds: any file may have lost its content.
"""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from kanban.agents import AGENTS
from kanban.agents.protocol import Agent
from kanban.config import tables
from kanban.core.errors import KanbanError
from kanban.core.model.proof import Cases
from kanban.core.text import listing, storable
from kanban.locales import explain
from kanban.runners import attempt_spec, notes, process_tree, sandboxing
from kanban.runners.attempt_spec import AttemptSpec, Exit, FailedCommand, Observation
from kanban.runners.baselines import CachedBaseline
from kanban.runners.commands import Commands
from kanban.runners.installing import Installer, set_up
from kanban.runners.prompt_file import PromptFile
from kanban.runners.recorder import Recorder
from kanban.runners.watcher import Watcher
from kanban.sandbox import choice, stale_copies, variables
from kanban.sandbox.base import Hidden, Sandbox
from kanban.sandbox.place import Launch
from kanban.store import attempt_files
from kanban.store.attempt_files import NOTES
from kanban.system import durable, files, log, posix
from kanban.workspace import artifacts, link_stand_ins, saving
from kanban.workspace.git import GitError, without_redirects
from kanban.workspace.worktree import Slot, Worktree

MAX_KEEPERS = 3  # for one attempt, in case its own program keeps killing them
UNFINISHED = 75  # the exit code of a keeper that leaves the rest to another
GIT_SECONDS = 1800
SAVING_GRACE = 60

Done = TypeVar("Done")


def warm_up() -> None:
    """Do before the fork what each keeper would otherwise do after it."""
    for shape in (AttemptSpec, notes.Note, Slot):
        msgspec.json.Decoder(shape)
    for agent in AGENTS.values():
        agent.read(b"{}")
    process_tree.identity(os.getpid())
    durable.epoch(Path("/"))
    choice.choose(Path.home())
    stale_copies.warm_up()
    # These compile their patterns.
    variables.withheld(os.environ, has_network=False)
    files.tail(Path(os.devnull), 1)


def keep(directory: Path) -> None:
    inherited = dict(os.environ)
    keeper = finish(directory)
    wake_pipe, argv = keeper.spec.supervisor_pipe, keeper.spec.supervisor_argv
    if not posix.wake(Path(wake_pipe)) and not keeper.watcher.interrupted:
        os.execve(argv[0], argv, inherited)


def finish(directory: Path) -> "_Keeper":
    spec = attempt_spec.decode((directory / attempt_files.SPEC).read_bytes())
    os.environ[attempt_spec.MARK] = str(directory)  # git inherits it too
    with posix.WakePipe(directory / attempt_files.WAKE_PIPE) as wake_pipe:
        # A decider works in the worktree of the agent that asks, and has no checkout of its own.
        worktree = Path(spec.checkout.path) if spec.checkout else None
        keeper = _Keeper(directory, spec, Watcher(directory, wake_pipe, worktree))
        seen = keeper.finish()
        signal.set_wakeup_fd(-1)  # the pipe is about to be closed
    if spec.saves_edits and not spec.checkout:  # they are in the user's own folder
        durable.sync_file_system(Path(spec.cwd))
    attempt_spec.write_observation(directory, seen, spec.outputs)
    return keeper


class _Keeper:
    def __init__(self, directory: Path, spec: AttemptSpec, watcher: Watcher) -> None:
        self.directory = directory
        self.spec = spec
        self.watcher = watcher
        self.earlier = notes.last(directory)
        if self.earlier and spec.checkout:
            spec.checkout.left = None
        self.worktree = Worktree(spec.checkout) if spec.checkout else None
        self.seen = self.earlier.seen if self.earlier else Observation()
        self.generation = self.earlier.generation + 1 if self.earlier else 1
        # If an earlier keeper started the agent, look for a restart since then.
        is_taken_over = self.earlier and self.seen.agent_started
        self.epoch = (
            self.earlier.epoch if self.earlier and is_taken_over else durable.epoch(directory)
        )
        self.is_after_restart = durable.has_restarted(directory, self.epoch)
        self.cache: CachedBaseline | None = None
        self.prompt_file = PromptFile(directory, spec)

    @cached_property
    def sandbox(self) -> Sandbox:
        sandbox = sandboxing.for_attempt(self.spec, self.worktree, self.directory)
        self.seen.sandbox = sandbox.kind
        return sandbox

    @cached_property
    def env(self) -> dict[str, str]:
        env = self._given_env()
        env |= stale_copies.python_path(self.sandbox, env)
        return env | {"PWD": str(self.sandbox.seen_as(Path(self.spec.cwd)))}

    @cached_property
    def commands(self) -> Commands:
        return Commands(self.spec, self.watcher, self.sandbox, self.env)

    def finish(self) -> Observation:
        seen = self.seen
        # The agent may have outlived its keeper. In a copied run, it belongs to the original.
        if self.earlier and self.earlier.directory == str(self.directory):
            leader = self.earlier.leader
            process_tree.end(
                str(self.directory),
                leader,
                None if self.is_after_restart else self.watcher.orphan_finder(leader),
                AGENTS[self.spec.agent].stop_signal if self.spec.agent else signal.SIGINT,
            )
        self._note()
        gives_up = self.generation > MAX_KEEPERS
        with self._recording_errors():
            if not seen.agent_started:
                lost = Exit(None, "lost") if gives_up else None
                seen.exit = self.watcher.told_to_end() or lost or self._prepare()
            elif self.worktree and self.spec.checks and not self.is_after_restart:
                self._install(self.worktree)  # the earlier keeper's lock on its result is gone
            if self.spec.agent and (seen.agent_started or not seen.exit):
                self._run_agent(AGENTS[self.spec.agent])
        if self.worktree and self.spec.agent:
            with self._recording_errors():
                link_stand_ins.take_out(self.worktree)
        if seen.agent_started and self.spec.saves_edits and not seen.edits:
            self._save_edits()
        if gives_up:
            seen.exit = Exit(None, "lost")
        if self.is_after_restart:
            seen.exit = self.watcher.told_to_end() or Exit(None, "lost")
            seen.lost = f"The machine restarted before it finished. {seen.error}".strip(". ")
            seen.error, seen.failed = "", None
        with self._recording_errors():
            if not (seen.error or seen.is_cached) and (seen.exit is None or seen.exit.ok):
                self._keep_artifacts_and_check()
        return seen

    def _given_env(self) -> dict[str, str]:
        env = without_redirects(os.environ) | self.spec.env
        for name in ("KANBAN_TOKEN", *self.spec.withheld):
            env.pop(name, None)
        return env

    @contextmanager
    def _recording_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # whatever it was, the attempt must end, and say why
            log.error(f"The attempt in {self.directory} failed")
            process_tree.end(str(self.directory))
            self.seen.exit = self.watcher.told_to_end() or self.seen.exit
            self.seen.error = storable(explain(error))

    def _with_git(self, act: Callable[[], Done], grace: float) -> Done:
        """Run git with a time limit and one retry. After a stop it has `grace` seconds more."""
        with self.watcher.limiting(max(self.spec.check_timeout, GIT_SECONDS), grace):
            with log.logged(f"A first try of git for {self.directory}", GitError):
                return act()
            process_tree.end(str(self.directory))
            return act()

    def _prepare(self) -> Exit | None:
        """Returns an exit if the attempt cannot go on."""
        self.seen.failed = None
        if not (tree := self.worktree):
            return None
        conflicts = self._with_git(lambda: tree.reset(self._artifacts_in(tree)), grace=0)
        self.seen.was_resolving = bool(conflicts)
        if self.spec.is_baseline and (cached := self._use_cache(tree)):
            return cached
        os.makedirs(self.spec.cwd, exist_ok=True)
        tree.copy_in()
        failed = self._install(tree)
        self.sandbox.prepare()
        if conflicts:
            self.prompt_file.add("conflicts", files=listing(conflicts, 100))
        failed = failed or set_up(self.spec, tree, self.commands, self.sandbox.kind)
        if failed and (self.spec.setup_must_pass or failed.exit.cause in ("stopped", "lost")):
            self.seen.failed = failed
            return failed.exit
        if failed:
            output = files.tail(self.directory / attempt_files.SETUP_LOG, 4000)
            self.prompt_file.add("setup", log=output)
        return None

    def _use_cache(self, tree: Worktree) -> Exit | None:
        self.cache = CachedBaseline(self.spec, tree, self._given_env())
        if not (found := self.cache.read()):
            return None
        files.write(self.directory / attempt_files.CHECK_LOG, found.output)
        self._write_tests(found.cases)
        self.seen.failed, self.seen.is_cached = found.failed, True
        return found.failed.exit if found.failed else Exit(0, seconds=found.seconds)

    def _install(self, tree: Worktree) -> FailedCommand | None:
        if not self.spec.install:
            return None
        installer = Installer(self.spec, tree, self.watcher, self._given_env())
        tree.installed = installer.provide()
        return installer.failed

    def _artifacts_in(self, tree: Worktree) -> list[str]:
        return artifacts.relative(tree.path, Path(self.spec.cwd), self.spec.artifacts)

    def _run_agent(self, agent: Agent) -> None:
        seen, directory = self.seen, self.directory
        recorder = Recorder(directory, agent)
        env, lane = self.env, self.spec.lane_with_env
        try:
            env = env | (tables.lane_environment(lane) if lane else {})
        except KanbanError:
            if not seen.agent_started:  # a finished agent's work counts even if its lane is gone
                raise
        if not seen.agent_started:
            launch, stdin = self._launch(agent, env)
            self._note()  # its time is by the file system's clock, which may lag
            seen.agent_started, seen.started_ns = True, (directory / NOTES).stat().st_mtime_ns
            self._note(is_durable=True)
            seen.exit = self.watcher.run(
                launch,
                self.sandbox.exit_code,
                (stdin, directory / attempt_files.EVENTS, directory / attempt_files.STDERR),
                self.spec.timeout,
                self.spec.idle_timeout,
                on_start=self._note,
                on_tick=recorder.catch_up,
                stop_signal=agent.stop_signal,
            )
            self._note()
        recorder.catch_up(final=True)
        seen.digest = recorder.digest
        seen.exit = seen.exit or Exit(None, "lost")
        agent.conclude(
            recorder.digest, seen.exit.code if seen.exit.cause == "exited" else None, env
        )
        if not recorder.digest.has_prompt and seen.exit.cause != "exited":
            recorder.digest.has_prompt = self.prompt_file.has_arrived(agent, seen, env)
        if recorder.digest.turn_completed and seen.exit.cause in ("lost", "stopped"):
            seen.exit = Exit(0, seconds=seen.exit.seconds)  # its work is done: do not redo it
        if recorder.digest.turn_completed and recorder.digest.has_recovered and seen.exit.code == 1:
            seen.exit.code = 0  # opencode exits with 1 after any error, even one that it got past
        if not files.head(directory / attempt_files.ANSWER, 1):
            files.write(directory / attempt_files.ANSWER, bytes(recorder.answer))
        attempt_spec.write_exit_code(self.directory, seen.exit)

    def _launch(self, agent: Agent, env: dict[str, str]) -> tuple[Launch, Path]:
        """How to start the agent, and the file for its standard input.

        This is worked out only now, as the agent's sandbox depends on the worktree's files.
        """
        call = self.spec.call
        assert call
        env = env | agent.own_variables(env)
        sandbox, place = self.sandbox, self.sandbox.place
        exposed = [path for path in place.writable if path != self.spec.outputs and path.is_dir()]
        bwrap = choice.find_bubblewrap().bwrap
        has_limits = call.sandbox != "danger-full-access" and agent.can_confine(bwrap, env)
        hidden = sandbox.hidden(env, call.network) if has_limits else Hidden()
        if self.worktree and has_limits:
            names = agent.allows_no_link_at
            link_stand_ins.put_in(self.worktree, [call.on_disk / name for name in names])
        new_caches = sandbox.create_missing_caches(env, call.network) if has_limits else {}
        call = replace(
            call,
            cwd=sandbox.seen_as(call.on_disk),
            notes_dir=place.scratch and place.scratch.parent,
            caches=(*sandbox.writable_caches(env, call.program), *new_caches.values(), *exposed),
            dependencies=tuple(sandbox.seen_as(place.worktree / n) for n in place.dependencies),
            secrets=tuple(hidden.paths),
            variables={name: str(path) for name, path in new_caches.items()} | hidden.variables,
            bwrap=sandbox.unaltered(bwrap),
        )
        call = self.prompt_file.fit(call, agent, env)
        self.seen.is_new_thread = self.prompt_file.is_new_thread
        env = sandbox.agent_environment(env)
        if not call.network and call.sandbox != "danger-full-access":
            env |= sandbox.offline_variables()
        if argv := self.spec.instead_of_agent:
            start = agent.command_in_sandbox(call, env, argv)
        else:
            start = agent.start(call, env)
        stdin = agent.standard_input(call, self.prompt_file.write(start.reach))
        launch = Launch(start.argv, call.on_disk, env | start.env, own_code=start.own_code)
        copies = {**hidden.copies, **start.copies}
        if start.reach == "no_shell" and not has_limits:  # its tools can still read `.git`
            found = sandbox.hidden(env, call.network).copies
            copies |= {path: found[path] for path in place.git_configs() if path in found}
        from_agent = Hidden(paths=start.hidden, copies=copies, read_only=start.read_only)
        return sandbox.agent(launch, call.program, from_agent), stdin

    def _save_edits(self) -> None:
        if not (tree := self.worktree):
            return
        try:
            arguments = tree, self.directory, self.seen.started_ns
            save = partial(saving.save, *arguments, self._artifacts_in(tree))
            if self.is_after_restart:
                self.seen.may_be_damaged = True
                save = partial(saving.save_after_restart, *arguments)
            self.seen.edits = self._with_git(save, SAVING_GRACE)
            if self.spec.checks:  # save now: files that the checks leave are not the agent's work
                attempt_spec.sync_files(self.directory, self.spec.outputs)
                self._note(is_durable=True)
        except Exception as error:  # whatever it was, the next attempt must not reset them away
            log.error(f"Saving the edits of {self.directory} failed")
            self.seen.error = saving.rescue(tree, self.directory, error)

    def _keep_artifacts_and_check(self) -> None:
        seen = self.seen
        kept = self.directory / "artifacts"
        seen.missing = artifacts.keep(Path(self.spec.cwd), self.spec.artifacts, kept)
        # A new worktree, as on another node, lacks what earlier checks built, so they run again.
        tree = self.worktree
        undone = [each for each in self.spec.builds_on if tree and not tree.has_run(each)]
        for command in undone:
            self.commands.run(command, attempt_files.SETUP_LOG, self.spec.network)
        began = time.monotonic()
        for command in () if seen.missing else self.spec.checks:
            if not seen.failed:
                seen.failed = self._check(command)
        if tree and not self.spec.agent and (not seen.failed or seen.failed.exit.cause == "exited"):
            tree.after_running([*undone, *self.spec.checks])
        if self.spec.agent and seen.failed and seen.failed.exit.cause == "lost":
            os._exit(UNFINISHED)  # the next keeper repeats only the checks
        if not self.spec.agent:
            seen.exit = seen.failed.exit if seen.failed else Exit(0, seconds=_since(began))
            attempt_spec.write_exit_code(self.directory, seen.exit)

    def _check(self, command: str) -> FailedCommand | None:
        """A check fails if it changes tracked files, as it has then not tested the commit."""
        if self.spec.reports_tests:
            began = time.monotonic()
            failed, cases = self.commands.run_check(command)
            self._write_tests(cases)
            if self.cache:
                self.cache.write(self.directory, failed, cases, _since(began))
        else:
            failed = self.commands.run(command, attempt_files.CHECK_LOG, self.spec.network)
        if not self.worktree or (failed and failed.exit.cause != "exited"):
            return failed
        self.seen.changed = self._with_git(self.worktree.changed_files, SAVING_GRACE)
        if self.seen.changed and not (failed or self.spec.may_change_files):
            return FailedCommand(command, Exit(0), attempt_files.CHECK_LOG)
        return failed

    def _write_tests(self, cases: Cases) -> None:
        path = self.directory / attempt_files.TESTS
        path.unlink(missing_ok=True)  # an earlier keeper's
        if cases:
            path.write_bytes(msgspec.json.encode(cases))

    def _note(self, leader: process_tree.Identity | None = None, is_durable: bool = False) -> None:
        """Set `is_durable` if losing this note in a power cut would lose edits."""
        place = str(self.directory)
        note = notes.Note(os.getpid(), place, self.seen, self.generation, leader, self.epoch)
        notes.append(note, is_durable)


def _since(began: float) -> float:
    return round(time.monotonic() - began, 3)
