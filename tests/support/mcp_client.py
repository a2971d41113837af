"""`kanban mcp`, through the SDK's client."""

import json
from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from tests.support.world import KANBAN


class Session:
    """The client checks each answer against the tool's output schema."""

    def __init__(self, portal, client):
        self._portal, self._client = portal, client
        self.tools = {tool.name: tool for tool in portal.call(client.list_tools).tools}

    def __call__(self, tool, is_error=False, **arguments):
        answer = self._portal.call(self._client.call_tool, tool, arguments)
        text = answer.content[0].text
        assert answer.is_error == is_error and len(text) < 25_000, text[:2000]
        return json.loads(text)["error"] if is_error else answer.structured_content

    def begin(self, tool, **arguments):
        """Without waiting for the answer: a future."""
        return self._portal.start_task_soon(self._client.call_tool, tool, arguments)


@contextmanager
def connected(world, *flags):
    server = StdioServerParameters(
        command=KANBAN[0], args=[*KANBAN[1:], "mcp", *flags], env=world.env, cwd=world.repo
    )
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server)) as client,
    ):
        yield Session(portal, client)
