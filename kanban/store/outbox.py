"""The notices of all runs that are yet to be sent. Each is a file, which its sender locks."""

from pathlib import Path

from kanban.core.model.run import Notice
from kanban.store.layout import RunDir
from kanban.system import durable, files

FOLDER = ".outbox"  # in the runs directory


def add(directory: RunDir, notice: Notice) -> None:
    folder = directory.path.parent / FOLDER
    files.make_ignored_folder(folder)
    files.write_json(folder / f"{directory.id}.{notice.number}", notice)
    durable.sync([folder.parent])


def entries(runs_dir: Path) -> list[Path]:
    return sorted((runs_dir / FOLDER).glob("[!.]*"))


def run_of(entry: Path) -> RunDir:
    return RunDir(entry.parents[1] / entry.stem)
