"""The `git` program. Every call to it goes through here."""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from kanban.core.errors import BadInput, KanbanError
from kanban.core.model.record import Record
from kanban.core.text import clip, storable
from kanban.system import durable, files

MIN_VERSION = (2, 38)  # for `merge-tree --write-tree`
NAME, EMAIL = "kanban", "kanban@localhost"
LINK, GITLINK, _TREE = "120000", "160000", "040000"  # the modes of a link, a submodule and a folder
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
_ENVIRONMENT = {
    "GIT_AUTHOR_NAME": NAME,
    "GIT_AUTHOR_EMAIL": EMAIL,
    "GIT_COMMITTER_NAME": NAME,
    "GIT_COMMITTER_EMAIL": EMAIL,
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "LC_ALL": "C",
}
# Commands that list the files which git does not track. A wholly ignored folder is one entry.
UNTRACKED = ("ls-files", "-z", "--others", "--exclude-standard")
IGNORED = (*UNTRACKED, "--ignored", "--directory")


class GitError(KanbanError):
    def __init__(self, command: str, stderr: bytes) -> None:
        said = clip(" ".join(stderr.decode(errors="replace").split()), 600)
        super().__init__("git_failed", command=command, said=said)


class Change(NamedTuple):
    status: str  # A, D, M or T
    path: str
    modes: tuple[str, str]  # before and after
    object: str  # the blob's id afterwards
    old_object: str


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


class Git(Struct, frozen=True):
    """Call it with a command's arguments to get the output. `ok` lists the exit codes to accept.

    With `git_dir` given, nothing that an agent leaves in a worktree can point git elsewhere.
    """

    cwd: Path
    git_dir: Path | None = None
    index: Path | None = None
    config: Mapping[str, object] = {}
    objects: Path | None = None  # where new objects go, if not into the repository
    timeout: float | None = None  # seconds after which a command is killed, and fails

    def configured(self, config: Mapping[str, object]) -> Self:
        return replace(self, config={**self.config, **config})

    def at(self, cwd: Path) -> Self:
        return replace(self, cwd=cwd)

    def with_index(self, index: Path) -> Self:
        return replace(self, index=index)

    @contextmanager
    def temporary_index(self) -> Iterator[Self]:
        """The index starts empty, and is thrown away."""
        with TemporaryDirectory() as folder:
            yield self.with_index(Path(folder, "index"))

    def writing_to(self, objects: Path) -> Self:
        """It reads the repository's objects, and puts new ones in that folder."""
        (objects / "info").mkdir(parents=True, exist_ok=True)
        (objects / "info/alternates").write_bytes(os.fsencode(quote(self._common_dir / "objects")))
        return replace(self, objects=objects)

    # Running a command

    def start(
        self, *args: str, stdin: int = subprocess.DEVNULL, stdout: int = subprocess.PIPE
    ) -> "subprocess.Popen[bytes]":
        settings = {**CONFIG, **self.config}.items()
        options = [word for key, value in settings for word in ("-c", f"{key}={value}")]
        try:
            return subprocess.Popen(
                [_program(), *options, *args],
                cwd=self.cwd,
                env=self._environment(),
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
                    stdout, stderr = process.communicate(os.fsencode(data) or None, self.timeout)
                except subprocess.TimeoutExpired:
                    raise GitError(args[0], b"it took too long") from None
                if (code := process.returncode) not in ok:
                    raise GitError(args[0], stderr or f"it ended with {code}".encode())
                return code, os.fsdecode(stdout).removesuffix("\n")

            try:
                yield finish
            finally:
                if self.timeout and process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)

    def result(self, *args: str, data: str = "", ok: Sequence[int] = (0,)) -> tuple[int, str]:
        with self.meanwhile(*args, data=data, ok=ok) as finish:
            return finish()

    def __call__(self, *args: str, data: str = "", ok: Sequence[int] = (0,)) -> str:
        return self.result(*args, data=data, ok=ok)[1]

    def paths(self, *args: str, ok: Sequence[int] = (0,)) -> list[str]:
        """For a command that is given `-z`."""
        return [path for path in self(*args, ok=ok).split("\0") if path]

    def _environment(self) -> dict[str, str]:
        paths = {
            "GIT_DIR": self.git_dir,
            "GIT_WORK_TREE": self.git_dir and self.cwd,
            "GIT_INDEX_FILE": self.index,
            "GIT_OBJECT_DIRECTORY": self.objects,
        }
        given = {name: str(path) for name, path in paths.items() if path}
        return without_redirects(os.environ) | _ENVIRONMENT | given

    # Reading

    def commit_at(self, ref: str) -> str | None:
        """None if there is no such ref, or it has no commit yet."""
        verify = ("rev-parse", "--verify", "--quiet", "--end-of-options")
        return self(*verify, f"{ref}^{{commit}}", ok=(0, 1)) or None

    def tree_of(self, commit: str) -> str:
        return self("rev-parse", f"{commit}^{{tree}}")

    def parent_of(self, commit: str) -> str | None:
        """For a commit that is not a merge."""
        return self("rev-parse", "--revs-only", f"{commit}^@") or None

    def current_branch(self) -> str | None:
        return self("branch", "--show-current") or None

    def read_blob(self, name: str) -> str:
        """Empty if there is no such file."""
        with self.start("cat-file", "blob", name) as process:
            return os.fsdecode(process.communicate()[0])

    def empty_tree(self) -> str:
        return self("hash-object", "-t", "tree", os.devnull)

    def changes(self, old: str, new: str) -> list[Change]:
        return self._changes("diff-tree", "-r", old, new)

    def staged_changes(self, commit: str) -> list[Change]:
        return self._changes("diff-index", "--cached", commit)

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

    def _changes(self, command: str, *arguments: str) -> list[Change]:
        fields = self.paths(command, "-z", "--no-renames", *arguments)
        return list(map(_change, fields[::2], fields[1::2]))

    def users_file(self, key: str, usual_name: str) -> Path:
        """The file that the setting `key` names, or else git's default in the user's home."""
        usual = Path(
            os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", usual_name
        )
        return self.cwd / (self("config", "--path", key, ok=(0, 1)) or usual)

    def require_version(self) -> str:
        version = self("--version")
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < MIN_VERSION:
            raise BadInput("git_too_old", needed=".".join(map(str, MIN_VERSION)), version=version)
        return version

    # The index

    def update_index(self, paths: Iterable[str], *options: str) -> None:
        if listed := "\0".join(paths):
            self("update-index", *options, "-z", "--stdin", data=listed)

    def set_index_entries(self, entries: Iterable[str]) -> None:
        """Each is a line as `ls-files --stage` prints it. Mode 0 removes the path."""
        if listed := "\0".join(entries):
            self("update-index", "-z", "--index-info", data=listed)

    def stage(self, changes: Iterable[Change]) -> None:
        """Make them in the index, all at once, whatever the files hold."""
        self.set_index_entries(f"{each.modes[1]} {each.object}\t{each.path}" for each in changes)

    def unmerged(self) -> list[str]:
        return list(dict.fromkeys(self.paths("ls-files", "--unmerged", "--format=%(path)", "-z")))

    # Making trees and commits

    def write_blob(self, text: str) -> str:
        return self("hash-object", "-w", "--stdin", data=text)

    def with_changes(self, tree: str, changes: Iterable[Change]) -> str:
        """A new tree. No index or file is touched."""
        with self.temporary_index() as git:
            git("read-tree", tree)
            git.stage(changes)
            return git("write-tree")

    def with_files(self, tree: str, source: str, paths: Collection[str]) -> str:
        """`tree`, with these paths as they are in `source`."""
        return self.with_changes(tree, [c for c in self.changes(tree, source) if c.path in paths])

    def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        """The message is stored as UTF-8, whatever the locale."""
        options = (word for parent in parents for word in ("-p", parent))
        text = os.fsdecode(message.encode(errors="surrogateescape"))
        commit = self("commit-tree", tree, *options, data=text)
        self.sync([commit])
        return commit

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
        """Merge the files of two commits or trees, whatever their history is."""
        parent = self.commit(f"{ancestor}^{{tree}}", [], "Ancestor\n")
        sides = (self.commit(f"{side}^{{tree}}", [parent], "Side\n") for side in (yours, theirs))
        # Conflict markers show these names. Git reads NAME-0-gCOMMIT, as from `git describe`.
        return self.merge(f"yours-0-g{next(sides)}", f"run-0-g{next(sides)}")

    # Durability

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
        assert self.git_dir
        return self.git_dir / files.head(self.git_dir / "commondir", 4096).strip()


def common_dir(folder: Path) -> Path:
    """The repository's git folder, which all of its worktrees share."""
    return Path(Git(folder)("rev-parse", "--path-format=absolute", "--git-common-dir"))


def own_git_dir(root: Path) -> Path:
    """Where the index is. For a linked worktree that is not the repository's common directory."""
    return Path(Git(root)("rev-parse", "--absolute-git-dir"))


def as_user(
    cwd: Path, *args: str, data: str = "", seconds: float | None = None
) -> "subprocess.CompletedProcess[bytes]":
    """Run git with the user's own settings and terminal, where signing may ask for a passphrase."""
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
