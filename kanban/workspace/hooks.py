"""The user's commit hooks, installed in another checkout that holds the run's work.

They are copied there, since many find the project from their own path. Where the run has changed a
hook, its settings or a script that it names, the hook gets the user's version.
"""

import filecmp
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from kanban.system import files
from kanban.workspace import excludes
from kanban.workspace.git import IGNORED, Change, Git, as_user, literal

OF_COMMIT = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit")
_EVENTS = (*OF_COMMIT, "pre-push")
_SETTINGS = (
    ".pre-commit-config.y*ml",
    "lefthook*.*",
    ".lefthook*.*",
    ".lintstagedrc*",
    "lint-staged.config.*",
)
_SCRIPT_FOLDERS = (".husky", ".lefthook", ".lefthook-local")
_SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".js", ".cjs", ".mjs", ".ts", ".rb", ".pl")


def find(root: Path, settings: Mapping[str, str], events: Sequence[str]) -> Path | None:
    """The folder that git takes the user's hooks from, or None if `events` would run none."""
    folder = root / os.fsdecode(as_user(root, "rev-parse", "--git-path", "hooks").stdout[:-1])
    is_configured = any(key.startswith("hook.") and key.endswith(".event") for key in settings)
    is_installed = any(os.access(folder / event, os.X_OK) for event in events)
    return folder.resolve() if is_configured or is_installed else None


def _is_setting(path: str) -> bool:
    return any(fnmatch(os.path.basename(path), pattern) for pattern in _SETTINGS)


class Hooks:
    def __init__(
        self,
        git: Git,
        root: Path,
        git_dir: Path,
        folder: Path,
        before: str,
        after: str,
        links_ignored: bool,
    ) -> None:
        """`git` is the other checkout's. The run's work lies between `before` and `after`."""
        self._git, self._root, self._before = git, root, before
        self._links_ignored = links_ignored  # a sandbox provides dependencies in its own way
        self._folders = {name: root / name for name in _SCRIPT_FOLDERS}  # by their place there
        self.path = str(folder)  # for `core.hooksPath` there
        if folder.is_relative_to(git_dir):
            self.path = ".git/hooks"
        elif root in folder.parents:
            self.path = str(folder.relative_to(root))
        if not os.path.isabs(self.path):
            self._folders[self.path] = folder
        self._files = dict(self._users_files())
        self._linked = {self._inside(path) for path in self._files.values() if path.is_symlink()}
        texts = [*self._files.values(), *(folder / event for event in _EVENTS)]
        self._text = "\n".join(files.head(path, 2**16) for path in texts if path.is_file())
        self._text += f"\n{self._manifest(f'{before}:package.json').get('lint-staged')}"

        git("read-tree", "--reset", "-u", after)
        # After `apply`, the user's own copy of a file holds the run's version, so it is not used.
        for change in git.changes(before, after):
            with suppress(OSError, KeyError):
                if filecmp.cmp(self._files[change.path], git.cwd / change.path, shallow=False):
                    del self._files[change.path]

    def check_out(self, tree: str) -> set[str]:
        """Check out `tree` with the user's hooks over it. Returns the paths that differ from it."""
        git = self._git
        git("read-tree", "--reset", "-u", tree)
        hidden = [each for each in git.changes(self._before, tree) if self._affects_hooks(each)]
        if changed := [each.path for each in hidden]:
            git("restore", f"--source={self._before}", "--", *map(literal, changed))
        for each in hidden:  # a linter fails on a staged file that is missing
            if each.status == "A" and self._is_in_folder(each.path):
                with suppress(OSError):
                    (git.cwd / each.path).parent.mkdir(parents=True, exist_ok=True)
                    (git.cwd / each.path).touch()
        for place, source in self._files.items():
            self._install(place, source)
        # A tool that finds unstaged edits would stash them, or refuse to run.
        tracked = {*changed, *self._files}.intersection(git.paths("ls-files", "-z"))
        git.update_index(tracked, "--assume-unchanged")
        links = self._link_ignored() if self._links_ignored else ()
        rules = excludes.exactly([*self._files, *links])
        with open(git.cwd / ".git/info/exclude", "ab") as file:
            file.write(os.fsencode("\n".join(["", *rules, ""])))
        return tracked

    def _users_files(self) -> Iterator[tuple[str, Path]]:
        found = [(path.name, path) for name in _SETTINGS for path in self._root.glob(name)]
        for place, folder in self._folders.items():
            found += [(f"{place}/{path.relative_to(folder)}", path) for path in folder.rglob("*")]
        for place, path in found:
            if path.is_file() and path.suffix != ".sample":
                yield place, path
                if path.is_symlink() and (target := self._inside(path)):
                    yield target, self._root / target

    def _inside(self, link: Path) -> str | None:
        """Where it leads, if that is among the project's files."""
        target = os.path.relpath(link.resolve(), self._root)
        return None if target.startswith(("../", ".git/")) else target

    def _affects_hooks(self, change: Change) -> bool:
        """Whether the file decides what a hook runs."""
        path, name = change.path, os.path.basename(change.path)
        if self._is_in_folder(path) or any(f"{f}/".startswith(f"{path}/") for f in self._folders):
            return True
        if path in self._linked or _is_setting(path):
            return True
        if name == "package.json":
            old, new = (self._manifest(each) for each in (f"{self._before}:{path}", change.object))
            keys = ("lint-staged", "scripts") if old else ("lint-staged",)
            return any(old.get(key) != new.get(key) for key in keys)
        is_script = "100755" in change.modes or path.endswith(_SCRIPT_SUFFIXES)
        return is_script and bool(re.search(rf"(?<![\w.-]){re.escape(path)}(?![\w.-])", self._text))

    def _is_in_folder(self, path: str) -> bool:
        return any(path.startswith(f"{folder}/") for folder in self._folders)

    def _manifest(self, name: str) -> dict[str, object]:
        with suppress(ValueError, TypeError):
            return dict(json.loads(self._git.read_blob(name)))
        return {}

    def _install(self, place: str, source: Path) -> None:
        target = self._git.cwd / place
        for folder in reversed(Path(place).parents[:-1]):  # never write through a link
            if (self._git.cwd / folder).is_symlink() or (self._git.cwd / folder).is_file():
                (self._git.cwd / folder).unlink()
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        if not source.is_symlink():
            shutil.copy(source, target)
        elif inside := self._inside(source):
            target.symlink_to(os.path.relpath(self._git.cwd / inside, target.parent))
        else:
            target.symlink_to(source.resolve())

    def _link_ignored(self) -> Iterator[str]:
        """Hooks find their tools among the files that git ignores, as in `node_modules`."""
        here, more = self._git.cwd, (f"--exclude={rule}" for rule in excludes.ALWAYS)
        for path in sorted(each.rstrip("/") for each in Git(self._root).paths(*IGNORED, *more)):
            link, target = here / path, self._root / path
            is_free = not os.path.lexists(link) and link.parent.resolve() == link.parent
            if is_free and link.parent.is_dir() and not here.is_relative_to(target):
                link.symlink_to(target)
                yield path
