"""Replay runs the loop again with a trace's replies, and compares the result with the trace.

Replay needs no model, no network and none of the user's code: searches, specialists, custom
tools and validators are answered from the record. The built-in viewer tools are run for real
wherever the source images are at hand and their recorded revision is today's.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from gaze.agent.edition import edition
from gaze.agent.rollout import Rollout
from gaze.agent.trace import Record, Recorder, Trace
from gaze.agent.trace.differences import Difference, compare, holds
from gaze.agent.trace.events import Answered, Decision, Dropped, Reply, Start, ToolRan
from gaze.core.errors import InputError
from gaze.core.schema.answer_format import answer_format
from gaze.core.types import Picture, ToolCall, ToolResult, Turn
from gaze.core.util.values import Json, thaw
from gaze.models.messages import ChatReply
from gaze.scans.patient import Patient
from gaze.viewer.inputs import ImageInput
from gaze.viewer.recorded import recorded_patient, reopen_images
from gaze.viewer.tools.catalogue import built_in_tools
from gaze.viewer.tools.consulting import show_findings
from gaze.viewer.tools.opening import opening_pictures, with_starting_slice
from gaze.viewer.tools.registry import CHANGED_VIEWER, ToolRegistry
from gaze.viewer.tools.revisions import MARKS, OPENING, READERS, RESAMPLING, revisions_of
from gaze.viewer.tools.tool import Tool
from gaze.viewer.tools.toolsets import tool_taking
from gaze.viewer.tools.viewer import Viewer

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
    """These tools have changed since the trace was made, so the record answered for them."""
    revised_readings: frozenset[str] = frozenset()
    """These files are now read differently, so the recorded pictures were used."""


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
    files = frozenset(each.path or "" for each in start.images)
    try:
        loaded = reopen_images(start.images, images, config, display)
    except InputError as error:
        if _is_current(READERS, start, revisions_of(Patient(), ())):
            return Replayed(Difference("different_scan", 1, str(error)), trace.sealed)
        return replace(await _step_again(trace), revised_readings=files)
    if loaded is None:
        return await _step_again(trace)
    patient = recorded_patient(loaded, start.images)
    viewer = Viewer(lambda: patient, config, display, start.task.box_format)
    replayed = await _step_again(trace, viewer, loaded)
    if replayed.difference and _is_read_differently(replayed, start, patient):
        return replace(await _step_again(trace), revised_readings=files)
    return replayed


def _is_current(name: str, start: Start, revisions: Mapping[str, int]) -> bool:
    return revisions.get(name, 1) == start.revisions.get(name, 1)


def _is_read_differently(replayed: Replayed, start: Start, patient: Patient) -> bool:
    """Return whether a difference can come from a change in how the files are read or resampled."""
    revisions = revisions_of(patient, ())
    in_a_picture = replayed.difference and replayed.difference.kind == "changed_picture"
    unchecked = in_a_picture or OPENING in replayed.revised_tools
    reread = unchecked and not _is_current(READERS, start, revisions)
    return bool(reread) or not _is_current(RESAMPLING, start, revisions)


async def _step_again(
    trace: Trace, viewer: Viewer | None = None, images: Sequence[ImageInput] = ()
) -> Replayed:
    record, start = trace.record, trace.record.start
    assert start.task is not None
    if viewer is None and len(record.views) < start.scans:
        return Replayed(None, trace.sealed)
    recorder, playback = Recorder(start), _Playback(record, viewer)
    scans = record.views[: start.scans]
    if viewer is not None and playback.is_current(OPENING):
        scans = opening_pictures(viewer, images, start.scans)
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
    rendered = playback.viewer is not None and playback.drew_all and OPENING not in playback.revised
    return Replayed(difference, trace.sealed, rendered, reworded, frozenset(playback.revised))


class _Playback:
    """This answers tool calls and makes decisions in a replay, from the record where it must."""

    def __init__(self, record: Record, viewer: Viewer | None) -> None:
        self._record = record
        self._results, self._decisions = iter(record.all(ToolRan)), iter(record.all(Decision))
        self.viewer = viewer
        """This becomes `None` once replay can no longer know what the viewer was showing."""
        self.revised: set[str] = set()
        if viewer is not None:
            self._registry = ToolRegistry(tools=_as_offered(record, viewer))
            self._registry.attach(viewer)
            self._registry.replayable = record.start.viewer_tools
            self._revisions = revisions_of(viewer.open_patient(), record.start.viewer_tools)
        self._marks_differ = False
        """Whether a revised tool has left other marks, which later pictures would show."""
        self._filters_differ = False
        """Whether a revised tool has added a filter, which later pictures may show otherwise."""
        self.drew_all = True
        """Whether each picture that was taken from the record is also what is drawn today."""

    def is_current(self, name: str) -> bool:
        if not _is_current(name, self._record.start, self._revisions):
            self.revised.add(name)
        return name not in self.revised

    async def answer(self, calls: Sequence[ToolCall]) -> list[ToolResult]:
        return [await self._answer(call, _next(self._results)) for call in calls]

    async def _answer(self, call: ToolCall, ran: ToolRan) -> ToolResult:
        viewer = self.viewer
        if viewer is not None and call.name in (self._record.start.specialists or ()):
            # Its recorded outlines get their numbers again, for the tools that follow.
            recorded = self._recorded(call, ran)
            now = show_findings(viewer, recorded.findings, ran.metadata.get("anatomy", ()))
            self.drew_all &= _facts(now.pictures) == _facts(recorded.pictures)
            return recorded
        if viewer is None or call.name not in self._record.start.viewer_tools:
            recorded = self._recorded(call, ran)
            if ran.metadata.get(CHANGED_VIEWER) or any(each.panels for each in recorded.pictures):
                self.viewer = None
            return recorded
        before, marks, filters = viewer.state, viewer.marks, viewer.focus.view.spec.filters
        (now,) = await self._registry.answer([call])
        is_current = self.is_current(call.name)
        marked = viewer.marks or viewer.outlines
        old_marks = is_current and marked and (self._marks_differ or not self.is_current(MARKS))
        old_filters = self._filters_differ and any(each.alterations for each in now.pictures)
        if is_current and not (old_marks or old_filters):
            return now
        recorded = self._recorded(call, ran)
        drawn_alike = _facts(now.pictures) == _facts(recorded.pictures)
        self.drew_all &= drawn_alike
        if is_current:
            return replace(now, pictures=recorded.pictures)
        # The tools after a revised one can still be run if it leaves the viewer as it did then.
        alike = drawn_alike and holds(thaw(ran.metadata), thaw(now.metadata))
        if now.success != recorded.success or not (alike or viewer.state == before):
            self.viewer = None
        self._marks_differ |= viewer.marks != marks and not alike
        self._filters_differ |= len(viewer.focus.view.spec.filters) > len(filters)
        return recorded

    def _recorded(self, call: ToolCall, ran: ToolRan) -> ToolResult:
        views = self._record.views
        if not all(0 <= number < len(views) for number in ran.views):
            raise _RecordEndedError
        pictures = tuple(views[number] for number in ran.views)
        typed = ran.findings or (), ran.measurements or ()
        said = call.name, ran.description or "", ran.error
        return ToolResult(*said, None, None, ran.metadata, pictures, *typed)

    def should_continue(self, response: Json) -> bool:
        return bool(_next(self._decisions).value)

    def unplaced(self, response: Json) -> str | None:
        return str(_next(self._decisions).value or "") or None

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
    """Return the built-in tools, each with the arguments that the model was told of."""
    tools = built_in_tools(viewer.config, search=False)
    for each in record.start.task.tools if record.start.task else ():
        match each:
            case {"function": {"name": str(name), "parameters": {"properties": {**taken}}}}:
                tools += filter(None, [tool_taking(viewer.config, name, map(str, taken))])
    return tools


def _facts(pictures: Sequence[Picture]) -> list[Picture]:
    return [replace(each, label="", alterations=()) for each in pictures]


def _next(events: Iterator[T]) -> T:
    if (event := next(events, None)) is None:
        raise _RecordEndedError
    return event
