"""Serving MCP tools on standard input and output."""

import threading
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import anyio
import anyio.to_thread
import msgspec
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from kanban import __version__
from kanban.core.errors import BadInput, KanbanError
from kanban.core.text import clip, storable, suggestion
from kanban.locales import explain


class Tool(NamedTuple):
    name: str
    description: str
    arguments: type  # a record
    result: type
    call: Callable[[Any, threading.Event], Any]  # the event is set when the client cancels
    reads_only: bool = False
    is_cancellable: bool = False
    hidden: Collection[str] = ()  # arguments that it would refuse


def serve(name: str, instructions: str, tools: Sequence[Tool]) -> None:
    by_name = {tool.name: tool for tool in tools}
    threads = anyio.CapacityLimiter(1000)  # `wait` must not use up the SDK's own 40 threads

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_describe(tool) for tool in tools])

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in by_name:
            return _failure(BadInput("tool_not_found", hint=suggestion(params.name, by_name)))
        tool, cancelled = by_name[params.name], threading.Event()
        try:
            given: Any = msgspec.convert(params.arguments or {}, tool.arguments, strict=False)
            answer = await anyio.to_thread.run_sync(
                tool.call, given, cancelled, abandon_on_cancel=tool.is_cancellable, limiter=threads
            )
        except (msgspec.ValidationError, UnicodeError) as error:
            return _failure(BadInput("bad_request.arguments", error=error))
        except (KanbanError, OSError) as error:
            return _failure(error)
        finally:
            cancelled.set()
        text = msgspec.json.encode(answer).decode()
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=text)],
            structured_content=msgspec.json.decode(text) if _is_record(tool.result) else None,
        )

    server = Server(
        name,
        version=__version__,
        instructions=instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )

    async def run() -> None:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    anyio.run(run)


def _describe(tool: Tool) -> types.Tool:
    arguments = _schema(tool.arguments)
    for name in tool.hidden:
        del arguments["properties"][name]
    annotations = types.ToolAnnotations(read_only_hint=tool.reads_only)
    if tool.reads_only:
        annotations.destructive_hint = annotations.open_world_hint = False
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=arguments,
        output_schema=_schema(tool.result) if _is_record(tool.result) else None,
        annotations=annotations,
    )


def _is_record(hint: Any) -> bool:
    return isinstance(hint, type) and issubclass(hint, msgspec.Struct)


def _schema(shape: Any) -> dict[str, Any]:
    """With the record itself at the top, as the protocol asks."""
    definitions = msgspec.json.schema(shape)["$defs"]
    top: dict[str, Any] = definitions.pop(shape.__name__)
    return top | ({"$defs": definitions} if definitions else {})


def _failure(error: KanbanError | OSError) -> types.CallToolResult:
    code, message = getattr(error, "code", "system_error"), explain(error)
    problem = {"code": code, "message": clip(storable(message), 10_000)}
    text = msgspec.json.encode({"error": problem}).decode()
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=True)
