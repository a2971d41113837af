"""What runs on a node: the actor of one attempt. It holds no decision, only files and a keeper."""

import os
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from kanban import __version__
from kanban.agents import AGENTS
from kanban.agents.programs import locate
from kanban.config import locations
from kanban.core.errors import KanbanError
from kanban.runners import attempt_spec
from kanban.runners.attempt_spec import Assignment
from kanban.runners.ray import git_packs, transfer
from kanban.store import attempt_files
from kanban.system import files, locks, posix
from kanban.workspace import worktree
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
PARCEL = "parcel.tar"
FORGOTTEN = 7 * 86400  # seconds after which an actor or a mirror that no one asks for goes
MOST_TIPS = 30
GATHERING, QUIET = 0.2, 1.0  # seconds. Each answer costs the relay about a millisecond


class Greeting(NamedTuple):
    version: str
    node: str
    node_id: str
    mirror: str
    commits: list[str]  # that its cached repository has, with all their history
    stamps: transfer.Stamps
    knows_run: bool


class News(NamedTuple):
    logs: dict[str, bytes]
    is_over: bool


def root() -> Path:
    return locations.resolved(locations.home() / "node")


def name() -> tuple[str, str]:
    import ray

    node_id = ray.get_runtime_context().get_node_id()
    return f"{socket.gethostname()}/{node_id[:6]}", node_id


class Attempt:
    """Every method can be called again, as a relay that was killed is followed by another."""

    def __init__(self) -> None:
        self._job: Assignment | None = None
        self._has_begun = False
        self._asked_at = time.time()
        self._lifeline = os.pipe()  # the keeper ends its agent when this actor is gone
        threading.Thread(target=self._leave_when_forgotten, daemon=True).start()

    def greet(self, encoded: bytes) -> Greeting:
        """Takes the job, with the submitter's paths in it."""
        if not self._job:
            self._settle_in(attempt_spec.decode(encoded))
        assert self._job and self._job.remote
        listing = ("--format=%(objectname)", "--sort=-committerdate", f"--count={MOST_TIPS}")
        commits = self._git("for-each-ref", *listing, "refs/have/").split()
        known = transfer.stamps(self._mirror, self._job.remote.files)
        knows_run = (self._mirror / "refs").exists()
        return Greeting(__version__, *name(), str(self._mirror), commits, known, knows_run)

    def put(self, offset: int, data: bytes) -> None:
        transfer.append(self._home / PARCEL, offset, data)

    def begin(
        self, last_chunk: tuple[int, bytes], gone: list[str], refs: dict[str, str] | None
    ) -> None:
        assignment, home = self._job, self._home
        assert assignment and assignment.checkout and assignment.remote
        self.put(*last_chunk)
        for path in (self._mirror / each for each in gone):
            path.unlink(missing_ok=True)
            with suppress(OSError):
                os.removedirs(path.parent)  # a file may take the name of a folder
        transfer.unpack(home / PARCEL, self._mirror)
        with locks.locked(self._repository):
            self._take_commits(assignment.checkout)
            if refs is not None:
                git_packs.mirror_refs(self._git, refs)
                self._take_settings(assignment.remote)
                (self._mirror / "refs").touch()
        transfer.readdress(home, *self._prefixes)
        if call := assignment.call:
            call.program = find_program(assignment.agent or "", call.program)
            call.thread = call.thread if assignment.remote.earlier_node == name()[1] else None
            for folder in (*call.writable, self._mirror / assignment.remote.outputs):
                folder.mkdir(parents=True, exist_ok=True)
        (home / "artifacts").mkdir(exist_ok=True)
        (home / attempt_files.JOB).write_bytes(attempt_spec.encode(assignment))
        self._has_begun = True
        self._ensure_keeper()

    def has_begun(self) -> bool:
        return self._has_begun

    def follow(self, offsets: dict[str, int], should_stop: bool) -> News:
        """Returns at once at the end, soon with new output, and after `QUIET` with none."""
        self._asked_at, began = time.time(), time.monotonic()
        if should_stop:
            attempt_spec.request_stop(self._home)
        while True:
            is_over, waited = self._ensure_keeper(), time.monotonic() - began
            if is_over or waited > GATHERING:
                chunks = {
                    name: transfer.chunk(self._home / name, offsets[name]) for name in STREAMED
                }
                logs = {name: data for name, data in chunks.items() if data}
                is_all = all(len(data) < transfer.CHUNK for data in logs.values())
                if logs or is_over or waited > QUIET:
                    return News(logs, is_over and is_all)
            time.sleep(0.01)

    def result(self, offset: int) -> bytes:
        """A parcel of the attempt's files, its outputs and its edits."""
        if not offset:
            self._wrap_up()
        return transfer.chunk(self._home / PARCEL, offset)

    def _settle_in(self, given: Assignment) -> None:
        assert given.remote and given.checkout
        locations.make_private(root() / "runs")
        _sweep()
        mirror = self._mirror = root() / "runs" / Path(given.remote.run_dir).name
        self._prefixes = given.remote.run_dir, str(mirror)
        assignment = attempt_spec.decode(
            msgspec.json.encode(_moved(attempt_spec.as_builtins(given), *self._prefixes))
        )
        checkout, remote = assignment.checkout, assignment.remote
        assert checkout and remote
        self._home, self._repository = (
            mirror / remote.home,
            root() / "repositories" / remote.repository,
        )
        checkout.repository, checkout.original = str(self._repository), str(mirror / "copies")
        # The mirror is not removed while this actor lives. An earlier attempt's keeper, cut off
        # from its run, may still be ending its agent in the same worktree or directory.
        self._locks = [locks.acquire(_lock_file(mirror), shared=True)]
        for place in (checkout.path, self._home):
            self._locks.append(locks.acquire(_lock_file(mirror, os.path.relpath(place, mirror))))
        files.remove_tree(self._home)
        for folder in (self._home, self._repository, Path(checkout.path).parent):
            folder.mkdir(parents=True, exist_ok=True)
        os.utime(mirror)
        self._git = Git(self._home, self._repository)
        with locks.locked(self._repository):
            if not (self._repository / "HEAD").exists():
                kind = "sha256" if len(checkout.commit) > 40 else "sha1"
                Git(self._repository)("init", "--quiet", "--bare", f"--object-format={kind}")
        self._job = assignment

    def _take_commits(self, checkout: worktree.Checkout) -> None:
        if (sent := self._home / "shallow").exists():  # where the submitter's history is cut off
            cuts = {
                *sent.read_text().split(),
                *files.head(self._repository / "shallow", 2**24).split(),
            }
            files.write(self._repository / "shallow", "".join(f"{cut}\n" for cut in sorted(cuts)))
            sent.unlink()
        if (self._home / PACK).exists():
            git_packs.read(self._git, self._home / PACK)
            self._git("update-ref", f"refs/have/{self._mirror.name}", checkout.commit)

    def _take_settings(self, remote: attempt_spec.Remote) -> None:
        """The submitter's, over those of this node's own user."""
        users = self._repository / "users-attributes"
        (self._repository / "info").mkdir(exist_ok=True)
        files.write(users, remote.attributes[0])
        files.write(self._repository / "info/attributes", remote.attributes[1])
        usual = {"core.autocrlf": "false", "core.eol": "native", "core.attributesFile": str(users)}
        for key, value in (usual | remote.git_config).items():
            self._git("config", key, value)

    def _ensure_keeper(self) -> bool:
        """Returns whether the attempt is over."""
        if (self._home / attempt_files.OBSERVATION).exists():
            return True
        if (lock := locks.try_lock(self._home)) is not None:
            try:
                if not (self._home / attempt_files.OBSERVATION).exists():
                    lifeline = self._lifeline[0]
                    argv = posix.python_module(
                        "kanban.runners.ray.node_keeper", str(self._home), str(lifeline)
                    )
                    posix.start_detached(
                        argv, self._mirror / "keepers.log", [lock, lifeline, *self._locks]
                    )
            finally:
                os.close(lock)
        return False

    def _wrap_up(self) -> None:
        assert self._job and self._job.checkout and self._job.remote
        checkout, remote, edits = (
            self._job.checkout,
            self._job.remote,
            attempt_spec.observation(self._home).edits,
        )
        if edits and (edits.changed or edits.own_commit):
            wanted = [self._git.commit(edits.tree, checkout.commit, "Edits"), edits.own_commit]
            theirs = filter(None, [checkout.commit, checkout.carried])
            git_packs.write(self._git, filter(None, wanted), theirs, self._home / PACK)
        kept_back = {
            f"{remote.home}/{each}"
            for each in (*STREAMED, attempt_files.JOB, attempt_files.STOP, PARCEL)
        }
        names = transfer.stamps(self._mirror, [remote.home, remote.outputs]).keys() - kept_back
        transfer.pack(self._home / PARCEL, {each: self._mirror / each for each in names})

    def _leave_when_forgotten(self) -> None:
        while time.time() - self._asked_at < FORGOTTEN:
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
            problems[subject] = error.message
    return name()[0], __version__, problems


def remove_mirror(run_id: str) -> None:
    """Unless an attempt is using it. The cached repository stays."""
    mirror = root() / "runs" / run_id
    if (lock := locks.try_lock(_lock_file(mirror))) is not None:
        for repository in (root() / "repositories").iterdir():
            worktree.remove_all(repository, mirror)
        os.close(lock)


def _sweep() -> None:
    for mirror in (root() / "runs").iterdir():
        with suppress(OSError):
            if time.time() - mirror.stat().st_mtime > FORGOTTEN:
                remove_mirror(mirror.name)


def _lock_file(mirror: Path, place: str = "") -> Path:
    """A run's own lock outlives its mirror. It is empty, and removing it could split it in two."""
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
