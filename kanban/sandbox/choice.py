"""Finding the best sandbox that works on this machine."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from kanban.core.errors import BadInput
from kanban.core.messages import Message, say
from kanban.sandbox import host
from kanban.sandbox.base import Sandbox
from kanban.sandbox.namespaces import ISOLATED, Namespaces
from kanban.sandbox.place import Kind, Place
from kanban.sandbox.rules import Rules, confined
from kanban.system import files

# Where Codex keeps its own bubblewrap, from the folder of its program.
_IN_CODEX = (
    "../codex-resources/bwrap",
    "../node_modules/@openai/codex-linux-*/vendor/*/codex-resources/bwrap",
    "../../codex-linux-*/vendor/*/codex-resources/bwrap",
)
_HOLDS_OVERLAYS = ("ext4", "ext3", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "tmpfs")


class Choice(NamedTuple):
    kind: Kind
    bwrap: str = ""
    advice: Message | None = None  # why there is no better kind, and how to get it


def choose(runs_dir: Path) -> Choice:
    found = find_bubblewrap()
    if found.bwrap and (kind := host.file_system(runs_dir)) not in _HOLDS_OVERLAYS:
        found = Choice("none", advice=say("sandbox.advice.disk", kind=kind))
    if found.bwrap:
        return found
    if problem := problem_with_rules():
        advice = say("sandbox.advice.no_rules", problem=problem, advice=found.advice)
        return Choice("none", advice=advice)
    return Choice("rules", advice=found.advice)


def require(runs_dir: Path) -> Choice:
    """Nothing runs without a sandbox unless the user has said so."""
    if (choice := choose(runs_dir)).kind == "none":
        raise BadInput("no_sandbox", advice=choice.advice)
    return choice


def sandbox_for(place: Place, runs_dir: Path) -> Sandbox:
    bwrap = require(runs_dir).bwrap
    return Namespaces(place, bwrap) if bwrap else Rules(place)


@cache
def problem_with_codex(program: str) -> str:
    """On Linux, Codex's own sandbox needs namespaces too, or each of its commands fails."""
    if sys.platform != "linux" or find_bubblewrap().bwrap:
        return ""
    path = Path(program).resolve()
    if not _in_codex(path.parent) and files.head(path, 2) == "#!":
        return ""  # a script of the user's, which may take any arguments as a job
    problem = _try([program, "sandbox", "--", "true"])
    return problem if "bwrap" in problem else ""


@cache
def find_bubblewrap() -> Choice:
    if sys.platform != "linux":
        return Choice("none", advice=say("sandbox.advice.not_linux"))
    advice = say("sandbox.advice.install")
    for bwrap in _bubblewraps():
        if not (problem := _try_bubblewrap(bwrap)):
            return Choice("namespaces", bwrap)
        if "Unknown option" not in problem:  # that error means it is too old for overlays
            advice = say("sandbox.advice.forbidden", problem=problem)
    return Choice("none", advice=advice)


def _bubblewraps() -> Iterator[str]:
    if own := shutil.which("bwrap"):
        yield os.path.abspath(own)
    folders = []
    if codex := shutil.which(os.environ.get("KANBAN_CODEX_BIN") or "codex"):
        folders.append(Path(codex).resolve().parent)
    if (package := find_spec("codex_cli_bin")) and package.origin:
        folders.append(Path(package.origin).parent / "bin")
    for folder in folders:
        yield from _in_codex(folder)


def _in_codex(folder: Path) -> list[str]:
    return [str(path.resolve()) for place in _IN_CODEX for path in folder.glob(place)]


def _try_bubblewrap(bwrap: str) -> str:
    lower = str(Path(__file__).parent)
    return _try([bwrap, *ISOLATED, "--overlay-src", lower, "--tmp-overlay", lower, "--", "/bin/sh"])


@cache
def problem_with_rules() -> str:
    return _try(confined(["/bin/sh"]))


def _try(argv: list[str]) -> str:
    """Returns what went wrong, if anything."""
    for _ in range(2):  # if it is killed once, that is no reason to settle for a weaker sandbox
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode >= 0:
            break
    said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return (said or f"{argv[0]} exited with {done.returncode}") if done.returncode else ""
