"""Stepping the loop again with a trace's replies, and comparing what happens with what did.

Replay needs no model, no network and none of the user's code: searches, custom tools and
validators are answered from the record. The built-in viewer tools are run for real wherever the
source images are at hand and their recorded revision is today's.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from gaze._util.values import Json
from gaze.agent.edition import edition
from gaze.agent.rollout import Rollout
from gaze.exceptions import InputError
from gaze.imaging.inputs import reopen_images
from gaze.imaging.series import READERS_REVISION
from gaze.messages import ChatReply
from gaze.schema.answer_format import answer_format
from gaze.tools.catalogue import MARKS, OPENING, READERS, built_in_tools, revisions_of
from gaze.tools.opening import opening_pictures, with_starting_slice
from gaze.tools.registry import EDITED_VIEW, ToolRegistry
from gaze.tools.tool import Tool
from gaze.tools.toolsets import tool_taking
from gaze.tools.viewer import Viewer
from gaze.trace import Record, Recorder, Trace
from gaze.trace.differences import Difference, compare
from gaze.trace.events import Answered, Decision, Dropped, Reply, ToolRan
from gaze.types import Picture, ToolCall, ToolResult, Turn

T = TypeVar("T")


@dataclass(frozen=True)
class Replayed:
    difference: Difference | None
    complete: bool
    """Whether the trace has its seal. One that a crash cut off is compared as far as it goes."""
    rendered: bool = False
    """Whether every view of the scan was drawn again from the source images."""
    reworded: bool = False
    revised_tools: frozenset[str] = frozenset()
    """Those that have changed since, and so were answered from the record."""
    revised_readings: frozenset[str] = frozenset()
    """The files that are now read otherwise, so that the recorded pictures were used."""


class _RecordEndedError(Exception):
    """The loop asked for something that the trace does not hold."""


async def replay(trace: Trace, images: Path | None = None) -> Replayed:
    """Check a trace. `images` is a folder to look in for sources that have moved."""
    if (line := trace.first_break()) is not None:
        edited = Difference("edited_line", line, f"line {line} has been edited")
        return Replayed(edited, trace.sealed)
    try:
        start = trace.record.start
        if start.task is None or start.settings is None:  # there is only the chain to check
            return Replayed(None, trace.sealed)
        answer_format(start.task.answer_format)
    except InputError as error:
        return Replayed(Difference("malformed", 1, str(error)), trace.sealed)
    config, display = start.settings.image_config, start.settings.display
    read_at = start.revisions.get(READERS, 1)
    try:
        loaded = reopen_images(start.images, images, config, display)
    except InputError as error:
        if read_at == READERS_REVISION:
            return Replayed(Difference("different_scan", 1, str(error)), trace.sealed)
        revised = list(start.images)
    else:
        viewer = None if loaded is None else Viewer(loaded, config, display, start.task.box_format)
        replayed = await _step_again(trace, viewer)
        revised = [] if read_at == READERS_REVISION else list(start.images)
        if not (replayed.difference and revised):
            return replayed
    names = frozenset(each.path or "" for each in revised)
    return replace(await _step_again(trace, None), revised_readings=names)


async def _step_again(trace: Trace, viewer: Viewer | None) -> Replayed:
    record, start = trace.record, trace.record.start
    assert start.task is not None
    if viewer is None and len(record.views) < start.scans:
        return Replayed(None, trace.sealed)
    recorder, playback = Recorder(start), _Playback(record, viewer)
    scans = record.views[: start.scans]
    if viewer is not None and playback.is_current(OPENING):
        scans = opening_pictures(viewer)
        scans = with_starting_slice(viewer, scans) if start.viewer_tools else scans
    rollout = Rollout(start.task, scans, playback, playback, recorder)
    if viewer is not None:
        viewer.views = rollout.views
    with suppress(_RecordEndedError):
        for step in record.steps:
            if recorder.sealed:
                break
            if isinstance(step, Reply):
                await rollout.step(ChatReply(step.text, step.calls, step.log))
            elif isinstance(step, Dropped) and step.reason == "context overflow":
                rollout.make_room()
    difference, reworded = compare(trace, recorder.trace, start.edition == edition())
    rendered = playback.viewer is not None and not playback.revised
    return Replayed(difference, trace.sealed, rendered, reworded, frozenset(playback.revised))


class _Playback:
    """The toolbox and the referee of a replay."""

    def __init__(self, record: Record, viewer: Viewer | None) -> None:
        self._record = record
        self._results, self._decisions = iter(record.all(ToolRan)), iter(record.all(Decision))
        self.viewer = viewer
        """`None` from the point where only the record knows the view."""
        self.revised: set[str] = set()
        if viewer is not None:
            self._registry = ToolRegistry(tools=_as_offered(record, viewer))
            self._registry.attach(viewer)
            self._revisions = revisions_of(viewer, self._registry.get_tool_names())
            viewer.keeps_marks = record.start.revisions.get(MARKS, 1) > 1
        self._marks_differ = False
        """Whether a revised tool has left marks, which later pictures would show."""

    def is_current(self, name: str) -> bool:
        if self._revisions.get(name, 1) != self._record.start.revisions.get(name, 1):
            self.revised.add(name)
        return name not in self.revised

    async def answer(self, calls: Sequence[ToolCall]) -> list[ToolResult]:
        return [await self._answer(call, _next(self._results)) for call in calls]

    async def _answer(self, call: ToolCall, ran: ToolRan) -> ToolResult:
        viewer = self.viewer
        if viewer is None or call.name not in self._record.start.viewer_tools:
            recorded = self._recorded(call, ran)
            if ran.metadata.get(EDITED_VIEW) or any(each.panels for each in recorded.pictures):
                self.viewer = None
            return recorded
        view, marks, outlines = viewer.view, viewer.marks, dict(viewer.outlines)
        candidates = viewer.candidates
        (now,) = await self._registry.answer([call])
        if self.is_current(call.name):
            marked = viewer.keeps_marks and (viewer.marks or viewer.outlines)
            if marked and (self._marks_differ or not self.is_current(MARKS)):
                return replace(now, pictures=self._recorded(call, ran).pictures)
            return now
        # The tools after a revised one can still be run if it leaves the viewer as it did then.
        recorded = self._recorded(call, ran)
        if now.pictures and _facts(now.pictures) == _facts(recorded.pictures):
            return recorded
        outlined = viewer.keeps_marks and viewer.outlines != outlines
        moved = viewer.view is not view or viewer.candidates is not candidates
        if moved or outlined or now.success != recorded.success:
            self.viewer = None
        self._marks_differ |= viewer.marks != marks
        return recorded

    def _recorded(self, call: ToolCall, ran: ToolRan) -> ToolResult:
        views = self._record.views
        if not all(0 <= number < len(views) for number in ran.views):
            raise _RecordEndedError
        pictures = tuple(views[number] for number in ran.views)
        recorded = ToolResult(call.name, ran.description or "", ran.error)
        return replace(recorded, metadata=ran.metadata, pictures=pictures)

    def should_continue(self, response: Json) -> bool:
        return bool(_next(self._decisions).value)

    def objection(self, response: Json) -> str | None:
        decision = _next(self._decisions)
        if decision.edited is not None:
            response.clear()
            response.update(decision.edited)
        return decision.value if isinstance(decision.value, str) else None

    def confidence(self, response: Json, turns: list[Turn]) -> float:
        outcome = self._record.outcome
        return min(1.0, max(0.0, outcome.confidence)) if isinstance(outcome, Answered) else 0.5


def _as_offered(record: Record, viewer: Viewer) -> list[Tool]:
    """The built-in tools, each with the arguments that the model was told of."""
    tools = built_in_tools(viewer.config, search=False)
    for each in record.start.task.tools if record.start.task else ():
        match each:
            case {"function": {"name": str(name), "parameters": {"properties": {**taken}}}}:
                tools += filter(
                    None, [tool_taking(viewer.config, name, frozenset(map(str, taken)))]
                )
    return tools


def _facts(pictures: Sequence[Picture]) -> list[Picture]:
    return [replace(each, label="") for each in pictures]


def _next(events: Iterator[T]) -> T:
    if (event := next(events, None)) is None:
        raise _RecordEndedError
    return event
