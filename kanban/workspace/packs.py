"""Moving commits between repositories, as packs.

A pack is a bundle without its list of refs, so sending one creates no ref in the user's repository.
"""

import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from kanban.workspace.git import Git, GitError

_USERS = ("refs/heads", "refs/tags", "refs/remotes")
MOST_LOOSE = 2**20  # bytes. Smaller packs are unpacked, or a long run would leave thousands


def write(git: Git, wanted: Iterable[str], theirs: Iterable[str], path: Path) -> None:
    """All that `wanted` needs, less what the receiver has. Unknown `theirs` are left out."""
    left_out = [f"^{commit}" for commit in known(git, theirs)]
    with open(path, "wb") as pack:
        options = ("--revs", "--thin", "--delta-base-offset", "--stdout", "--quiet")
        process = git.start("pack-objects", *options, stdin=subprocess.PIPE, stdout=pack.fileno())
        _finish(process, "pack-objects", "".join(f"{line}\n" for line in [*wanted, *left_out]))


def read(git: Git, path: Path) -> None:
    is_small = path.stat().st_size <= MOST_LOOSE
    command = ("unpack-objects", "-q") if is_small else ("index-pack", "--stdin", "--fix-thin")
    with open(path, "rb") as pack:
        _finish(git.start(*command, stdin=pack.fileno()), command[0])
    path.unlink()


def known(git: Git, objects: Iterable[str]) -> set[str]:
    """Those that the repository has."""
    asked = "".join(f"{name}\n" for name in objects)
    rows = git("cat-file", "--batch-check", data=asked).splitlines() if asked else []
    return {row.split()[0] for row in rows if not row.endswith(" missing")}


def users_refs(git: Git) -> dict[str, str]:
    rows = git("for-each-ref", "--format=%(refname) %(objectname)", *_USERS).splitlines()
    return dict(row.split() for row in rows if not row.startswith("refs/heads/kanban/"))


def tags_below(git: Git, commit: str) -> list[str]:
    return git("for-each-ref", "--format=%(objectname)", f"--merged={commit}", "refs/tags").split()


def mirror_refs(git: Git, refs: Mapping[str, str]) -> None:
    """Make the user's refs here match `refs`, as far as their commits are here."""
    here = known(git, refs.values())
    kept = {name: target for name, target in refs.items() if target in here}
    # In two steps, since a new name may be the folder of an old one.
    for lines in (
        [f"delete {name}\n" for name in users_refs(git).keys() - kept.keys()],
        [f"update {name} {target}\n" for name, target in kept.items()],
    ):
        git("update-ref", "--stdin", data="".join(lines))


def _finish(process: "subprocess.Popen[bytes]", command: str, data: str = "") -> None:
    with process:
        stderr = process.communicate(data.encode() or None)[1]
    if process.returncode:
        raise GitError(command, stderr)
