"""The shapes that agents are asked to answer in. Their answers are checked all the same.

Strict mode wants every property required and no others allowed, so these are narrower than what
`core.parsing` accepts.
"""

from typing import Any

from kanban.core.model.run import Run
from kanban.core.model.task import Task
from kanban.core.model.workflow import VERDICTS
from kanban.core.workflow.transitions import flow_of

Schema = dict[str, Any]


def _object(**properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _list(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _one_of(*words: str) -> Schema:
    return {"type": "string", "enum": list(words)}


_TEXT = {"type": "string"}
_FINDING = _object(
    severity=_one_of("critical", "major", "minor"),
    file=_TEXT,
    line={"type": ["integer", "null"]},
    issue=_TEXT,
)

_VERDICT = _object(
    verdict=_one_of(*VERDICTS),
    summary=_TEXT,
    findings=_list(_FINDING),
    rulings=_list(_object(tests=_list(_TEXT), ruling=_one_of("accepted", "refused"), reason=_TEXT)),
    missingArtifacts=_list(_TEXT),
    scopeViolations=_list(_TEXT),
    residualRisk=_list(_TEXT),
    recommendedNextActions=_list(_TEXT),
)


def for_task(run: Run, task: Task) -> Schema:
    message = {"commitMessage": _TEXT} if asks_for_commit_message(run, task) else {}
    if task.kind == "judge":
        return _object(**_VERDICT["properties"], **message)
    if task.kind == "plan":
        return _plan(run)
    fields = {"outcome": _one_of(*run.outcomes_of(task)), "summary": _TEXT}
    if task.kind == "work":
        form = flow_of(run).report_form(task)
        if form.follow_ups:
            fields["followUps"] = _list(_TEXT)
        if form.findings:
            fields["findings"] = _list(_FINDING)
        if form.units:
            fields["units"] = _list(_TEXT)
    return _object(**fields, **message)


def asks_for_commit_message(run: Run, task: Task) -> bool:
    writes = task.kind == "work" and task.sandbox != "read-only"
    return bool(run.source and run.source.git_dir) and (writes or task.kind == "judge")


def _plan(run: Run) -> Schema:
    task = _object(
        id=_TEXT,
        name=_TEXT,
        prompt=_TEXT,
        role=_one_of(*run.team.worker_roles()),
        dependsOn=_list(_TEXT),
        optionalDependsOn=_list(_TEXT),
        sandbox={"type": ["string", "null"], "enum": ["read-only", None]},
        expectedArtifacts=_list(_TEXT),
    )
    return _object(summary=_TEXT, question=_TEXT, tasks=_list(task))
