"""This module offers the tools of an outside MCP server, which runs as a child process.

The server is started without a shell. Of the environment it gets only what the SDK passes on, such
as PATH and HOME, and so no API key. Its client runs in a thread, which outlives any event loop.
"""

import asyncio
import base64
import os
import re
import shlex
import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from tempfile import TemporaryFile
from typing import Any

from gaze.core.errors import InputError, ToolExecutionError, import_extra
from gaze.core.schema.coerce import as_number
from gaze.core.types import Picture, ToolResult
from gaze.core.util.values import json_text
from gaze.scans.readers import read_bytes
from gaze.viewer.tools.registry import ToolRegistry
from gaze.viewer.tools.tool import Tool
from gaze.viewer.tools.viewer import Viewer

_SECONDS = 120
_MOST_TOOLS, _MOST_PICTURES = 128, 16


class McpServer:
    """Episodes share a server, one call at a time. After a failure it is started again."""

    def __init__(self, command: str) -> None:
        self._command, self._turn, self._opened = command, threading.Lock(), ExitStack()
        self._mcp, self._client = import_extra("mcp", "mcp"), None
        weakref.finalize(self, self._opened.close)
        try:
            self._words = shlex.split(command) or [""]
            listed = self._ask(_list_tools)
        except (ValueError, ToolExecutionError) as error:
            raise InputError(f"--mcp-server cannot be used. {error}") from None
        if not 0 < len(listed) <= _MOST_TOOLS:
            raise InputError(f"An MCP server needs 1 to {_MOST_TOOLS} tools, not {len(listed)}.")
        self.tools = [
            Tool(
                re.sub(r"[^A-Za-z0-9_-]", "_", each.name)[:60],
                each.description or "",
                {**each.input_schema, "type": "object"},
                partial(self._execute, each.name),
                category="outside",
            )
            for each in listed
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return McpServer, (self._command,)

    def close(self) -> None:
        self._client = None
        with suppress(Exception):  # A server that has failed may fail again as it is stopped.
            self._opened.close()

    async def _execute(self, name: str, registry: ToolRegistry, /, **given: Any) -> ToolResult:
        def call() -> ToolResult:
            reply = self._ask(lambda client: client.call_tool(name, given))
            return _result_of(name, reply, registry.get_image_manager())

        return await asyncio.to_thread(call)

    def _ask(self, request: Callable[[Any], Any]) -> Any:
        seconds = as_number(os.environ.get("GAZE_MCP_TIMEOUT")) or _SECONDS
        with self._turn:
            try:
                self._client = self._client or self._start(seconds)
                return self._portal.call(request, self._client)
            except Exception as error:  # The SDK raises many kinds, some of them in groups.
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                codes = self._mcp.types
                lost = {
                    codes.CONNECTION_CLOSED: "has stopped",
                    codes.REQUEST_TIMEOUT: f"gave no answer in {seconds:g} s (GAZE_MCP_TIMEOUT)",
                }
                fault = lost.get(getattr(error, "code", None), f"failed ({error})")
                if self._client is None or getattr(error, "code", None) in lost:
                    fault += self._last_words() if self._client is None else ""
                    self.close()
                raise ToolExecutionError(f"The MCP server {self._words[0]} {fault}.") from None

    def _start(self, seconds: float) -> Any:
        from anyio.from_thread import start_blocking_portal

        self._log = self._opened.enter_context(TemporaryFile("w+", errors="replace"))  # noqa: SIM115
        self._portal = self._opened.enter_context(start_blocking_portal())
        program = self._mcp.StdioServerParameters(command=self._words[0], args=self._words[1:])
        client = self._mcp.Client(
            self._mcp.stdio_client(program, self._log), read_timeout_seconds=seconds, cache=None
        )
        return self._opened.enter_context(self._portal.wrap_async_context_manager(client))

    def _last_words(self) -> str:
        """Quote why a server did not start."""
        self._log.seek(0)
        return "".join(f". It said: {line[:300]}" for line in self._log.read().splitlines()[-1:])


async def _list_tools(client: Any) -> list[Any]:
    tools, cursor = [], None
    for _ in range(_MOST_TOOLS + 1):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            break
    return tools


def _result_of(name: str, reply: Any, viewer: Viewer) -> ToolResult:
    texts, pictures = [], list[Picture]()
    for block in reply.content:
        part = getattr(block, "resource", block)
        data = getattr(part, "data", None) or getattr(part, "blob", None)
        if hasattr(part, "text"):
            texts.append(part.text)
        elif data and str(part.mime_type).startswith("image/") and len(pictures) < _MOST_PICTURES:
            values = read_bytes(base64.b64decode(data), viewer.config).slice().values
            pictures.append(viewer.picture_of_other(values, f"made by {name}"))
        else:
            texts.append(f"(A part of the type {block.type} was left out.)")
    text = "\n".join(texts) or (json_text(data) if (data := reply.structured_content) else "")
    if reply.is_error:
        return ToolResult(name, "The call failed.", text or "The server gave no reason.")
    return ToolResult(name, text, pictures=tuple(pictures))
