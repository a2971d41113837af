"""Looking at the user's repository, and preparing what is to land in it."""

import subprocess


def all_but_objects(repo):
    """Its files, index, refs, hooks and settings, but not its objects."""
    paths = (path for path in repo.rglob("*") if ".git/objects" not in str(path))
    return {path: path.read_bytes() for path in paths if path.is_file()}


def install_hook(world, path, script):
    world.write({path: f"#!/bin/sh\n{script}\n"})
    (world.repo / path).chmod(0o755)


def tree_with(world, files):
    """The head's tree with these files. None deletes one, and scripts are executable."""

    def git(*args, data=""):
        env = world.env | {"GIT_INDEX_FILE": str(world.root / "index")}
        options = {"cwd": world.repo, "env": env, "text": True, "input": data}
        return subprocess.check_output(["git", *args], **options).strip()

    git("read-tree", "HEAD")
    for path, text in files.items():
        mode = "0" if text is None else "100755" if text.startswith("#!") else "100644"
        blob = git("hash-object", "-w", "--stdin", data=text or "")
        git("update-index", "--index-info", data=f"{mode} {blob}\t{path}\n")
    return git("write-tree")
