"""node:test, Vitest, Jest and Mocha, through a script that every Node process loads first."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from kanban.core.model.proof import Case
from kanban.suites import reports
from kanban.suites.protocol import HOOKS, Session


def prepare(session: Session, env: Mapping[str, str]) -> dict[str, str]:
    folder = _folder(session)
    folder.mkdir(parents=True, exist_ok=True)
    for hook in (HOOKS / "node").iterdir():
        shutil.copyfile(hook, folder / hook.name)
    (folder / "node").chmod(0o755)
    option = f"--require {json.dumps(str(folder / 'preload.cjs'), ensure_ascii=False)}"
    variables = {
        "KANBAN_NODE_OPTION": option,
        "NODE_OPTIONS": f"{env.get('NODE_OPTIONS', '')} {option}".lstrip(),
    }
    path = env.get("PATH", os.defpath)
    needs_wrapper = session.mentions("NODE_OPTIONS", "--experimental-permission")
    if needs_wrapper and os.pathsep not in str(folder) and shutil.which("node", path=path):
        variables["PATH"] = f"{folder}{os.pathsep}{path}"  # see hooks/node/node
    return variables


def read(session: Session) -> Iterator[tuple[str, Case]]:
    """Files outside the code are left out: a test in another language made and ran them."""
    tops = (f"{session.top}/", f"{os.path.realpath(session.top)}/")
    for name, case in reports.cases(session, _folder(session)):
        if not os.path.isabs(case.file) or case.file.startswith(tops):
            yield name, case


def _folder(session: Session) -> Path:
    """Coverage tools and transpilers leave out what is under `node_modules`."""
    return session.folder / "node_modules" / "kanban"
