"""What a project's own files say about installing and checking it. Nothing here runs a command."""

import shlex
from pathlib import Path

from kanban.workspace.detect import ci, node, others, python
from kanban.workspace.detect.project import Project, Proposal

ECOSYSTEMS = (node.propose, python.propose, others.cargo, others.go, others.java)
LOCAL_SETTINGS = (".env", ".env.local", ".env.test")
NOT_PARTS = {"node_modules", "vendor", "third_party", "venv", "docs", "examples", "build", "dist"}


def proposals(workspace: Path) -> list[Proposal]:
    """Best first: with what the user has installed, and then with everything installed afresh."""
    project = Project(workspace, ci.commands(workspace))
    as_it_is, afresh = _propose(project, afresh=False), _propose(project, afresh=True)
    return [as_it_is] if as_it_is == afresh else [as_it_is, afresh]


def files_to_copy(workspace: Path) -> list[str]:
    return [name for name in LOCAL_SETTINGS if (workspace / name).is_file()]


def _propose(project: Project, afresh: bool) -> Proposal:
    found = [propose(project, afresh) for propose in ECOSYSTEMS]
    launcher = "".join(each.launcher for each in found)
    found.append(others.scripts(project, launcher, not any(each.tests for each in found)))
    if not any(each.tests for each in found):
        found += _parts(project, afresh)
    return Proposal(
        install=" && ".join(each.install for each in found if each.install),
        setup=" && ".join(each.setup for each in found if each.setup),
        tests=tuple(command for each in found for command in each.tests),
        linters=tuple(dict.fromkeys(command for each in found for command in each.linters)),
    )


def _parts(project: Project, afresh: bool) -> list[Proposal]:
    """For a repository whose projects are one level down, such as backend/ and frontend/."""
    parts = []
    for folder in project.glob("[!.]*/"):
        part = Project(folder, [])
        if folder.name in NOT_PARTS or folder.is_symlink() or not folder.is_dir():
            continue
        for propose in ECOSYSTEMS:
            if (found := propose(part, afresh)).tests:
                enter = f"cd {shlex.quote(folder.name)} && "
                install = found.install and f"({enter}{found.install})"
                parts.append(Proposal(install, tests=tuple(enter + each for each in found.tests)))
    return parts
