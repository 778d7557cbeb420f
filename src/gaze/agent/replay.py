"""Stepping the loop again with a trace's replies, and comparing what happens with what did.

Replay needs no model, no network and none of the user's code: searches, custom tools and
validators are answered from the record. The built-in viewer tools are run for real wherever the
source images are at hand.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from gaze._util.values import Json
from gaze.agent.differences import Difference, first_difference
from gaze.agent.rollout import Rollout
from gaze.agent.task import Task
from gaze.config import ImageProcessingConfig
from gaze.exceptions import InputError
from gaze.imaging.inputs import reopen_images
from gaze.imaging.view import Display
from gaze.messages import ChatReply
from gaze.tools.catalogue import built_in_tools
from gaze.tools.registry import EDITED_VIEW, ToolRegistry
from gaze.tools.viewer import Viewer
from gaze.trace import Recorder, Trace
from gaze.types import GenerationLog, ToolCall, ToolResult, Turn


@dataclass(frozen=True)
class Replayed:
    difference: Difference | None
    complete: bool
    """Whether the trace has its seal. One that a crash cut off is compared as far as it goes."""
    rendered: bool = False
    """Whether every view of the scan was drawn again from the source images."""

    @property
    def identical(self) -> bool:
        return self.difference is None


class _RecordEndedError(Exception):
    """The loop asked for something that the trace does not hold."""


async def replay(trace: Trace, images: Path | None = None) -> Replayed:
    """Check a trace. `images` is a folder to look in for sources that have moved."""
    if (line := trace.first_break()) is not None:
        return Replayed(
            Difference("edited_line", line, f"line {line} has been edited"), trace.sealed
        )
    start = trace.events[0]
    if "task" not in start:  # no model was involved, so there is only the chain to check
        return Replayed(None, trace.sealed)
    try:
        return await _step_again(trace, images)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        message = f"the chain is whole, but the lines do not form an episode ({error!r})"
        return Replayed(Difference("malformed", 1, message), trace.sealed)


async def _step_again(trace: Trace, images: Path | None) -> Replayed:
    start, recorder = trace.events[0], Recorder()
    task, settings = Task.from_json(start["task"]), start["settings"]
    config, display = (
        ImageProcessingConfig(**settings["image_config"]),
        Display(**settings["display"]),
    )
    try:
        sources = reopen_images(start["images"], images, config, display)
    except InputError as error:
        return Replayed(Difference("different_scan", 1, str(error)), trace.sealed)
    viewer = None if sources is None else Viewer(sources, config, display, task.box_format)
    record = _Record(trace, viewer)
    with suppress(_RecordEndedError):
        if viewer is None and len(trace.views) < start["scans"]:
            return Replayed(None, trace.sealed)
        scans = viewer.opening_pictures() if viewer else trace.views[: start["scans"]]
        rollout = Rollout(task, scans, record, record, recorder)
        for event in trace.of_type("reply", "dropped"):
            if recorder.sealed:
                break
            if event["type"] == "reply":
                await rollout.step(
                    ChatReply(event["text"], event["calls"], GenerationLog(**event["log"]))
                )
            elif event["reason"] == "context overflow":
                rollout.make_room()
    return Replayed(first_difference(trace, recorder.trace), trace.sealed, record.renders)


class _Record:
    """The toolbox and the referee of a replay."""

    def __init__(self, trace: Trace, viewer: Viewer | None) -> None:
        self._trace = trace
        self._results = iter(trace.of_type("tool"))
        self._decisions = iter(trace.of_type("decision"))
        self._drawn = set(trace.events[0]["viewer_tools"])
        self._registry = ToolRegistry()
        self.renders = viewer is not None
        if viewer is not None:
            self._registry = ToolRegistry(tools=built_in_tools(viewer.config))
            self._registry.attach(viewer)

    async def answer(self, calls: Sequence[ToolCall]) -> list[ToolResult]:
        results = []
        for call in calls:
            event = _next(self._results)
            if self.renders and call.name in self._drawn:
                results += await self._registry.answer([call])
                continue
            if max(event["views"], default=-1) >= len(self._trace.views):
                raise _RecordEndedError
            pictures = tuple(self._trace.views[number] for number in event["views"])
            # Once the user's code has changed the view, itself or through one of our tools, only
            # that code could draw what follows.
            self.renders &= not event["metadata"].get(EDITED_VIEW)
            result = ToolResult(call.name, event["description"], event["error"])
            results.append(replace(result, metadata=event["metadata"], pictures=pictures))
        return results

    def should_continue(self, response: Json) -> bool:
        return bool(_next(self._decisions)["value"])

    def objection(self, response: Json) -> str | None:
        decision = _next(self._decisions)
        if "edited" in decision:
            response.clear()
            response.update(decision["edited"])
        objection: str | None = decision["value"]
        return objection

    def confidence(self, response: Json, turns: list[Turn]) -> float:
        return float((self._trace.outcome or {}).get("confidence", 0.5))


def _next(events: Iterator[Json]) -> Json:
    if (event := next(events, None)) is None:
        raise _RecordEndedError
    return event
