"""pytest and unittest, through a `sitecustomize` module that is put first on PYTHONPATH."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from kanban.core.model.proof import Case
from kanban.suites import reports
from kanban.suites.protocol import Session

HOOKS = Path(__file__).with_name("hooks") / "python"


def prepare(session: Session, env: Mapping[str, str]) -> dict[str, str]:
    folder = session.folder / "python"
    if ":" in str(folder):  # PYTHONPATH cannot hold it
        return {}
    (folder / "kanban_hooks").mkdir(parents=True)
    for hook in HOOKS.rglob("*.py"):
        (folder / hook.relative_to(HOOKS)).write_bytes(hook.read_bytes())
    return {"PYTHONPATH": ":".join(filter(None, [str(folder), env.get("PYTHONPATH")]))}


def read(session: Session) -> Iterator[tuple[str, Case]]:
    return reports.cases(session.folder / "python")
