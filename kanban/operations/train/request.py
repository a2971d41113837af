"""What `land` is asked, and what it answers."""

from typing import Annotated, Literal

from msgspec import Meta

from kanban.core.messages import Message
from kanban.core.model.record import Record
from kanban.operations.arguments import Arg, Request, Workspace
from kanban.operations.table import NOT_MCP


class LandRequest(Request):
    runs: Annotated[
        list[str], Arg("The runs to land, in the order for their commits.", "RUN", positional=True)
    ] = []
    all: Annotated[bool, Arg("Land every passed run of the project that has not landed.")] = False
    workspace: Workspace = None
    branch: Annotated[
        str | None,
        Arg("The branch, which may be new. Default: the one that the run started from.", "NAME"),
    ] = None
    pr: Annotated[bool, Arg("Push a new branch, open a pull request and follow it.")] = False
    signoff: Annotated[bool, Arg("Add Signed-off-by.")] = False
    per_task: Annotated[bool, Arg("One commit for each task, not for each run.")] = False
    message: Annotated[
        str | None, Arg("Your own commit message, for a single run.", cli="--message -m")
    ] = None
    fix: Annotated[bool, Arg("If a hook refuses a run, have a worker fix that.")] = False
    sandbox: Annotated[
        bool,
        Arg("With --pr, run your git hooks outside the sandbox.", cli="--no-sandbox", only=NOT_MCP),
    ] = True
    wait: Annotated[
        float,
        Meta(ge=0, le=86400),
        Arg(
            "Seconds to wait for proofs. Call again while a run is `proving`.", only=("http", "mcp")
        ),
    ] = 30


class Commit(Record):
    id: str
    subject: str


class Fate(Record):
    """What became of one run."""

    run_id: str
    label: str
    fate: Literal[
        "landed", "already_landed", "pull_request", "no_changes", "proving", "waiting", "not_landed"
    ]
    branch: str
    commits: list[Commit] = []
    proved_by: str | None = None  # the run that proved it with others, or on a newer base
    url: str | None = None  # of its pull request
    code: str | None = None  # of the error, if it has not landed
    reason: str = ""
    wording: Message | None = None  # of `reason`
    next: list[str] = []  # commands that lead on


class Landed(Record):
    runs: list[Fate]
    undo: list[str]  # commands that take back what this call did
