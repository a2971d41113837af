"""The commands with which GitHub Actions or GitLab CI checks a change."""

from pathlib import Path
from typing import Any

from kanban.workspace.detect.project import (
    Project,
    Words,
    at,
    items,
    split_commands,
    strings,
    table,
)

TRIGGERS = {"push", "pull_request", "merge_group", "workflow_call"}
ACTIONS = {
    "astral-sh/ruff-action": ("ruff", "check"),
    "golangci/golangci-lint-action": ("golangci-lint", "run"),
    "psf/black": ("black", "--check", "."),
}


def commands(workspace: Path) -> list[Words]:
    project, found = Project(workspace, []), []
    for path in project.glob(".github/workflows/*.yml", ".github/workflows/*.yaml"):
        workflow = project.yaml(path)
        if TRIGGERS.intersection(table(workflow, "on") or strings(workflow, "on")):
            for job in table(workflow, "jobs").values():
                found += _github_job(workflow, job)
    if project.has(".gitlab-ci.yml"):
        for job in project.yaml(".gitlab-ci.yml").values():
            found += split_commands(strings(job, "script"))
    return found


def _github_job(workflow: dict[str, Any], job: Any) -> list[Words]:
    found: list[Words] = []
    for step in items(job, "steps"):
        places = step, at(job, "defaults", "run"), at(workflow, "defaults", "run")
        folder = next(filter(None, (at(place, "working-directory") for place in places)), ".")
        if folder not in (".", "./") or "true" in (
            at(step, "continue-on-error"),
            at(job, "continue-on-error"),
        ):
            continue
        if action := ACTIONS.get(str(at(step, "uses")).partition("@")[0]):
            found.append(action)
        found += split_commands(strings(step, "run"))
    return found
