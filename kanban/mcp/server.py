"""From typed functions to MCP tools on standard input and output."""

import inspect
import threading
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple, get_type_hints

import anyio
import anyio.to_thread
import msgspec
import orjson
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from kanban import __version__
from kanban.core.errors import BadInput, KanbanError
from kanban.core.text import clip, storable, suggestion
from kanban.locales import explain


class Tool(NamedTuple):
    """The function takes `given`, a record of its arguments, and may take `cancelled`."""

    function: Callable[..., Any]
    reads_only: bool = False
    hidden: Collection[str] = ()  # arguments that it would refuse

    @property
    def name(self) -> str:
        return self.function.__name__


def serve(name: str, instructions: str, tools: Sequence[Tool]) -> None:
    by_name = {tool.name: tool for tool in tools}
    threads = anyio.CapacityLimiter(1000)  # the default's 40 also serve the SDK's own input
    hints = {tool.name: get_type_hints(tool.function) for tool in tools}

    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_describe(tool, hints[tool.name]) for tool in tools])

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name not in by_name:
            return _failure(BadInput("tool_not_found", hint=suggestion(params.name, by_name)))
        wanted, cancelled = hints[params.name], threading.Event()
        try:
            given = msgspec.convert(params.arguments or {}, wanted["given"], strict=False)
            extra = {"cancelled": cancelled} if "cancelled" in wanted else {}
            call = partial(by_name[params.name].function, given, **extra)
            answer = await anyio.to_thread.run_sync(
                call, abandon_on_cancel=bool(extra), limiter=threads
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
            structured_content=orjson.loads(text) if _is_record(wanted["return"]) else None,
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


def _describe(tool: Tool, hints: dict[str, Any]) -> types.Tool:
    arguments = _schema(hints["given"])
    for name in tool.hidden:
        del arguments["properties"][name]
    annotations = types.ToolAnnotations(read_only_hint=tool.reads_only)
    if tool.reads_only:
        annotations.destructive_hint = annotations.open_world_hint = False
    return types.Tool(
        name=tool.name,
        description=inspect.getdoc(tool.function),
        input_schema=arguments,
        output_schema=_schema(hints["return"]) if _is_record(hints["return"]) else None,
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
    text = orjson.dumps({"error": problem}).decode()
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=True)
