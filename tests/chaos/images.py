"""File systems on loop-mounted images, which can lose all that they have not written back.

They need root, and a mount namespace of their own: its end frees every loop device.
"""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.world import wait_for

FILE_SYSTEMS = ["ext4", "xfs", "btrfs"]
SIZE = 320 * 2**20  # XFS refuses less than 300 MiB
IN_FLIGHT = 8  # a column of a block device's `stat`


class Image:
    def __init__(self, file, folder):
        self.file, self.folder = file, folder

    def mount(self):
        _run("mount", "-o", "loop", self.file, self.folder)

    def unmount(self):
        command = ["umount", self.folder]  # busy until the last thread of a killed process is gone
        wait_for(lambda: not subprocess.run(command, capture_output=True).returncode)

    def sync(self):
        _run("sync", "-f", self.folder)

    def commit_metadata(self):
        """As another program's fsync does: names and sizes reach the disk, and no other data."""
        if self._mounted("FSTYPE") == "btrfs":  # its fsync logs one file, but this commits all
            _run("btrfs", "filesystem", "label", self.folder, "chaos")
        with tempfile.NamedTemporaryFile(dir=self.folder) as unrelated:
            os.fsync(unrelated.fileno())

    def requests(self):
        """The device's counts of requests, or None while one is under way."""
        counts = Path("/sys/block", Path(self._mounted("SOURCE")).name, "stat").read_text().split()
        return counts if counts[IN_FLIGHT] == "0" else None

    def _mounted(self, column):
        return _run("findmnt", "-no", column, self.folder)


@contextmanager
def in_memory(folder, size):
    folder.mkdir(parents=True, exist_ok=True)
    _run("mount", "-t", "tmpfs", "-o", f"size={size}", "none", folder)
    try:
        yield
    finally:
        _run("umount", "--lazy", folder)


@contextmanager
def mounted(file_system, *folders):
    """A new image on each folder. The images are in memory, so that copying them is quick."""
    with tempfile.TemporaryDirectory() as store, ExitStack() as stack:
        stack.enter_context(in_memory(Path(store), "2g"))
        images = [Image(Path(store, folder.name), folder) for folder in folders]
        for image in images:
            image.folder.mkdir()
            image.file.touch()
            os.truncate(image.file, SIZE)
            as_on_a_large_disk = ["-T", "default"] if file_system == "ext4" else []
            _run(f"mkfs.{file_system}", "-q", *as_on_a_large_disk, image.file)
            image.mount()
            stack.callback(_run, "umount", "--lazy", image.folder)
        yield images


def obstacle(file_system):
    """Why no such image can be had here, if none can."""
    if not shutil.which(f"mkfs.{file_system}"):
        return f"mkfs.{file_system} is not installed"
    try:
        with tempfile.TemporaryDirectory() as root, mounted(file_system, Path(root, "disk")):
            return None
    except OSError as error:
        return str(error)


def cut_power(images):
    """Mount again only what had reached the images, all at one moment."""

    def copy_while_idle():
        """The kernel may write back during the copy, and no real disk would hold that mixture."""
        before = [image.requests() for image in images]
        for image in images:
            _run("cp", "--sparse=always", image.file, image.file.with_suffix(".copy"))
        return all(before) and before == [image.requests() for image in images]

    wait_for(copy_while_idle)
    for image in images:
        image.unmount()
        image.file.with_suffix(".copy").replace(image.file)
        image.mount()


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise OSError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout.strip()
