"""Every operation, and where it is offered. The CLI, the API and MCP are derived from this table.

An operation is a function `(caller, request)` in this package. Its docstring is its help, and the
fields of `request` are its arguments (see `arguments.py`). It returns the run's directory, which
each interface shows in its own way, or a record. What only reads a run is in `kanban.views`.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any, Literal, NamedTuple

from kanban.core.model.settings import Risk

Interface = Literal["cli", "http", "mcp"]
EVERYWHERE: tuple[Interface, ...] = ("cli", "http", "mcp")
NOT_MCP: tuple[Interface, ...] = ("cli", "http")

RUN = "/api/runs/{runId}"
TASK = RUN + "/tasks/{taskId}"


class Operation(NamedTuple):
    function: str  # `module.name`, so that a command imports only what it needs
    route: str = ""
    # Its section of `kanban --help`. Commands in "Decide" set the run going, and take `--watch`.
    # With none, no command is derived, as when `kanban.cli` has one with options of its own.
    section: str = ""
    said: str = ""  # by the command, before the run's status
    status: int = 200
    mcp: bool = True
    risk: Risk | None = None  # MCP offers it only with `--allow-RISK`
    reads_only: bool = False

    @property
    def name(self) -> str:
        return self.function.rpartition(".")[2]

    def load(self) -> Callable[..., Any]:
        module = import_module(f"kanban.operations.{self.function.rpartition('.')[0]}")
        function: Callable[..., Any] = getattr(module, self.name)
        return function


OPERATIONS = [
    Operation("submit.submit", "POST /api/runs", status=201),
    Operation("submit.preview", "POST /api/preview", mcp=False),
    Operation("steering.tell", f"POST {RUN}/tell"),
    Operation("steering.skip", f"POST {TASK}/skip"),
    Operation("choosing.choose", f"POST {TASK}/choose", "Decide", "Chosen. It is being proved."),
    Operation("control.approve", f"POST {RUN}/approve", "Decide", "Approved.", risk="gates"),
    Operation("control.reject", f"POST {RUN}/reject", "Decide", "Rejected.", risk="gates"),
    Operation("control.revise", f"POST {RUN}/revise", "Decide", "A new round has started."),
    Operation("updating.update", f"POST {RUN}/update"),
    Operation("control.retry", f"POST {RUN}/retry", "Decide", "Trying again."),
    Operation("control.mark_completed", f"POST {TASK}/mark-completed", mcp=False),
    Operation("control.replan", f"POST {RUN}/plan", status=202, mcp=False),
    Operation("control.dispatch", f"POST {RUN}/dispatch", status=202, mcp=False),
    Operation("control.judge", f"POST {RUN}/judge", status=202, mcp=False),
    Operation("control.stop", f"POST {RUN}/stop", "Control"),
    Operation("control.pause", f"POST {RUN}/pause", mcp=False),
    Operation("control.resume", f"POST {RUN}/resume"),
    Operation("control.rename", f"PATCH {RUN}/label", "Keep tidy", "Renamed.", mcp=False),
    Operation("control.archive", f"POST {RUN}/archive", "Keep tidy", mcp=False),
    Operation("control.rebuild", f"POST {RUN}/rebuild", mcp=False),
    Operation("delivery.apply", f"POST {RUN}/apply", risk="apply"),
    Operation("landing.land", "POST /api/land", risk="land"),
    Operation("prune.prune", "POST /api/prune", mcp=False),
    Operation("doctor.doctor", "POST /api/doctor", mcp=False),
    Operation("simulate.simulate", "POST /api/simulate", mcp=False),
    Operation("lanes.park", "POST /api/lanes/{lane}/park", mcp=False),
    Operation("lanes.unpark", "POST /api/lanes/{lane}/unpark", mcp=False),
    Operation("lanes.pause_all", "POST /api/pause", mcp=False),
    Operation("lanes.resume_all", "POST /api/resume", mcp=False),
    Operation("workflows.validate_workflow", reads_only=True),
    Operation("workflows.save_workflow"),
    Operation("pull_workers.claim"),  # its route is asynchronous, so the server has its own
    Operation("pull_workers.heartbeat", "POST /api/heartbeat"),
    Operation("pull_workers.complete", "POST /api/complete"),
    Operation("pull_workers.fail", "POST /api/fail"),
]
