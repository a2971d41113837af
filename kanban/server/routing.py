"""From typed functions to routes.

A function names what it wants: `index`, `directory` (the run in the path), `task_id`,
`request`, `query` or `body`. The types of the last two, and what it returns, are its contract.
A record that it returns is sent with `"ok": true`, unless it has an `ok` of its own.
"""

import errno
import inspect
import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, get_type_hints

import msgspec
from msgspec.structs import asdict
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from kanban.core.errors import BadInput, KanbanError, Refused
from kanban.core.messages import Message, quoted
from kanban.core.model.record import Record
from kanban.core.text import storable
from kanban.locales import explain
from kanban.store.index import Index, shorten_ids
from kanban.store.journal import LoadFailed
from kanban.system import log

MAX_BODY = 8 * 2**20


class Problem(Record):
    code: str
    message: str
    wording: Message  # of `message`


class Failure(Record):
    ok: bool
    error: Problem


class Endpoint(NamedTuple):
    method: str
    path: str
    function: Callable[..., Any]
    status: int = 200


def failure(status: int, error: KanbanError) -> Response:
    problem = Problem(error.code, storable(explain(error)), error.wording)
    return _json(Failure(False, problem), status)


def route(endpoint: Endpoint, index: Index) -> Route:
    wanted = get_type_hints(endpoint.function)

    def arguments(request: Request, data: bytes) -> dict[str, Any]:
        path = request.path_params
        sources: dict[str, Callable[[], Any]] = {
            "index": lambda: index,
            "request": lambda: request,
            "directory": lambda: index.find(path["runId"]),
            "task_id": lambda: path["taskId"],
            "query": lambda: _query(request, wanted["query"]),
            "body": lambda: _body(data, wanted["body"]),
        }
        return {name: get() for name, get in sources.items() if name in wanted}

    def respond(result: Any) -> Response:
        if isinstance(result, Response):
            return result
        if isinstance(result, msgspec.Struct):
            result = with_ok(type(result))(**asdict(result))
        return _json(result, endpoint.status)

    async def handle(request: Request) -> Response:
        function, data = endpoint.function, await request.body()
        try:
            if inspect.iscoroutinefunction(function):
                return respond(await function(**arguments(request, data)))
            return await run_in_threadpool(lambda: respond(function(**arguments(request, data))))
        except KanbanError as error:
            await run_in_threadpool(shorten_ids, error, index.runs_dir)
            return failure(_status(error), error)
        except OSError as error:
            if error.errno in (errno.ENAMETOOLONG, errno.EINVAL):
                return failure(400, BadInput("bad_request", quoted(f"{error.strerror}.")))
            log.error(f"{endpoint.method} {request.url.path} failed")
            return failure(500, KanbanError("system_error", quoted(str(error))))

    return Route(endpoint.path, handle, methods=[endpoint.method])


def path_parameters(path: str) -> tuple[str, ...]:
    return tuple(re.findall(r"{(\w+)}", path))


@cache
def with_ok(record: Any) -> Any:
    return msgspec.defstruct(record.__name__, [("ok", bool, True)], bases=(record,), kw_only=True)


def _json(value: Any, status: int) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def _status(error: KanbanError) -> int:
    if re.fullmatch("(run|task|attempt|file|lane|workflow)_not_found", error.code):
        return 404
    if isinstance(error, BadInput):
        return 400
    return 409 if isinstance(error, Refused | LoadFailed) else 500


def _query(request: Request, shape: Any) -> Any:
    given = {name: value for name, value in request.query_params.items() if value}
    try:
        if "\0" in "".join(given.values()):
            raise msgspec.ValidationError("it holds a NUL")
        return msgspec.convert(given, shape, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput("bad_request.query", error=error) from None


def _body(data: bytes, shape: Any) -> Any:
    try:
        return msgspec.json.decode(data.strip() or b"{}", type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInput("bad_request.body", error=error) from None
