"""The routes in one table, and the server that answers them."""

import asyncio
import errno
import gc
import socket
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import msgspec
import uvicorn
from sse_starlette import EventSourceResponse
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from kanban import locales
from kanban.core.errors import KanbanError, Refused
from kanban.core.messages import quoted, say
from kanban.operations.table import RUN, TASK
from kanban.server import openapi, routing
from kanban.server.auth import Access
from kanban.server.change_feed import ChangeEvent, ChangeFeed
from kanban.server.middleware import Guard
from kanban.server.routes import attempts, diffs, operations, runs, team
from kanban.server.routing import Endpoint
from kanban.store.index import Index

# The routes that read. Those that act come from the table of operations.
ENDPOINTS = (
    Endpoint("GET", "/api/health", runs.health),
    Endpoint("GET", "/api/info", runs.info),
    Endpoint("GET", "/api/defaults", runs.defaults),
    Endpoint("GET", "/api/lanes", team.lanes),
    Endpoint("GET", "/api/roles", team.roles),
    Endpoint("GET", "/api/queue", team.queue),
    Endpoint("GET", "/api/workflows", team.workflows),
    Endpoint("GET", "/api/workflows/schema", team.workflow_schema),
    Endpoint("GET", "/api/overview", runs.overview),
    Endpoint("GET", "/api/runs", runs.runs),
    Endpoint("GET", f"{RUN}/status", runs.status),
    Endpoint("GET", f"{RUN}/doing", runs.doing),
    Endpoint("GET", f"{RUN}/result", runs.result),
    Endpoint("GET", f"{RUN}/reports", runs.reports),
    Endpoint("GET", f"{RUN}/events", runs.events),
    Endpoint("GET", f"{RUN}/task-text", attempts.task_text),
    Endpoint("GET", f"{RUN}/plan", runs.plan),
    Endpoint("GET", f"{RUN}/diff", diffs.diff),
    Endpoint("GET", f"{RUN}/diff/file", diffs.file_diff),
    Endpoint("GET", f"{RUN}/diff/context", diffs.diff_context),
    Endpoint("GET", f"{RUN}/diff/annotations", diffs.diff_annotations),
    Endpoint("GET", TASK, attempts.details),
    Endpoint("GET", f"{TASK}/activity", attempts.activity),
    Endpoint("GET", f"{TASK}/file", attempts.file),
    *operations.endpoints(),
)


def build(index: Index, feed: ChangeFeed) -> Starlette:
    def changes() -> Response:
        """Server-sent `change` events that say which runs to read again."""
        return EventSourceResponse(_events(feed))

    def description() -> dict[str, Any]:
        return openapi.document(described)

    def refuse(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        code = error.detail.lower().replace(" ", "_")
        return routing.failure(error.status_code, KanbanError(code, quoted(f"{error.detail}.")))

    described = (*ENDPOINTS, Endpoint("GET", "/api/events", changes))
    served = (*described, Endpoint("GET", "/api/openapi.json", description))
    routes = [
        *(routing.route(each, index) for each in served),
        Mount("/locales", StaticFiles(directory=locales.FOLDER)),
        Mount("/", StaticFiles(directory=_web_folder(), html=True)),
    ]
    return Starlette(
        routes=routes, exception_handlers={HTTPException: refuse}, max_body_size=routing.MAX_BODY
    )


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=512)
    except OSError as error:
        hint = say("hint.other_port") if error.errno == errno.EADDRINUSE else say("hint.check_host")
        problem = (error.strerror or str(error)).partition(" (")[0]
        raise Refused("cannot_listen", host=host, port=port, problem=problem, hint=hint) from None


def serve(index: Index, access: Access, listener: socket.socket, host: str) -> None:
    feed = ChangeFeed(index)
    feed.start()
    app = Guard(build(index, feed), access, host, listener.getsockname()[1])
    # No access log: the link that lets a browser in has the token in it.
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=3,
    )
    gc.freeze()  # or each collection would walk through all that was imported
    _Server(config).run([listener])


class _Server(uvicorn.Server):
    async def main_loop(self) -> None:
        """Uvicorn's loop wakes ten times a second, which is most of an idle server's CPU time."""
        while not await self.on_tick(0):
            await asyncio.sleep(0.5)


async def _events(feed: ChangeFeed) -> AsyncIterator[dict[str, Any]]:
    """Events that a slow client has not read yet are merged into one, so none pile up."""
    loop, arrived = asyncio.get_running_loop(), asyncio.Event()
    pending = ChangeEvent(everything=True)

    def collect(change: ChangeEvent) -> None:
        pending.add(change)
        arrived.set()

    def listener(change: ChangeEvent) -> None:
        loop.call_soon_threadsafe(collect, change)

    with feed.subscribed(listener):
        while True:
            arrived.clear()
            data, pending = msgspec.json.encode(pending).decode(), ChangeEvent()
            yield {"event": "change", "data": data, "retry": 1000}
            await arrived.wait()


def _web_folder() -> Path:
    """Beside the package in a checkout, and inside it in a wheel."""
    package = Path(__file__).parents[1]
    return package / "web" if (package / "web").is_dir() else package.parent / "web"
