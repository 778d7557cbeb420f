"""A client's sitting at the viewer.

The client's model takes the place of an adapter: each call steps a `Rollout` as a reply would.
So the client gets just what a model gets, and leaves a trace that replays like any other. Each
study that is opened begins a new episode, and what comes before the first is an episode too.
"""

from __future__ import annotations

import asyncio
import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Annotated, Any, NoReturn, cast

from gaze._util.values import Json, json_text
from gaze.agent.boxes import BoxMapper
from gaze.agent.episode import Rules
from gaze.agent.rollout import Rollout
from gaze.agent.task import Referee, Task
from gaze.config import GazeConfig
from gaze.exceptions import GazeError, InputError, ToolExecutionError
from gaze.geometry import Affine, Box, BoxFormat
from gaze.imaging.inputs import describe_images, load_images
from gaze.imaging.view import Display
from gaze.mcp_server import wording
from gaze.mcp_server.root import Root
from gaze.messages import ChatReply, parts_of
from gaze.retrieval import Literature
from gaze.tools.catalogue import built_in_tools, viewer_tools
from gaze.tools.registry import ToolRegistry
from gaze.tools.typed import Range, tool_from_function
from gaze.tools.viewer import Viewer
from gaze.trace import Recorder
from gaze.types import Picture, ToolCall, ToolResult

_NO_LIMIT = Rules(max_turns=10**9)
_NO_REFEREE = cast("Referee", None)
"""Every reply is a call, so there is never an answer to judge."""
_ONE_BOX: Json = {"properties": {"box": {"format": "box"}}}


@dataclass(frozen=True)
class Response:
    parts: list[Json]
    """Text and pictures, as in a Chat Completions message."""
    failed: bool = False


class _ClosedError(GazeError, asyncio.CancelledError):
    """How every episode here ends. The trace gives its cause as `cancelled`."""


class Session:
    def __init__(
        self,
        root: Root,
        traces: Path,
        config: GazeConfig,
        box_format: BoxFormat,
        picture_size: int,
        search: bool,
    ) -> None:
        traces.mkdir(parents=True, exist_ok=True)
        if not os.access(traces, os.W_OK):
            raise InputError(f"Traces cannot be written to {traces}. Choose another --out.")
        name = f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:8]}"
        self._trace_paths = (traces / f"{name}-{number}.jsonl" for number in count())
        self._root, self._config, self._box_format = root, config, box_format
        self._display = Display(picture_size, quality=config.image.default_jpeg_quality)
        self._literature = Literature(config.search, config.cache)
        own = (self.list_studies, self.open_study, self.locate_box)
        self.tools = [tool_from_function(each, config.image) for each in own]
        self.tools += [t for t in built_in_tools(config.image) if search or t.category != "search"]
        self.instructions = wording.instructions(box_format)
        self._turn = asyncio.Lock()
        self._rollout: Rollout | None = None
        self._registry = ToolRegistry()
        self._views: list[Picture] = []
        self._opened: tuple[Viewer, list[Picture]] | None = None
        self._failed = False

    async def call(self, name: str, arguments: Json) -> Response:
        """Calls run in turn. A cancelled one still ends, or the trace would lack its effect."""
        return await asyncio.shield(self._call(name, arguments))

    def close(self) -> None:
        if self._rollout is not None:
            self._rollout.abort(_ClosedError(wording.CLOSED))

    async def aclose(self) -> None:
        self.close()
        await self._literature.aclose()

    async def _call(self, name: str, arguments: Json) -> Response:
        async with self._turn:
            rollout = self._rollout or self._begin(self._viewer_of(None), [])
            call = {"id": uuid.uuid4().hex[:9], "name": name, "arguments": json_text(arguments)}
            await rollout.step(ChatReply(calls=[call]))
            parts = parts_of(rollout.request.messages[-1])
            if self._opened is not None:
                opened, self._opened = self._opened, None
                parts += parts_of(self._begin(*opened).request.messages[-1])
            return Response(parts, self._failed)

    async def answer(self, calls: Sequence[ToolCall]) -> list[ToolResult]:
        """The rollout's toolbox."""
        results = await self._registry.answer(calls)
        self._failed = not all(result.success for result in results)
        self._views += [picture for result in results for picture in result.pictures]
        return results

    def _begin(self, viewer: Viewer, scans: list[Picture]) -> Rollout:
        self.close()
        tools = [
            replace(tool, execute=_refuse) if tool.requires_image and not scans else tool
            for tool in self.tools
        ]
        self._registry, self._views = ToolRegistry(tools=tools), list(scans)
        self._registry.attach(viewer, self._literature)
        task = Task(
            wording.PREFACE,
            wording.study(viewer),
            None,
            self._registry.get_tool_schemas(),
            _NO_LIMIT,
            self._box_format,
            max_tool_chars=self._config.agentic.max_tool_content_chars,
            pictures_in_tool_messages=True,
        )
        settings = {"display": self._display, "image_config": self._config.image}
        self._rollout = Rollout(
            task,
            scans,
            self,
            _NO_REFEREE,
            Recorder(next(self._trace_paths)),
            served="mcp",
            settings={"model_name": "MCP client", **settings},
            images=describe_images(viewer.images),
            viewer_tools=viewer_tools(self._registry),
        )
        return self._rollout

    def _viewer_of(self, path: Path | None) -> Viewer:
        images = load_images(path, None, self._config.image, self._display)
        return Viewer(images, self._config.image, self._display, self._box_format)

    # What follows are the tools that only a client needs.

    def list_studies(
        self,
        folder: Annotated[str, "A folder within the root."] = ".",
        offset: Annotated[int, Range(0), "How many names to pass over."] = 0,
    ) -> str:
        """List the files and folders that open_study may be given. A folder's name ends in /."""
        entries = self._root.find(folder).iterdir()
        shown = sorted(e for e in entries if not e.name.startswith(".") and self._root.holds(e))
        names = [each.name + "/" * each.is_dir() for each in shown]
        return wording.listing(names, offset, self._config.agentic.max_tool_content_chars)

    def open_study(
        self,
        path: Annotated[str, "A DICOM file, folder or zip, a NIfTI or a picture, within the root."],
    ) -> str:
        """Open a scan in the viewer, in place of any other. Views are numbered from 0 again."""
        try:
            viewer = self._viewer_of(self._root.find_study(path))
        except InputError as error:
            raise InputError(str(error).replace(f"{self._root.path}{os.sep}", "")) from None
        self._opened = viewer, viewer.opening_pictures()
        return f"Opened {path}."

    def locate_box(
        self, view: Annotated[int, Range(0), "The view that the box is drawn on."], box: Box
    ) -> Json:
        """Turn a box on any view into the scan's own pixels, with its slice and its millimetres."""
        if not self._views:
            raise ToolExecutionError(wording.NO_STUDY)
        home = BoxMapper(self._views, self._box_format, last_turn=False)
        if max(box) < 2 and view < len(self._views):
            width, height = self._views[view].size
            box = list(Affine(a=width, e=height).rect(box))
            home.box_format = BoxFormat.XYXY_PX
        home.map_to_source({"box": {"view": view, "box": box}}, _ONE_BOX)
        if home.problems:
            raise ToolExecutionError(f"{home.problems[0].removeprefix('/box: ')}.")
        found = {name: value for name, value in vars(home.regions[0]).items() if name != "path"}
        return found | {"repairs": [each.removeprefix("/box: ") for each in home.repairs]}


async def _refuse(_registry: ToolRegistry, /, **_arguments: Any) -> NoReturn:
    raise ToolExecutionError(wording.NO_STUDY)
