"""`serve` and `open`."""

import os
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated
from urllib.parse import quote

from typer import Option

from kanban.cli import options
from kanban.cli.output import session
from kanban.config import loader, locations
from kanban.core.errors import BadInput, Refused
from kanban.server.auth import Access, is_address, is_loopback
from kanban.store import server_address

DEFAULT_PORT = 8787

Port = Annotated[
    int | None,
    Option(min=0, max=65535, metavar="N", help=f"The port; 0 for any.  [default: {DEFAULT_PORT}]"),
]


def serve(
    host: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="The address to listen on.  [default: 127.0.0.1]"),
    ] = None,
    port: Port = None,
    open: Annotated[bool, Option("--open", help="Open the page in a browser.")] = False,
    workspace: options.Workspace = None,
    codex_bin: Annotated[str | None, Option(metavar="PATH", help="The Codex program.")] = None,
    runner: Annotated[str | None, Option(metavar="NAME", help="The runner for new runs.")] = None,
) -> None:
    """Serve the dashboard and its API, and keep every run going. Stopping it stops no agent."""
    from kanban.agents import AGENTS
    from kanban.agents.programs import locate

    options.set_default_workspace(workspace)
    if codex_bin:
        os.environ["KANBAN_CODEX_BIN"] = locate(AGENTS["codex"], codex_bin)
    if runner:
        os.environ["KANBAN_RUNNER"] = loader.parse("runner", runner, "--runner")
    run_server(host, port, open)


def run_server(
    host: str | None, port: int | None, open_page: bool, prepare: Callable[[], None] = lambda: None
) -> None:
    from kanban.server import app

    # Shells and conda export HOST for reasons of their own.
    exported = os.environ.get("HOST", "")
    host = host or (exported if is_address(exported) else "127.0.0.1")
    port = _port_from_environment() if port is None else port
    index = session.index()
    access = Access(index.runs_dir)
    access.lock()
    listener = app.listen(host, port)
    url = _url(host, listener.getsockname()[1])
    server_address.publish(index.runs_dir, url)
    prepare()
    link = _link(url, access.token)
    text = (
        f"The dashboard is at {link}\nRuns are in {index.runs_dir}. Ctrl-C stops only the server."
    )
    session.reply(text, url=link, pid=os.getpid(), workerToken=access.worker_token())
    sys.stdout.flush()
    if not is_loopback(host):
        session.note(f"Listening on {host} without TLS: the token can be read on the network.")
    if open_page:  # in a thread, as a browser in the terminal does not return
        link = _link(url, access.ticket())
        threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
    with suppress(KeyboardInterrupt):
        app.serve(index, access, listener, host)


def open(
    run: options.LatestRun = None,
    worker_token: Annotated[
        bool, Option("--worker-token", help="Only print the token for pull workers over HTTP.")
    ] = False,
) -> None:
    """Open the running dashboard in a browser, at a run if one is named."""
    runs_dir = locations.runs_dir(session.runs_dir)
    access = Access(runs_dir)
    if not (url := server_address.running_url(runs_dir)):
        raise Refused("no_server")
    place = f"#/runs/{session.find(run).id}" if run else ""
    if worker_token:
        token = access.worker_token()
        session.reply(token, url=url, workerToken=token)
        return
    link = _link(url, access.token) + place
    session.reply(link, url=link)
    if not session.json:
        webbrowser.open(_link(url, access.ticket()) + place)


def _url(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def _link(url: str, token: str) -> str:
    return f"{url}?token={quote(token, safe='')}"


def _port_from_environment() -> int:
    value = os.environ.get("PORT") or str(DEFAULT_PORT)
    if not value.isdecimal() or int(value) > 65535:
        raise BadInput("bad_setting.port", value=value)
    return int(value)
