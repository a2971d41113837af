"""The routes that act: one for each operation in the table that has a route."""

import asyncio
from collections.abc import Callable
from typing import Any, get_type_hints

from msgspec.structs import asdict
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from kanban.core.model.record import Record
from kanban.operations import arguments, delivery, pull_workers, submit
from kanban.operations.caller import Caller
from kanban.operations.table import OPERATIONS, Operation
from kanban.server.routes.runs import RunReply
from kanban.server.routing import Endpoint, path_parameters
from kanban.store.index import Index
from kanban.store.layout import RunDir
from kanban.views import run_list
from kanban.views.run_summary import RunSummary
from kanban.views.run_view import warnings_after_apply


class Created(RunReply):
    """`run` is the first of `runs`."""

    runs: list[RunSummary]
    warnings: list[str]
    lanes: dict[str, str]  # each with the agent that is launched on it, or `pull`


class Applied(RunReply):
    files: list[str]
    warnings: list[str]
    conflicts: list[str]  # only with `markers`


class Received(Record):
    receipt: pull_workers.Receipt


def _created(submitted: submit.Submitted) -> Created:
    directories, warnings, lanes = submitted
    first, runs = RunReply.of(directories[0]), run_list.of(directories)
    return Created(**asdict(first), runs=runs, warnings=warnings, lanes=lanes)


def _applied(changes: delivery.Applied) -> Applied:
    reply = RunReply.of(changes.directory)
    warnings = warnings_after_apply(reply.run)
    return Applied(
        **asdict(reply), files=changes.paths, warnings=warnings, conflicts=changes.conflicts
    )


# By the type that an operation returns: the reply's type, and the function that makes it.
# Any other record is sent as it is.
REPLIES: dict[type, tuple[type, Callable[[Any], Any]]] = {
    RunDir: (RunReply, RunReply.of),
    submit.Submitted: (Created, _created),
    delivery.Applied: (Applied, _applied),
    pull_workers.Receipt: (Received, Received),
}


def endpoints() -> list[Endpoint]:
    derived = [_endpoint(operation) for operation in OPERATIONS if operation.route]
    return [*derived, Endpoint("POST", "/api/claim", claim)]


def _endpoint(operation: Operation) -> Endpoint:
    method, path = operation.route.split()
    function = operation.load()
    hints = get_type_hints(function)
    record, in_path = hints["request"], path_parameters(path)
    body_type = arguments.json_shape(record, "http", without=in_path)
    reply_type, reply = REPLIES.get(hints["return"], (hints["return"], lambda result: result))
    names = {arguments.json_key(f, "http"): f.name for f in arguments.fields(record, "http")}

    def handle(index: Index, request: Request, body: Any = None) -> Any:
        values = {} if body is None else asdict(body)
        values |= {names[key]: request.path_params[key] for key in in_path}
        caller = Caller("http", index, seen=request.headers.get("Run-Version"))
        return reply(function(caller, arguments.build(record, values, caller)))

    # `routing` reads a route's name, description and types from its function.
    handle.__name__, handle.__doc__ = operation.name, function.__doc__
    handle.__annotations__ = {"index": Index, "request": Request, "return": reply_type}
    if body_type.__struct_fields__:
        handle.__annotations__["body"] = body_type
    return Endpoint(method, path, handle, operation.status)


Claiming: Any = arguments.json_shape(pull_workers.Claiming, "http")


async def claim(index: Index, body: Claiming, request: Request) -> pull_workers.Offer:
    """Take the next task of a role. With nothing to take within `wait` seconds, `claim` is null."""
    offer, wanted = pull_workers.Offer(None), pull_workers.Claiming(**asdict(body))
    for is_worth_trying in pull_workers.chances(index, wanted.wait):
        if is_worth_trying:
            offer = await run_in_threadpool(pull_workers.claim_now, index, wanted)
        if offer.claim or not wanted.wait:
            break
        await asyncio.sleep(pull_workers.POLL)  # a waiting request holds no thread
        if await request.is_disconnected():
            break
    return offer
