"""What each tool takes, and which of that the user must have allowed."""

from typing import Annotated, Any

from msgspec import Meta

from kanban.core.model.run import Record

Patience = Annotated[
    float, Meta(ge=0, le=3600, description="Seconds. Clients often give up at 60.")
]
Workspace = Annotated[str | None, Meta(description="The project's path. Default: the server's.")]

# By the flag that allows them.
GUARDED = {
    "commands": ("verify", "setup"),
    "sandbox": ("workerSandbox", "network", "inPlace", "copy", "agent", "lane"),
    "apply": ("apply",),
}


class Arguments(Record, forbid_unknown_fields=True):
    pass


class Submission(Arguments):
    task: Annotated[
        str, Meta(description="Goal, acceptance criteria and artifacts, self-contained.")
    ]
    workspace: Workspace = None
    label: str | None = None
    workflow: Annotated[str | None, Meta(description="A name from `workflows`.")] = None
    params: dict[str, str] = {}
    plan: Annotated[
        dict[str, Any] | None,
        Meta(description='In place of the planner: {"tasks": [{"id", "prompt", "dependsOn"}]}'),
    ] = None
    plan_approval: Annotated[bool, Meta(description="Have the user approve the plan.")] = False
    max_parallel: int | None = None
    priority: int | None = None
    verify: Annotated[list[str] | None, Meta(description="Must pass on the final commit.")] = None
    setup: str | None = None
    worker_sandbox: str | None = None
    network: bool | None = None
    in_place: bool | None = None
    copy: list[str] | None = None
    agent: str | None = None
    lane: list[str] | None = None
    apply: bool | None = None


class Selection(Arguments):
    active: Annotated[bool, Meta(description="Only those under way or waiting.")] = False
    search: str = ""
    offset: Annotated[int, Meta(ge=0, le=10**9)] = 0


class OfRun(Arguments):
    run: Annotated[str, Meta(description="A run's id, or a unique part of it.")]


class Waiting(OfRun):
    timeout: Patience = 50


class OfDiff(OfRun):
    task: str | None = None
    path: Annotated[str | None, Meta(description="Only this file.")] = None
    offset: Annotated[int, Meta(ge=0)] = 0


class OfLogs(OfRun):
    task: str
    attempt: int | None = None
    stderr: bool = False


class Retrying(OfRun):
    task: Annotated[str | None, Meta(description="Default: all that have failed.")] = None
    reason: Annotated[str, Meta(description="Guidance, or the answer to its question.")] = ""


class Revising(OfRun):
    feedback: str
    stage: str | None = None


class Deciding(OfRun):
    gate: Annotated[str, Meta(description="The id of the gate's or the request's task.")]
    note: str = ""
    commit: str | None = None


class OfWorkflows(Arguments):
    name: Annotated[str | None, Meta(description="Give this one's definition and the schema.")] = (
        None
    )
    workspace: Workspace = None


class Defining(Arguments):
    definition: Annotated[dict[str, Any], Meta(description="As `workflows` with a name shows one.")]
    workspace: Workspace = None


class Saving(Defining):
    overwrite: bool = False


class Claiming(Arguments):
    role: str
    member: Annotated[str, Meta(description="Your name in the team.")]
    lane: str | None = None
    wait: Patience = 0


class OfClaim(Arguments):
    attempt: str


class Completing(OfClaim):
    outcome: str | None = None
    result: Annotated[dict[str, Any] | None, Meta(description="With `summary` and `findings`.")] = (
        None
    )


class Failing(OfClaim):
    error: str
    provider_error: bool = False
