"""pytest and unittest, through a `sitecustomize` module that is put first on PYTHONPATH."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from kanban.core.model.proof import Case
from kanban.suites import reports
from kanban.suites.protocol import HOOKS, Session

PROGRAMS = ("python", "python3", "pytest", "coverage", "uv", "poetry", "pdm", "hatch")
FOLDER_VARIABLE = "KANBAN_PYTHON_HOOKS"
# Where a statement assigns to the variable, rather than only mentioning it.
_ASSIGNMENT = re.compile(r"(?m)(^|[;&|(])\s*((export|env) +)?(\w+=\S* +)*PYTHONPATH=(?=[^\s;&])")


def prepare(session: Session, env: Mapping[str, str]) -> dict[str, str]:
    folder = session.folder / "python"
    if ":" in str(folder):  # PYTHONPATH cannot hold it
        return {}
    (folder / "kanban_hooks").mkdir(parents=True)
    for hook in HOOKS.glob("python/**/*.py"):
        shutil.copyfile(hook, session.folder / hook.relative_to(HOOKS))
    variables = {"PYTHONPATH": ":".join(filter(None, [str(folder), env.get("PYTHONPATH")]))}
    if session.mentions("PYTHONPATH"):  # it may replace the variable, and so drop the hooks
        variables["PATH"] = _wrap_programs(folder / "bin", env.get("PATH", os.defpath))
        variables[FOLDER_VARIABLE] = str(folder)
    return variables


def keeping_hooks(command: str, prepared: Mapping[str, str]) -> str:
    """No wrapper on PATH can put the hooks back in `PYTHONPATH=src .venv/bin/pytest`."""
    if FOLDER_VARIABLE not in prepared:
        return command
    return _ASSIGNMENT.sub(rf'\g<0>"${FOLDER_VARIABLE}":', command)


def read(session: Session) -> Iterator[tuple[str, Case]]:
    return reports.cases(session, session.folder / "python")


def _wrap_programs(folder: Path, search_path: str) -> str:
    """Returns a PATH whose first programs put the hooks back, and then run the real ones."""
    folder.mkdir()
    for name in PROGRAMS:
        if shutil.which(name, path=search_path):
            shutil.copyfile(HOOKS / "python/wrapper.sh", folder / name)
            (folder / name).chmod(0o755)
    return f"{folder}:{search_path}"
