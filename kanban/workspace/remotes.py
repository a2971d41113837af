"""The user's remotes, reached with their own settings and credentials. No push is ever forced."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from kanban.core.errors import Refused
from kanban.core.text import duration, storable
from kanban.workspace.git import Git, as_user, common_dir

SECONDS = 1800  # a pre-push hook may run the tests


class Remote:
    def __init__(self, root: Path, name: str, for_pushing: bool = False) -> None:
        """A remote can be pushed to at another address than it is fetched from."""
        self._root, self.name = root, name
        self.url = Git(root)("remote", "get-url", *(["--push"] if for_pushing else []), "--", name)

    @property
    def owner(self) -> str:
        found = re.search(r"([\w.-]+)/[\w.-]+/?$", self.url)
        return found[1] if found else ""

    def branches(self, prefix: str) -> list[str]:
        listed = self._git("ls-remote", "--heads", "--", self.url, f"refs/heads/{prefix}*")
        return [line.partition("\trefs/heads/")[2] for line in listed.splitlines()]

    def fetch(self, branch: str, ref: str) -> str | None:
        """The branch's head, which is kept at `ref`. None if there is no such branch."""
        if branch not in self.branches(branch):
            return None
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        self._git("fetch", *options, "--no-auto-gc", "--", self.url, f"+refs/heads/{branch}:{ref}")
        return Git(self._root)("rev-parse", ref)

    def push(self, commit: str, branch: str, *options: str) -> None:
        """The user's pre-push hook runs."""
        refspec = f"{commit}:refs/heads/{branch}"
        self._git("push", "--quiet", "--no-follow-tags", *options, "--", self.name, refspec)

    def push_without_hook(self, commit: str, branch: str) -> None:
        """Git LFS uploads its files in that hook, so that part is done here."""
        store = common_dir(self._root) / "lfs/objects"
        if store.is_dir() and shutil.which("git-lfs"):
            self._git("lfs", "push", self.name, commit)
        self.push(commit, branch, "--no-verify")

    def _git(self, command: str, *args: str) -> str:
        try:
            ended = as_user(self._root, command, *args, seconds=SECONDS)
        except subprocess.TimeoutExpired:
            raise Refused("remote_failed.slow", command=command, limit=duration(SECONDS)) from None
        if ended.returncode:
            said = storable((ended.stdout + ended.stderr).decode(errors="replace").strip()[-800:])
            raise Refused("remote_failed", command=command, remote=self.name, said=said)
        return os.fsdecode(ended.stdout)


def for_pull_request(root: Path, branch: str) -> tuple[str, str]:
    """The names of the remote to push to, and of the one that `gh` opens pull requests on."""
    git = Git(root)
    if not (names := git("remote").split()):
        raise Refused("no_remote", root=root)

    def setting(key: str) -> str:
        return git("config", "--get", key, ok=(0, 1))

    def first(*candidates: str) -> str:
        return next(name for name in (*candidates, *names) if name in names)

    chosen = [name for name in names if setting(f"remote.{name}.gh-resolved") == "base"]
    base = first(*chosen, "upstream", "github", "origin")
    own = setting(f"branch.{branch}.pushRemote"), setting("remote.pushDefault")
    return first(*own, "origin", base), base
