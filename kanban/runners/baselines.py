"""Baselines that later runs of the same files can use, shared by all runs in a runs directory."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from kanban.core.model.proof import Cases
from kanban.core.model.record import Record
from kanban.runners.attempt_spec import AttemptSpec, FailedCommand
from kanban.store import environments
from kanban.store.attempt_files import CHECK_LOG
from kanban.system import files
from kanban.workspace.worktree import Worktree

FOLDER = ".baselines"
LIFETIME = 86400  # seconds. Tests may depend on the date, and on what the key does not cover
OUTPUT_KEPT = 100_000


class Baseline(Record):
    failed: FailedCommand | None
    cases: Cases
    output: str
    seconds: float = 0
    is_confirmed: bool = False  # it passed, or has failed twice in the same tests

    def failures(self) -> set[str]:
        return {name for name, case in self.cases.items() if case.is_red}


class CachedBaseline:
    """One entry of the cache. Create this once the worktree holds the starting commit."""

    def __init__(self, spec: AttemptSpec, tree: Worktree, env: Mapping[str, str]) -> None:
        assert spec.run_dir
        self._path = spec.run_dir.parent / FOLDER / f"{_key(spec, tree, env)}.json"

    def read(self) -> Baseline | None:
        """A failure that was seen only once may be chance, and must not excuse later runs'."""
        found = self._stored()
        return found if found and found.is_confirmed else None

    def write(
        self, directory: Path, failed: FailedCommand | None, cases: Cases, seconds: float
    ) -> None:
        """A time limit or a kill says nothing about the files, so it is not kept."""
        if failed and (failed.exit.cause != "exited" or failed.exit.code == 137):
            return
        files.make_ignored_folder(self._path.parent)
        for old in filter(_is_old, self._path.parent.glob("*.json*")):
            old.unlink(missing_ok=True)
        new = Baseline(failed, cases, files.tail(directory / CHECK_LOG, OUTPUT_KEPT), seconds)
        last = self._stored()
        is_repeat = bool(last and last.failed and last.failures() == new.failures())
        new.is_confirmed = is_repeat or not (failed or new.failures())
        files.write_json(self._path, new)

    def _stored(self) -> Baseline | None:
        return None if _is_old(self._path) else files.read_json(self._path, Baseline)


def entries(runs_dir: Path) -> list[Path]:
    return list((runs_dir / FOLDER).glob("*.json"))


def clear(runs_dir: Path) -> int:
    found = entries(runs_dir)
    for path in found:
        path.unlink(missing_ok=True)
    return len(found)


def _key(spec: AttemptSpec, tree: Worktree, env: Mapping[str, str]) -> str:
    checkout = tree.checkout
    variables = {name: value for name, value in env.items() if not _is_incidental(name)}
    programs = [Path(folder) for folder in env.get("PATH", "").split(os.pathsep) if folder]
    prefixes = [*tree.dependencies.values(), *(folder.parent for folder in programs)]
    packages = [site for top in prefixes for site in top.glob("lib/python3*/site-packages")]
    copied = [Path(checkout.original, name) for name in checkout.copied]
    facts = (
        tree.git("rev-parse", f"{checkout.commit}^{{tree}}"),
        (checkout.original, os.path.relpath(spec.cwd, tree.path)),
        (spec.install and spec.install.command, spec.setup, spec.builds_on, spec.checks),
        (spec.is_sandboxed, spec.network, spec.expose),
        sorted(variables.items()),
        # Installing or removing a package changes the time of one of these.
        [
            _changed_at(path)
            for path in (*tree.dependencies.values(), *programs, *packages, *copied)
        ],
    )
    return tree.git("hash-object", "--stdin", data=ascii(facts))


def _is_incidental(name: str) -> bool:
    """Whether a variable differs between runs or terminals, and so must not be in the key."""
    if name.startswith("KANBAN_"):
        return not name.startswith("KANBAN_PARAM_")
    return name == "COMPOSE_PROJECT_NAME" or environments.describes_session(name)


def _changed_at(path: Path) -> float:
    with suppress(OSError):
        return path.stat().st_mtime
    return 0


def _is_old(path: Path) -> bool:
    return time.time() - _changed_at(path) > LIFETIME
