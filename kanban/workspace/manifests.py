"""The lock files, manifests and patches that decide what a project's dependencies are."""

import filecmp
from pathlib import Path

from kanban.workspace.git import Git

_NAMES = (
    *("*.lock", "*.lockb", "*-lock.json", "*-lock.yaml", "*.lock.json", "*.lockfile", "go.sum"),
    *("pylock*.toml", "npm-shrinkwrap.json", "Package.resolved", "Package.swift"),
    *("package.json", "pnpm-workspace.yaml", ".npmrc", ".yarnrc*", "patches/*.patch"),
    "*.prisma",  # installing Prisma generates a client from these, inside `node_modules`
    *("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "uv.toml", "poetry.toml"),
    *("*requirements*.txt", "requirements/*.txt", "constraints*.txt", "environment.y*ml"),
    *("Cargo.toml", "go.mod", "go.work", "Gemfile", "*.gemspec", "composer.json", "mix.exs"),
    *("pom.xml", "build.gradle*", "settings.gradle*", "libs.versions.toml", "*.csproj", "Podfile"),
    *(".python-version", ".node-version", ".nvmrc", ".tool-versions", "rust-toolchain*"),
)
_PATTERNS = [f":(glob)**/{name}" for name in _NAMES]


class Manifests:
    """Those in a worktree's index."""

    def __init__(self, git: Git) -> None:
        self._git = git
        self.entries = git("ls-files", "-z", "--stage", "--", *_PATTERNS)  # with their digests
        self.names = [entry.partition("\t")[2] for entry in self.entries.split("\0") if entry]

    def digest(self, *facts: object) -> str:
        """Of them, with other facts. Importing hashlib would add 3 MB to every keeper."""
        return self._git("hash-object", "--stdin", data=ascii((self.entries, *facts)))

    def are_same_in(self, checkout: Path) -> bool:
        same, _, _ = filecmp.cmpfiles(self._git.cwd, checkout, self.names, shallow=False)
        return len(same) == len(self.names)

    def replace_those_of(self, git: Git) -> None:
        git("rm", "-qf", "--ignore-unmatch", "--", *_PATTERNS)
        git("update-index", "-z", "--index-info", data=self.entries)
        git("checkout-index", "--force", "-u", "-z", "--stdin", data="\0".join(self.names))
