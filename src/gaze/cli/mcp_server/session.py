"""This connects one client to the viewer.

The client's model takes the place of an adapter: each call steps a `Rollout` as a reply would.
So the client gets just what a model gets, and leaves a trace that replays like any other. Each
study that is opened begins a new episode. The calls before the first study are an episode too.
"""

import asyncio
import os
import uuid
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn

from gaze.agent.boxes import BoxMapper
from gaze.agent.harness import Assignment, Harness
from gaze.agent.lesions import with_extent
from gaze.agent.rollout import Rollout
from gaze.agent.setup import Arm, Setup
from gaze.cli.mcp_server import wording
from gaze.cli.mcp_server.root import Root
from gaze.core.config import GazeConfig
from gaze.core.description import ImageDescription
from gaze.core.errors import GazeError, InputError, ToolExecutionError
from gaze.core.geometry import Affine, Box, BoxFormat, Place, Region
from gaze.core.util.values import Json, json_text
from gaze.literature import Literature
from gaze.models.messages import ChatReply, parts_of
from gaze.scoring.response.table import lesion_table
from gaze.specialists.choice import load_segmenter
from gaze.viewer.inputs import ImageInput, load_images, patient_of, with_prior
from gaze.viewer.tools.catalogue import Catalogue, built_in_tools
from gaze.viewer.tools.registry import ToolRegistry
from gaze.viewer.tools.typed import Range, tool_from_function
from gaze.viewer.tools.viewer import Viewer

_ONE_BOX: Json = {"properties": {"box": {"format": "box"}}}


@dataclass(frozen=True)
class Response:
    parts: list[Json]
    """These are text and pictures, in the form of a Chat Completions message."""
    failed: bool


# A client gives GAZE no answer, so it asks for the lesion table by citing its outlines.
@dataclass(frozen=True)
class OutlinedLesion:
    """One lesion at one visit. `lesion` is a short name, the same at each of its visits."""

    outline: int
    lesion: str | None = None
    change: Literal["new", "gone", "persists"] | None = None
    lesion_type: Literal["tumour", "lymph node", "other"] | None = None
    organ: str | None = None

    def region(self, at: int, viewer: Viewer, images: list[ImageDescription]) -> Region:
        outline = viewer.outline(self.outline)
        found, pixel = outline.finding, outline.stack.pixel_mm
        x1, y1, x2, y2 = found.box
        size = ((x2 - x1) * pixel[0], (y2 - y1) * pixel[1]) if pixel else None
        region = Region(f"/findings/{at}/box", 0, found.box, *found.place or Place(), size)
        return replace(with_extent(region, images, found.location.slices), mask=found.mask)


class _ClosedError(GazeError, asyncio.CancelledError):
    """This ends every episode, since a server sees no answer. The trace's cause is `cancelled`."""


class Session:
    def __init__(
        self,
        root: Root,
        traces: Path,
        config: GazeConfig,
        box_format: BoxFormat,
        picture_size: int,
        arm: Arm,
        catalogue: Catalogue,
        segmenter: str | None = None,
    ) -> None:
        traces.mkdir(parents=True, exist_ok=True)
        if not os.access(traces, os.W_OK):
            raise InputError(f"Traces cannot be written to {traces}. Choose another --out.")
        name = f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:8]}"
        self._trace_paths = (traces / f"{name}-{number}.jsonl" for number in count())
        self._root, self._config, self._box_format = root, config, box_format
        outlining = load_segmenter(segmenter)
        setup = Setup(
            arm=arm,
            model="MCP client",
            max_turns=10**9,
            box_format=box_format,
            max_encode_dimension=picture_size,
            segmenter=outlining.name,
            specialists=catalogue.revisions,
            pictures_in_tool_messages=True,
            search=config.search,
            image=config.image,
            loop=config.agentic,
        )
        literature = Literature(config.search, config.cache)
        self._harness = Harness(setup, catalogue, literature, segmenter=outlining)
        own = (self.list_studies, self.open_study, self.locate_box)
        self.tools = [tool_from_function(each, config.image) for each in own]
        self.tools += built_in_tools(config.image, arm.search, arm.toolset)
        if any(tool.name.startswith("segment_") for tool in self.tools):
            self.tools.append(tool_from_function(self.assess_response, config.image))
        added = (*catalogue.consulting, *catalogue.own)
        self.tools = list(catalogue.offer_of([*self.tools, *added]).tools)
        self.instructions = wording.instructions(box_format, arm.toolset)
        self._turn = asyncio.Lock()
        self._rollout: Rollout | None = None
        self._opened: list[ImageInput] | None = None  # these wait for their episode to begin

    async def call(self, name: str, arguments: Json) -> Response:
        """Run one call at a time. A cancelled call still finishes, so that the trace records it."""
        return await asyncio.shield(self._call(name, arguments))

    def close(self) -> None:
        if self._rollout is not None:
            self._rollout.abort(_ClosedError(wording.CLOSED))

    async def aclose(self) -> None:
        self.close()
        await self._harness.aclose()

    async def _call(self, name: str, arguments: Json) -> Response:
        async with self._turn:
            rollout = self._rollout or await self._begin([])
            call = {"id": uuid.uuid4().hex[:9], "name": name, "arguments": json_text(arguments)}
            await rollout.step(ChatReply(calls=[call]))
            parts = parts_of(rollout.request.messages[-1])
            failed = not all(result.success for result in rollout.turns[-1].tool_results)
            rollout.forget()
            if self._opened is not None:
                opened, self._opened = self._opened, None
                parts += parts_of((await self._begin(opened)).request.messages[-1])
            return Response(parts, failed)

    async def _begin(self, images: list[ImageInput]) -> Rollout:
        self.close()
        tools = [
            replace(tool, execute=_refuse) if tool.requires_image and not images else tool
            for tool in self.tools
        ]
        assignment = Assignment(
            images,
            lambda loaded: (wording.PREFACE, self._root.relative(wording.study(loaded))),
            tools=tools,
            served="mcp",
        )
        self._rollout = await self._harness.begin(assignment, next(self._trace_paths))
        return self._rollout

    # The methods below are tools that only a client has. Its model reads their docstrings.

    def list_studies(
        self,
        folder: Annotated[str, "A folder within the root."] = ".",
        offset: Annotated[int, Range(0), "How many names to pass over."] = 0,
    ) -> str:
        """List the files and folders that open_study may be given. A folder's name ends in /."""
        with self._root.hidden_in_errors():
            entries = self._root.find(folder).iterdir()
            shown = sorted(e for e in entries if not e.name.startswith(".") and self._root.holds(e))
            names = [each.name + "/" * each.is_dir() for each in shown]
        return wording.listing(names, offset, self._config.agentic.max_tool_content_chars)

    def open_study(
        self,
        path: Annotated[str, "A DICOM file, folder or zip, a volume or a picture, in the root."],
        prior: Annotated[str | None, "The same patient's earlier scan, to compare with."] = None,
        prior_days: Annotated[int | None, Range(1), "How much earlier, if it is not DICOM."] = None,
    ) -> str:
        """Open a scan in the viewer, in place of any other. Views are numbered from 0 again."""
        with self._root.hidden_in_errors():
            study, earlier = self._root.find_study(path), prior and self._root.find_study(prior)
            images, _ = with_prior(study, None, earlier or None, prior_days, self._config.image)
            opened = load_images(images, None, self._config.image, self._harness.setup.display)
            patient_of(opened)  # This refuses visits that contradict each other.
            self._opened = opened
        return f"Opened {path}."

    def locate_box(
        self, view: Annotated[int, Range(0), "The view that the box is drawn on."], box: Box
    ) -> Json:
        """Turn a box on any view into the scan's own pixels, with its slice and its millimetres."""
        if not (self._rollout and (views := self._rollout.views)):
            raise ToolExecutionError(wording.NO_STUDY)
        mapper = BoxMapper(views, self._box_format, last_turn=False)
        if max(box) < 2 and view < len(views):  # the box is in fractions of the view
            width, height = views[view].size
            box = list(Affine(a=width, e=height).rect(box))
            mapper.box_format = BoxFormat.XYXY_PX
        mapper.map_to_source({"box": {"view": view, "box": box}}, _ONE_BOX)
        if mapper.problems:
            raise ToolExecutionError(f"{mapper.problems[0].removeprefix('/box: ')}.")
        region = with_extent(mapper.regions[0], self._rollout.recorder.start.images)
        found = {k: v for k, v in vars(region).items() if k not in ("path", "mask", "author")}
        return found | {"repairs": [each.removeprefix("/box: ") for each in mapper.repairs]}

    def assess_response(self, viewer: Viewer, findings: list[OutlinedLesion]) -> Json:
        """Measure outlined lesions at each visit, and compute the response by RECIST 1.1.

        Give each lesion for every visit at which it shows. If it was not there at the visit before,
        say that it is new, and if it is not there at the visit after, that it is gone.
        """
        assert self._rollout is not None
        images = list(self._rollout.recorder.start.images)
        regions = [each.region(at, viewer, images) for at, each in enumerate(findings)]
        if not (table := lesion_table({"findings": list(map(vars, findings))}, regions, images)):
            raise ToolExecutionError("This needs an outline, and visits in a known order.")
        rows = [{k: v for k, v in vars(row).items() if v is not None} for row in table.rows]
        # The responses come first, as a long result is cut short.
        return {
            "response": table.response,
            "responses": table.responses,
            "rano": table.rano,
            "rows": rows,
        }


async def _refuse(_registry: ToolRegistry, /, **_arguments: Any) -> NoReturn:
    raise ToolExecutionError(wording.NO_STUDY)
