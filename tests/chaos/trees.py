"""Sets of files, each a dict from a path to its text, and how they differ."""

import io
import subprocess
import tarfile


def git(repo, *args):
    """Its output, which is empty if it fails."""
    done = subprocess.run(["git", "-C", repo, *args], capture_output=True)
    return b"" if done.returncode else done.stdout


def at(repo, commit, *paths):
    if not (packed := git(repo, "archive", commit, *paths)):
        return {}
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        files = (each for each in archive if each.isfile())
        return {each.name: _text(archive.extractfile(each).read()) for each in files}


def in_folder(folder):
    paths = (
        path for top in folder.glob("*") if top.name != ".git" for path in (top, *top.rglob("*"))
    )
    return {
        str(path.relative_to(folder)): _text(path.read_bytes()) for path in paths if path.is_file()
    }


def lacking(found, wanted):
    for name, text in wanted.items():
        if found.get(name) != text:
            yield (
                f"{name} ends in {found[name][-200:]!r}" if name in found else f"{name} is missing"
            )


def differences(found, wanted):
    """Which rival is left, and what the user last wrote, depend on the order of landings."""
    found, wanted = (
        {name: text for name, text in each.items() if not name.startswith(("rivals/", "theirs"))}
        for each in (found, wanted)
    )
    yield from lacking(found, wanted)
    yield from (f"{name} should not be there" for name in found.keys() - wanted)


def _text(content):
    return content.decode(errors="replace")
