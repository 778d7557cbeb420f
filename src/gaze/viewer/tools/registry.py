"""The registry holds the tools of one episode, and is the one place that checks and runs them."""

import asyncio
import base64
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Self

from gaze.core.config import ImageProcessingConfig, get_config
from gaze.core.errors import GazeError, InputError, ToolExecutionError, UnknownToolError
from gaze.core.schema.check import violations
from gaze.core.schema.coerce import coerce
from gaze.core.types import Display, EncodedImage, Picture, ToolCall, ToolResult
from gaze.core.util.parsing import parse_json
from gaze.core.util.values import Json, thaw
from gaze.literature import Literature
from gaze.scans.readers import read_bytes
from gaze.viewer.inputs import load_images, patient_of
from gaze.viewer.tools.tool import Tool
from gaze.viewer.tools.viewer import Viewer

CHANGED_VIEWER = "edited_view"
"""This marks the result of a custom tool that ran viewer tools, which replay cannot follow."""


class ToolRegistry:
    """A registry holds tools by name, with the viewer that they share."""

    def __init__(
        self,
        image_path: Path | str | None = None,
        tools: Iterable[Tool] | None = None,
        max_history: int = 100,
        web_search_manager: Literature | None = None,
        image_search_manager: Literature | None = None,
    ) -> None:
        self._config = get_config()
        self._viewer = _viewer_of(image_path, self._config.image)
        self._tools: dict[str, Tool] = {}
        self._history: deque[ToolResult] = deque(maxlen=max_history)
        self._web_search, self._image_search = web_search_manager, image_search_manager
        self._attached: Literature | None = None
        self._own: Literature | None = None
        self.replayable: Collection[str] = ()
        """In an episode, the tools that replay runs for itself."""
        for tool in tools or ():
            self.register(tool)

    def register(self, tool: Tool) -> None:
        """Add a tool, in place of any other of its name."""
        if not isinstance(tool, Tool):
            raise InputError(
                "A registry takes Tool objects. Pass functions as a processor's tools."
            )
        self._tools[tool.name] = tool

    @property
    def history(self) -> list[ToolResult]:
        return list(self._history)

    def get_tool(self, name: str) -> Tool | None:
        return self._tools.get(name)

    def get_tool_names(self) -> list[str]:
        return list(self._tools)

    def get_tool_schemas(self) -> list[Json]:
        """Return the tools as a Chat Completions request lists them."""
        return [thaw(tool._listing) for tool in self._tools.values()]

    def generate_prompt_documentation(self, *, compact: bool = False) -> str:
        texts = (tool.get_prompt_documentation(compact=compact) for tool in self._tools.values())
        return ("\n" if compact else "\n\n").join(texts)

    def get_documenter(self) -> Self:
        return self

    def get_image_manager(self) -> Viewer:
        return self._viewer

    def get_web_search_manager(self) -> Literature:
        return self._web_search or self._literature()

    def get_image_search_manager(self) -> Literature:
        return self._image_search or self._literature()

    def _literature(self) -> Literature:
        if self._attached:
            return self._attached
        self._own = self._own or Literature(self._config.search, self._config.cache)
        return self._own

    def attach(self, viewer: Viewer, literature: Literature | None = None) -> None:
        """Work on an episode's images, and search as that episode may."""
        self._viewer, self._attached = viewer, literature

    async def answer(self, calls: Sequence[ToolCall]) -> list[ToolResult]:
        """Return a result for each of a model's calls, in order. A mistake gives a result too.

        Tools that use the viewer run one after another, and the rest run beside them.
        """
        turn = asyncio.Lock()

        async def answer_one(call: ToolCall) -> ToolResult:
            if not ((tool := self._tools.get(call.name)) and tool.requires_image):
                return await self._answer(call)
            async with turn:
                viewer = self._viewer
                before = viewer.state, viewer.marks
                result = await self._answer(call)
                if call.name in self.replayable or (viewer.state, viewer.marks) == before:
                    return result
            return replace(result, metadata={**result.metadata, CHANGED_VIEWER: True})

        if len(calls) == 1:
            return [await answer_one(calls[0])]
        return await asyncio.gather(*map(answer_one, calls))

    async def _answer(self, call: ToolCall) -> ToolResult:
        try:
            return await self._execute(call.name, _arguments_of(call))
        except (ToolExecutionError, UnknownToolError) as error:
            return ToolResult(call.name, "The call failed.", error=str(error))

    async def execute(self, tool_name: str, **kwargs: Any) -> ToolResult:
        """Check the arguments and run a tool."""
        return await self._execute(tool_name, kwargs)

    async def _execute(self, name: str, given: Mapping[str, Any]) -> ToolResult:
        if (tool := self._tools.get(name)) is None:
            raise UnknownToolError(name, self._tools)
        arguments, _ = _mended(given, tool.schema)
        if wrong := violations(arguments, tool.schema):
            raise ToolExecutionError(f"Bad arguments for {name}: {'; '.join(wrong)}", name, given)
        try:
            result = await tool.execute(self, **arguments)
        except GazeError as error:
            raise ToolExecutionError(str(error), name, given) from error
        except Exception as error:  # users' tools may raise anything; the model is told what
            raise ToolExecutionError(f"{type(error).__name__}: {error}", name, given) from error
        if not isinstance(result, ToolResult):
            raise ToolExecutionError(f"{name} returned no ToolResult.", name, given)
        if result.image_base64 is not None and not result.pictures:
            result = await asyncio.to_thread(self._with_picture, result)
        self._history.append(result)
        return result

    def _with_picture(self, result: ToolResult) -> ToolResult:
        """Add a custom tool's picture to its result. It is converted only if it cannot be sent."""
        viewer, name = self._viewer, result.tool_name
        image = EncodedImage(result.image_base64 or "", result.image_mime_type or "")
        try:
            source = read_bytes(base64.b64decode(image.data), viewer.config)
        except ValueError as error:
            raise ToolExecutionError(f"Its picture is unusable. {error}", name) from None
        shown, label = source.slice(), f"made by {name}"
        portable = image.mime_type in ("image/png", "image/jpeg") and shown.values.itemsize == 1
        if portable and max(shown.grid.size) <= viewer.display.size:
            return replace(result, pictures=(Picture(image, shown.grid.size, label),))
        return replace(result, pictures=(viewer.picture_of_other(shown.values, label),))

    def close(self) -> None:
        """Let go of the images and the history."""
        self._viewer = _viewer_of(None, self._viewer.config)
        self._history.clear()

    async def aclose(self) -> None:
        self.close()
        if self._own:
            await self._own.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()


def _viewer_of(path: Path | str | None, config: ImageProcessingConfig) -> Viewer:
    display = Display(quality=config.default_jpeg_quality)
    open_patient = cache(lambda: patient_of(load_images(path, None, config, display)))
    return Viewer(open_patient, config, display)


def _arguments_of(call: ToolCall) -> Mapping[str, Any]:
    try:
        given = parse_json(call.arguments) if isinstance(call.arguments, str) else call.arguments
    except ValueError as error:
        raise ToolExecutionError(f"The arguments are not valid JSON: {error}") from None
    if not isinstance(given, Mapping):
        raise ToolExecutionError("The arguments must be one JSON object.")
    return given


def _mended(given: Mapping[str, Any], schema: Json) -> tuple[Json, list[str]]:
    """Return the arguments as the tool gets them, and each change. A null counts as left out."""
    required, properties = schema.get("required", ()), schema.get("properties", {})
    arguments = {k: v for k, v in thaw(given).items() if v is not None or k in required}
    changes = []
    for key, value in arguments.items():
        quoted = isinstance(value, str) and value.startswith("[")
        if quoted and isinstance(own := properties.get(key), dict) and own.get("type") == "array":
            with suppress(ValueError):  # many models write a box as the text "[1, 2, 3, 4]"
                arguments[key] = parse_json(value)
                changes.append(f"/{key}: read the text as a list")
    return arguments, changes + coerce(arguments, schema)


def repairs_of(call: ToolCall, tools: list[Json]) -> list[str]:
    """Return what will be mended in a call. This needs only the schemas, which a trace holds."""
    for tool in tools:
        match tool:
            case {"function": {"name": call.name, "parameters": dict(schema)}}:
                with suppress(ToolExecutionError):
                    _, changes = _mended(_arguments_of(call), schema)
                    return [f"{call.name} {each}" for each in changes]
    return []
