"""What runs on a node: the actor of one attempt. It only moves files and starts a keeper."""

import os
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from kanban import __version__
from kanban.agents import AGENTS
from kanban.agents.programs import locate
from kanban.config import locations
from kanban.core.errors import KanbanError
from kanban.locales import explain
from kanban.runners import attempt_spec
from kanban.runners.attempt_spec import AttemptSpec
from kanban.runners.ray import transfer
from kanban.store import attempt_files
from kanban.system import files, flock, locks, posix
from kanban.workspace import packs, worktree
from kanban.workspace.git import Git

STREAMED = (
    attempt_files.EVENTS,
    attempt_files.TIMED_EVENTS,
    attempt_files.STDERR,
    attempt_files.SETUP_LOG,
    attempt_files.CHECK_LOG,
    attempt_files.NOTES,
)
PACK = "commits.pack"
ARCHIVE = "transfer.tar"
UNUSED_SECONDS = 7 * 86400  # seconds after which an unused actor or mirror is removed
MAX_TIPS = 30
SHORTEST_POLL, LONGEST_POLL = 0.2, 1.0  # seconds. Each answer costs the relay about a millisecond


class NodeState(NamedTuple):
    version: str
    name: str
    node_id: str
    mirror: str
    commits: list[str]  # that its cached repository has, with all their history
    stamps: transfer.Stamps
    knows_run: bool


class Progress(NamedTuple):
    logs: dict[str, bytes]
    is_over: bool


def root() -> Path:
    return locations.resolved(locations.kanban_home() / "node")


def name() -> tuple[str, str]:
    import ray

    node_id = ray.get_runtime_context().get_node_id()
    return f"{socket.gethostname()}/{node_id[:6]}", node_id


class Attempt:
    """Every method can be called again, as a relay that was killed is followed by another."""

    def __init__(self) -> None:
        self._spec: AttemptSpec | None = None
        self._has_begun = False
        self._asked_at = time.time()
        self._lifeline = os.pipe()  # the keeper ends its agent when this actor is gone
        threading.Thread(target=self._exit_when_unused, daemon=True).start()

    def accept(self, encoded: bytes) -> NodeState:
        """Receive the spec, which still has the submitting machine's paths."""
        if not self._spec:
            self._make_mirror(attempt_spec.decode(encoded))
        assert self._spec and self._spec.remote
        listing = ("--format=%(objectname)", "--sort=-committerdate", f"--count={MAX_TIPS}")
        commits = self._git("for-each-ref", *listing, "refs/have/").split()
        known = transfer.stamps(self._mirror, self._spec.remote.files)
        knows_run = (self._mirror / "refs").exists()
        return NodeState(__version__, *name(), str(self._mirror), commits, known, knows_run)

    def put(self, offset: int, data: bytes) -> None:
        transfer.append(self._attempt_dir / ARCHIVE, offset, data)

    def begin(
        self, last_chunk: tuple[int, bytes], gone: list[str], refs: dict[str, str] | None
    ) -> None:
        spec, attempt_dir = self._spec, self._attempt_dir
        assert spec and spec.checkout and spec.remote
        self.put(*last_chunk)
        for path in (self._mirror / each for each in gone):
            path.unlink(missing_ok=True)
            with suppress(OSError):
                os.removedirs(path.parent)  # a file may take the name of a folder
        transfer.unpack(attempt_dir / ARCHIVE, self._mirror)
        with locks.locked(self._repository):
            self._take_commits(spec.checkout)
            if refs is not None:
                packs.mirror_refs(self._git, refs)
                self._take_settings(spec.remote)
                (self._mirror / "refs").touch()
        transfer.rewrite_paths(attempt_dir, *self._prefixes)
        if call := spec.call:
            call.program = find_program(spec.agent or "", call.program)
            call.thread = call.thread if spec.remote.earlier_node == name()[1] else None
            for folder in (*call.writable, self._mirror / spec.remote.outputs):
                folder.mkdir(parents=True, exist_ok=True)
        (attempt_dir / "artifacts").mkdir(exist_ok=True)
        (attempt_dir / attempt_files.SPEC).write_bytes(attempt_spec.encode(spec))
        self._has_begun = True
        self._ensure_keeper()

    def has_begun(self) -> bool:
        return self._has_begun

    def follow(self, offsets: dict[str, int], should_stop: bool) -> Progress:
        """Return at once if it is over, soon if there is new output, or after `LONGEST_POLL`."""
        self._asked_at, began = time.time(), time.monotonic()
        if should_stop:
            attempt_spec.request_stop(self._attempt_dir)
        while True:
            is_over, waited = self._ensure_keeper(), time.monotonic() - began
            if is_over or waited > SHORTEST_POLL:
                chunks = {
                    name: transfer.chunk(self._attempt_dir / name, offsets[name])
                    for name in STREAMED
                }
                logs = {name: data for name, data in chunks.items() if data}
                is_all = all(len(data) < transfer.CHUNK for data in logs.values())
                if logs or is_over or waited > LONGEST_POLL:
                    return Progress(logs, is_over and is_all)
            time.sleep(0.01)

    def result(self, offset: int) -> bytes:
        """An archive of the attempt's files, its outputs and its edits."""
        if not offset:
            self._pack_result()
        return transfer.chunk(self._attempt_dir / ARCHIVE, offset)

    def _make_mirror(self, given: AttemptSpec) -> None:
        assert given.remote and given.checkout
        locations.make_private(root() / "runs")
        _remove_old_mirrors()
        mirror = self._mirror = root() / "runs" / Path(given.remote.run_dir).name
        self._prefixes = given.remote.run_dir, str(mirror)
        spec = attempt_spec.decode(
            orjson.dumps(_moved(attempt_spec.as_builtins(given), *self._prefixes))
        )
        checkout, remote = spec.checkout, spec.remote
        assert checkout and remote
        self._attempt_dir = mirror / remote.attempt_dir
        self._repository = root() / "repositories" / remote.repository
        checkout.repository, checkout.original = str(self._repository), str(mirror / "copies")
        # The mirror is not removed while this actor lives. An earlier attempt's keeper, cut off
        # from its run, may still be ending its agent in the same worktree or directory.
        self._locks = [locks.acquire(_lock_file(mirror), shared=True)]
        for place in (checkout.path, self._attempt_dir):
            self._locks.append(locks.acquire(_lock_file(mirror, os.path.relpath(place, mirror))))
        files.remove_tree(self._attempt_dir)
        for folder in (self._attempt_dir, self._repository, Path(checkout.path).parent):
            folder.mkdir(parents=True, exist_ok=True)
        os.utime(mirror)
        self._git = Git(self._attempt_dir, self._repository)
        with locks.locked(self._repository):
            if not (self._repository / "HEAD").exists():
                kind = "sha256" if len(checkout.commit) > 40 else "sha1"
                Git(self._repository)("init", "--quiet", "--bare", f"--object-format={kind}")
        self._spec = spec

    def _take_commits(self, checkout: worktree.Checkout) -> None:
        sent = self._attempt_dir / "shallow"  # where the submitter's history is cut off
        if sent.exists():
            cuts = {
                *sent.read_text().split(),
                *files.head(self._repository / "shallow", 2**24).split(),
            }
            files.write(self._repository / "shallow", "".join(f"{cut}\n" for cut in sorted(cuts)))
            sent.unlink()
        if (self._attempt_dir / PACK).exists():
            packs.read(self._git, self._attempt_dir / PACK)
            self._git("update-ref", f"refs/have/{self._mirror.name}", checkout.commit)

    def _take_settings(self, remote: attempt_spec.Remote) -> None:
        """Use the submitter's git settings instead of those of this node's user."""
        users = self._repository / "users-attributes"
        (self._repository / "info").mkdir(exist_ok=True)
        files.write(users, remote.attributes[0])
        files.write(self._repository / "info/attributes", remote.attributes[1])
        usual = {"core.autocrlf": "false", "core.eol": "native", "core.attributesFile": str(users)}
        for key, value in (usual | remote.git_config).items():
            self._git("config", key, value)

    def _ensure_keeper(self) -> bool:
        """Returns whether the attempt is over."""
        if (self._attempt_dir / attempt_files.OBSERVATION).exists():
            return True
        if (lock := flock.try_lock(self._attempt_dir)) is not None:
            try:
                if not (self._attempt_dir / attempt_files.OBSERVATION).exists():
                    lifeline = self._lifeline[0]
                    argv = posix.python_module(
                        "kanban.runners.ray.node_keeper", str(self._attempt_dir), str(lifeline)
                    )
                    posix.start_detached(
                        argv, self._mirror / "keepers.log", [lock, lifeline, *self._locks]
                    )
            finally:
                os.close(lock)
        return False

    def _pack_result(self) -> None:
        assert self._spec and self._spec.checkout and self._spec.remote
        checkout, remote = self._spec.checkout, self._spec.remote
        edits = attempt_spec.observation(self._attempt_dir).edits
        if edits and (edits.changed or edits.own_commit):
            wanted = [self._git.commit(edits.tree, [checkout.commit], "Edits"), edits.own_commit]
            theirs = filter(None, [checkout.commit, checkout.carried])
            packs.write(self._git, filter(None, wanted), theirs, self._attempt_dir / PACK)
        not_sent = {
            f"{remote.attempt_dir}/{each}"
            for each in (*STREAMED, attempt_files.SPEC, attempt_files.STOP, ARCHIVE)
        }
        names = (
            transfer.stamps(self._mirror, [remote.attempt_dir, remote.outputs]).keys() - not_sent
        )
        transfer.pack(self._attempt_dir / ARCHIVE, {each: self._mirror / each for each in names})

    def _exit_when_unused(self) -> None:
        while time.time() - self._asked_at < UNUSED_SECONDS:
            time.sleep(3600)
        os._exit(0)


def find_program(agent: str, program: str) -> str:
    """The node's own `KANBAN_CODEX_BIN` wins, as its Codex may be somewhere else."""
    own = os.environ.get("KANBAN_CODEX_BIN") if agent == "codex" else None
    return locate(AGENTS[agent], own or program)


def inspect(programs: dict[str, tuple[str, str]]) -> tuple[str, str, dict[str, str]]:
    """For `doctor`: the node's name and version, and what is wrong with git or each lane."""
    problems = {}
    for subject, (agent, program) in {"git": ("", ""), **programs}.items():
        try:
            find_program(agent, program) if agent else Git(Path("/")).require_version()
        except KanbanError as error:
            problems[subject] = explain(error)
    return name()[0], __version__, problems


def remove_mirror(run_id: str) -> None:
    """Remove it unless an attempt is using it. The cached repository stays."""
    mirror = root() / "runs" / run_id
    with locks.if_free(_lock_file(mirror)) as lock:
        if lock is not None:
            files.discard(mirror)


def _remove_old_mirrors() -> None:
    for mirror in (root() / "runs").glob("[!.]*"):
        with suppress(OSError):
            if time.time() - mirror.stat().st_mtime > UNUSED_SECONDS:
                remove_mirror(mirror.name)


def _lock_file(mirror: Path, place: str = "") -> Path:
    """A run's lock file is never removed, or two processes could each lock a different one."""
    path = mirror / ".locks" / place.replace("/", "+") if place else root() / "locks" / mirror.name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return path


def _moved(value: Any, old: str, new: str) -> Any:
    if isinstance(value, dict):
        return {key: _moved(each, old, new) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_moved(each, old, new) for each in value]
    return value.replace(old, new) if isinstance(value, str) else value
