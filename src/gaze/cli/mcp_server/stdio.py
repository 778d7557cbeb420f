"""This serves a session over standard input and output, through the official SDK."""

import asyncio
import signal
from contextlib import aclosing

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from gaze.cli.mcp_server.session import Session
from gaze.core.util.values import Json
from gaze.version import __version__
from gaze.viewer.tools.tool import Tool


async def serve(session: Session) -> None:
    """Answer one client until it hangs up."""

    async def list_tools(_context: object, _params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(map(_listed, session.tools)))

    async def call_tool(
        _context: object, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        response = await session.call(params.name, params.arguments or {})
        content = list(map(_content, response.parts))
        return types.CallToolResult(content=content, is_error=response.failed)

    server = Server(
        "gaze",
        version=__version__,
        instructions=session.instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    _seal_on_signals(session)
    async with aclosing(session), stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _seal_on_signals(session: Session) -> None:
    """Seal the trace, then raise the signal again, since a read of stdin cannot be cancelled."""
    loop = asyncio.get_running_loop()

    def stop(number: int) -> None:
        try:
            session.close()
        finally:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda number, _frame: loop.call_soon_threadsafe(stop, number))


def _listed(tool: Tool) -> types.Tool:
    """Describe a tool. It is never marked read-only, because each call is written to a trace."""
    hints = types.ToolAnnotations(
        read_only_hint=False, destructive_hint=False, open_world_hint=tool.category == "search"
    )
    return types.Tool(
        name=tool.name, description=tool.description, input_schema=tool.schema, annotations=hints
    )


def _content(part: Json) -> types.ContentBlock:
    if part["type"] == "text":
        return types.TextContent(text=part["text"].encode(errors="replace").decode())
    mime_type, _, data = part["image_url"]["url"].removeprefix("data:").partition(";base64,")
    return types.ImageContent(data=data, mime_type=mime_type)
