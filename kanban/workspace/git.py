"""The `git` program. Every call to it goes through here."""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self

from kanban.core.errors import BadInput, KanbanError
from kanban.core.model.record import Record
from kanban.core.text import clip, storable
from kanban.system import durable, files

MIN_VERSION = (2, 38)  # for `merge-tree --write-tree`
NAME, EMAIL = "kanban", "kanban@localhost"
LINK, _TREE = "120000", "040000"  # modes
MANY_PATHS = 1000  # to name on one command line

# The user's filters, attributes and line ends apply. Prompts, signing, hooks and daemons do not.
CONFIG = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.splitIndex": "false",
    "core.sparseCheckout": "false",
    "core.ignoreStat": "false",
    "core.filesRefLockTimeout": "2000",
    "core.safecrlf": "false",
    "core.quotePath": "false",
    # Git syncs the files but not their folders: see `Git.sync`. With the method `batch`, a file's
    # name can reach the disk without its content.
    "core.fsync": "objects,reference",
    "core.fsyncMethod": "fsync",
    "commit.gpgSign": "false",
    "merge.verifySignatures": "false",
    "pull.twohead": "ort",
    "merge.autoStash": "false",
    "rerere.enabled": "false",
    "submodule.recurse": "false",
    "lfs.skipDownloadErrors": "true",  # offline, a file that was never fetched stays a pointer
    "gc.auto": "0",
    "maintenance.auto": "false",
    "i18n.commitEncoding": "UTF-8",
    "i18n.logOutputEncoding": "UTF-8",
    "color.ui": "false",
}
# Newer gits also take hooks from their configuration.
_HOOKS = ("post-index-change", "reference-transaction", "post-checkout", "post-merge")
CONFIG |= {f"hook.{event}.enabled": "false" for event in _HOOKS}
# Git sets these inside a hook or an alias. They would point our commands at another repository.
_REDIRECTS = re.compile(
    r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|PREFIX|NAMESPACE|\w+_PATHSPECS)"
)
_IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", NAME), ("EMAIL", EMAIL))
}


class GitError(KanbanError):
    def __init__(self, command: str, stderr: bytes) -> None:
        said = clip(" ".join(stderr.decode(errors="replace").split()), 600)
        super().__init__("git_failed", command=command, said=said)


class Change(NamedTuple):
    status: str  # A, D, M or T
    path: str
    modes: tuple[str, str]  # before and after
    object: str  # after
    old_object: str

    @property
    def entry(self) -> list[str]:
        """The mode and the object that it leaves."""
        return [self.modes[1], self.object]


class Merge(NamedTuple):
    tree: str  # with markers where there are conflicts
    conflicts: list[str]
    stages: list[str]  # the conflicts' index entries


class Edits(Record):
    """A tree, and how it differs from the commit that it was made from."""

    tree: str
    changed: int
    deleted: list[str]
    own_commit: str | None = None  # it has all that the agent committed or stashed
    ignored: list[str] = []  # what it wrote that git ignores, and so is not in the tree

    @classmethod
    def of(cls, tree: str, changes: list[Change]) -> Self:
        return cls(tree, len(changes), [storable(c.path) for c in changes if c.status == "D"])


def without_redirects(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not _REDIRECTS.fullmatch(name)}


class Git:
    """With `git_dir` given, nothing that an agent leaves in a worktree can point git elsewhere."""

    def __init__(
        self,
        cwd: Path,
        git_dir: Path | None = None,
        *,
        index: Path | None = None,
        config: Mapping[str, object] = {},
    ) -> None:
        self.cwd, self._git_dir, self._index, self._config = cwd, git_dir, index, config
        self._seconds: float | None = None
        settings = {**CONFIG, **config}.items()
        self._options = [part for key, value in settings for part in ("-c", f"{key}={value}")]
        self._env = without_redirects(os.environ) | _IDENTITY
        self._env |= {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
        if git_dir:
            self._env |= {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(cwd)}
        if index:
            self._env["GIT_INDEX_FILE"] = str(index)

    def configured(self, config: Mapping[str, object], index: Path | None = None) -> "Git":
        more = {**self._config, **config}
        return Git(self.cwd, self._git_dir, index=index or self._index, config=more)

    def at(self, cwd: Path) -> "Git":
        return Git(cwd, self._git_dir, index=self._index, config=self._config)

    def writing_to(self, objects: Path) -> "Git":
        """It reads the repository's objects, and puts new ones in that folder."""
        (objects / "info").mkdir(parents=True, exist_ok=True)
        (objects / "info/alternates").write_bytes(os.fsencode(quote(self._common_dir / "objects")))
        other = copy(self)
        other._env = self._env | {"GIT_OBJECT_DIRECTORY": str(objects)}
        return other

    def within(self, seconds: float) -> "Git":
        """A command that takes longer is killed, and fails."""
        other = copy(self)
        other._seconds = seconds
        return other

    def start(
        self, *args: str, stdin: int = subprocess.DEVNULL, stdout: int = subprocess.PIPE
    ) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(
                [_program(), *self._options, *args],
                cwd=self.cwd,
                env=self._env,
                stdin=stdin,
                stdout=stdout,
                stderr=subprocess.PIPE,
                start_new_session=True,  # Ctrl-C must not catch it holding a lock file
            )
        except FileNotFoundError as error:
            raise KanbanError("folder_missing", filename=error.filename) from None

    @contextmanager
    def meanwhile(
        self, *args: str, data: str = "", ok: Sequence[int] = (0,)
    ) -> Iterator[Callable[[], tuple[int, str]]]:
        """Run git while the block runs. The block gets a function that waits for the result."""
        with self.start(*args, stdin=subprocess.PIPE if data else subprocess.DEVNULL) as process:

            def finish() -> tuple[int, str]:
                try:
                    stdout, stderr = process.communicate(os.fsencode(data) or None, self._seconds)
                except subprocess.TimeoutExpired:
                    raise GitError(args[0], b"it took too long") from None
                if (code := process.returncode) not in ok:
                    raise GitError(args[0], stderr or f"it ended with {code}".encode())
                return code, os.fsdecode(stdout).removesuffix("\n")

            try:
                yield finish
            finally:
                if self._seconds and process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)

    def result(self, *args: str, data: str = "", ok: Sequence[int] = (0,)) -> tuple[int, str]:
        with self.meanwhile(*args, data=data, ok=ok) as finish:
            return finish()

    def __call__(self, *args: str, data: str = "", ok: Sequence[int] = (0,)) -> str:
        return self.result(*args, data=data, ok=ok)[1]

    def paths(self, *args: str, ok: Sequence[int] = (0,)) -> list[str]:
        """For a command that is given `-z`."""
        return [path for path in self(*args, ok=ok).split("\0") if path]

    def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        """The message is stored as UTF-8, whatever the locale."""
        options = (word for parent in parents for word in ("-p", parent))
        text = os.fsdecode(message.encode(errors="surrogateescape"))
        commit = self("commit-tree", tree, *options, data=text)
        self.sync([commit])
        return commit

    def changes(self, old: str, new: str | None) -> list[Change]:
        """With no `new`, those in the index."""
        command = ("diff-tree", "-r") if new else ("diff-index", "--cached")
        return self._changes(*command, old, *filter(None, [new]))

    def changed_paths(self, old: str, new: str) -> set[str]:
        return {change.path for change in self.changes(old, new)}

    def changes_of_each(self, pairs: Sequence[tuple[str, str]]) -> list[list[Change]]:
        """`changes` for many pairs of commits in one process. Each needs its full id."""
        if not pairs:
            return []
        options = ("--stdin", "--always", "-r", "-z", "--no-renames")
        output = self("diff-tree", *options, data="".join(f"{new} {old}\n" for old, new in pairs))
        found: list[list[Change]] = []
        for field in (fields := iter(output.split("\0")[:-1])):
            if field.startswith(":"):
                found[-1].append(_change(field, next(fields)))
            else:  # a commit's id heads its changes
                found.append([])
        return found

    def stage(self, changes: Iterable[Change]) -> None:
        """Make them in the index, all at once, whatever the files hold."""
        entries = "".join(f"{each.modes[1]} {each.object}\t{each.path}\0" for each in changes)
        self("update-index", "-z", "--index-info", data=entries)

    @contextmanager
    def temporary_index(self) -> Iterator["Git"]:
        """The same, with an index that starts empty and is thrown away."""
        with TemporaryDirectory() as folder:
            yield self.configured({}, index=Path(folder, "index"))

    def with_changes(self, tree: str, changes: Iterable[Change]) -> str:
        """A new tree. No index or file is touched."""
        with self.temporary_index() as git:
            git("read-tree", tree)
            git.stage(changes)
            return git("write-tree")

    def with_files(self, tree: str, source: str, paths: Collection[str]) -> str:
        """`tree`, with these paths as they are in `source`."""
        return self.with_changes(tree, [c for c in self.changes(tree, source) if c.path in paths])

    def empty_tree(self) -> str:
        return self("hash-object", "-t", "tree", os.devnull)

    def sync_changes(self, old: str, tree: str) -> list[Change]:
        """Get all that `tree` adds to `old` onto the disk. Returns the changed files."""
        changes = self._changes("diff-tree", "-r", "-t", old, tree)
        if changes:
            self.sync([tree, *(change.object for change in changes if change.status != "D")])
            if (self._common_dir / "lfs").exists():  # its files are not among git's objects
                durable.sync_file_system(self._common_dir)
        return [change for change in changes if _TREE not in change.modes]

    def sync(self, names: Iterable[str]) -> None:
        """Get these objects onto the disk. Another git may have written them, with no sync."""
        folder = self._common_dir / "objects"
        loose = [folder / name[:2] / name[2:] for name in names]
        durable.sync([*loose, *(path.parent for path in loose), folder / "pack", folder])

    def sync_commits(self, old: str, new: str) -> None:
        self.sync(self("rev-list", "--objects", "--no-object-names", new, f"^{old}").split())

    @property
    def _common_dir(self) -> Path:
        assert self._git_dir
        return self._git_dir / files.head(self._git_dir / "commondir", 4096).strip()

    def _changes(self, command: str, *arguments: str) -> list[Change]:
        fields = self.paths(command, "-z", "--no-renames", *arguments)
        return list(map(_change, fields[::2], fields[1::2]))

    def merge(self, ours: str, theirs: str) -> Merge:
        """No working tree or index is touched."""
        arguments = ("--write-tree", "--no-messages", "-z", ours, theirs)
        code, output = self.result("merge-tree", *arguments, ok=(0, 1))
        tree, *stages = output.rstrip("\0").split("\0")
        if not tree:
            raise GitError("merge-tree", f"cannot merge {theirs} into {ours}".encode())
        conflicts = list(dict.fromkeys(entry.partition("\t")[2] for entry in stages))
        return Merge(tree, conflicts or (["(a renamed directory)"] if code else []), stages)

    def merge_trees(self, ancestor: str, yours: str, theirs: str) -> Merge:
        parent = self.commit(f"{ancestor}^{{tree}}", [], "Ancestor\n")
        sides = (self.commit(f"{side}^{{tree}}", [parent], "Side\n") for side in (yours, theirs))
        # Markers show each side as it was named. These names have the form of `git describe`.
        return self.merge(f"yours-0-g{next(sides)}", f"run-0-g{next(sides)}")

    def users_file(self, key: str, usual_name: str) -> Path:
        """One that a setting names, or else that git looks for in the user's home."""
        usual = Path(
            os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", usual_name
        )
        return self.cwd / (self("config", "--path", key, ok=(0, 1)) or usual)

    def require_version(self) -> str:
        version = self("--version")
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < MIN_VERSION:
            raise BadInput("git_too_old", needed=".".join(map(str, MIN_VERSION)), version=version)
        return version


def as_user(
    cwd: Path, *args: str, data: str = "", seconds: float | None = None
) -> "subprocess.CompletedProcess[bytes]":
    """With none of our settings, and on the user's terminal, where signing may ask for a key."""
    command, env = [_program(), *args], without_redirects(os.environ)
    return subprocess.run(
        command, cwd=cwd, env=env, input=data.encode(), capture_output=True, timeout=seconds
    )


def _change(line: str, path: str) -> Change:
    """From git's raw diff format."""
    old_mode, new_mode, old, new, status = line.removeprefix(":").split()
    return Change(status, path, (old_mode, new_mode), object=new, old_object=old)


@cache
def _program() -> str:
    if found := shutil.which("git"):
        return os.path.abspath(found)
    raise BadInput("git_not_found")


def quote(path: Path) -> str:
    """For git's configuration, and its list of alternates."""
    escaped = str(path).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'


def literal(path: str) -> str:
    return f":(literal){path}"
