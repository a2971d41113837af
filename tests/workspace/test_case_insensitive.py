"""Renames that change only the case of a name, on a real disk that ignores it."""

import os
import shutil
import subprocess

import pytest

from kanban.workspace import saving
from kanban.workspace.worktree import Checkout, Worktree

FILES = {"button.js": "button\n", "lib/a.js": "a\n"}


@pytest.fixture
def disk(world):
    image, folder = world.root / "image", world.root / "disk"
    folder.mkdir()
    if os.getuid() or not all(map(shutil.which, ("mkfs.exfat", "mount.exfat-fuse"))):
        pytest.skip("it takes root, exfatprogs and exfat-fuse to make such a disk")
    with open(image, "wb") as file:
        file.truncate(2**24)
    subprocess.run(["mkfs.exfat", image], check=True, capture_output=True)
    mounting = ["mount", "-t", "exfat-fuse", "-o", "loop", image, folder]
    if subprocess.run(mounting, capture_output=True).returncode:
        pytest.skip("mounting is not allowed here")
    yield folder
    world.kill()
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_apply_renames_a_file_and_can_be_repeated(world, disk):
    world.repo = disk
    world.git("init", "-q")
    assert world.git("config", "core.ignoreCase") == "true"
    world.commit(FILES)
    world.script(A="git mv button.js Button.js; git mv lib Lib")
    run = world.submit()
    for _ in range(2):
        run.do("apply")
        assert sorted(os.listdir(disk)) == [".git", "Button.js", "Lib"]
        assert [(disk / name).read_text() for name in FILES] == list(FILES.values())


def test_a_workers_plain_mv_is_saved(world, disk):
    world.commit(FILES | {"Docs/a": "", "docs/b": ""})  # which are one folder there
    (excludes := world.root / "excludes").touch()
    places = disk / "slot", world.repo / ".git", world.repo, excludes
    tree = Worktree(Checkout(*map(str, places), world.git("rev-parse", "HEAD")))
    tree.reset()
    for old, new in (("button.js", "Button.js"), ("lib", "Lib")):
        (tree.path / old).rename(tree.path / "moving")
        (tree.path / "moving").rename(tree.path / new)
    saved = saving.save(tree, world.root, 2**62, []).tree
    names = world.git("ls-tree", "-r", "--name-only", saved).split()
    assert names == ["Button.js", "Docs/a", "Lib/a.js", "a.txt", "docs/b"]
