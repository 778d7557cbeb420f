"""A trace's lines, gathered into the steps that a reader goes through."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from gaze.agent.episode import Step
from gaze.agent.trace import Record
from gaze.agent.trace.events import Answered, Dropped, Message, Nudge, Repair, Reply, Shown, ToolRan
from gaze.core.findings import Measurement
from gaze.core.util.parsing import parse_json
from gaze.core.util.values import Json
from gaze.models.messages import parts_of

_WEB_LINK = re.compile(r"https?://[^\s/\\]\S*", re.IGNORECASE)
_NUMBERS = re.compile(r"([^{\n]*): (\{[^{}]*\})\.?([^{}]*)")
_NAMES = {"distance_mm": "length, mm", "distance_pixels": "length, px", "std": "standard deviation"}
_NUDGES = (Step.NUDGE, Step.INSIST, Step.LOOK_FIRST, Step.WRAP_UP)


@dataclass
class PageStep:
    kind: str
    """One of `opening`, `tool`, `reply` and `answer`."""
    title: str
    turn: int | None = None
    views: Sequence[int] = ()
    """The numbers of the views that it made."""
    reply: Reply | None = None
    unanswered: Sequence[str] = ()
    """Tools that the reply called, and of which the trace has no result."""
    arguments: dict[str, str] = field(default_factory=dict)
    result: str = ""
    error: str | None = None
    search: Json | None = None
    report: Json | None = None
    """The numbers in the result, which are shown in its place."""
    measurement: Measurement | None = None
    notes: list[Nudge | Repair | Dropped] = field(default_factory=list)
    told: list[str] = field(default_factory=list)
    """What GAZE then said to the model."""


def steps_of(record: Record, opening: Sequence[Shown]) -> list[PageStep]:
    """Return a step for each opening view, each tool call and each reply that made no call."""
    titles = [_opening_title(shown, record) if opening[1:] else "Scan" for shown in opening]
    steps = [
        PageStep("opening", f"{title} ({n})" if titles.count(title) > 1 else title, views=[n])
        for title, n in zip(titles, (shown.view for shown in opening), strict=True)
    ]
    steps = steps or [PageStep("opening", "Task")]
    for event in record.steps:
        last = steps[-1]
        match event:
            case Reply():
                step = PageStep("reply", "Reply", event.turn, reply=event)
                step.unanswered = [text_of(call.get("name")) for call in event.calls]
                step.notes += map(Repair, event.log.repairs)
                steps.append(step)
            case ToolRan():
                if last.kind != "reply":
                    steps.append(PageStep("tool", "", last.turn))
                _fill_in_call(steps[-1], event)
            case Message({"role": "user"} as message) if last.turn:
                last.told += words_of(message)
            case Answered() if last.kind == "reply":
                last.kind, last.title = "answer", "Answer"
            case Nudge(kind) if kind in _NUDGES:
                last.notes.append(event)
            case Repair() | Dropped():
                last.notes.append(event)
    return steps


def words_of(message: Mapping[str, Any]) -> list[str]:
    """Return a message's text, without the captions of its pictures."""
    pairs = pairwise([*parts_of(message), {"type": "end"}])
    return [part["text"] for part, then in pairs if "text" in part and then["type"] != "picture"]


def text_of(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _opening_title(shown: Shown, record: Record) -> str:
    """Name an opening view after the images on it."""
    images = record.start.images
    numbers = dict.fromkeys(panel.grid.image for panel in shown.panels)
    labels = [images[n].label or f"Image {n}" for n in numbers]
    visits = {images[n].visit for n in numbers} if any(each.visit for each in images) else ()
    return ", ".join([*labels, *(f"visit {visit + 1}" for visit in sorted(visits))]) or "Scan"


def _fill_in_call(step: PageStep, event: ToolRan) -> None:
    call, metadata = event.call, event.metadata
    step.kind, step.title, step.views, step.unanswered = "tool", call.name, event.views, []
    step.arguments, step.error = _arguments(call.arguments), event.error
    step.measurement = event.measurements[0] if event.measurements else None
    step.search, step.report = _search(metadata), _numbers(event)
    more = None if step.search else metadata.get("formatted_results")
    step.result = "\n".join(text_of(text) for text in (event.description, more) if text)


def _arguments(given: Any) -> dict[str, str]:
    try:
        parsed = parse_json(given or "{}") if isinstance(given, str) else given
    except ValueError:
        parsed = given
    named = parsed if isinstance(parsed, dict) else {"arguments": parsed}
    return {name: text_of(value) for name, value in named.items()}


def _numbers(ran: ToolRan) -> Json | None:
    """Split a result of the form `Title: {numbers}. Remark`, or return `None` for any other."""
    if not (match := _NUMBERS.fullmatch(ran.description or "")) or not ran.metadata:
        return None
    with suppress(ValueError):
        numbers = parse_json(match[2])
        plot = _plot(numbers.get("profile"))
        values = {
            _NAMES.get(name) or _in_words(name): _written(value)
            for name, value in numbers.items()
            if not (plot and name == "profile")
        }
        return {"title": match[1], "numbers": values, "plot": plot, "remark": match[3].strip()}
    return None


def _plot(profile: object) -> str:
    """Return the points of a profile's plot, scaled to a square of 100, or "" if it has none."""
    if not isinstance(profile, list):
        return ""
    if len(known := [(at, v) for at, v in enumerate(profile) if isinstance(v, int | float)]) < 2:
        return ""
    low, high = min(v for _, v in known), max(v for _, v in known)
    across, down = 100 / (len(profile) - 1), 100 / (high - low or 1)
    return " ".join(f"{at * across:.1f},{100 - (v - low) * down:.1f}" for at, v in known)


def _in_words(name: str) -> str:
    return re.sub(r" (mm2?|ml)$", r", \1", name.replace("_", " "))


def _written(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _search(metadata: Mapping[str, Any]) -> Json | None:
    """Return what a literature search found. A custom tool's metadata may have any shape."""
    match metadata:
        case {"query": str(query), "hits": list(hits)} if all(map(_is_hit, hits)):
            found = [hit | {"is_link": bool(_WEB_LINK.fullmatch(hit["url"]))} for hit in hits]
            return {"query": query, "hits": found, "withheld": metadata.get("withheld")}
    return None


def _is_hit(value: Any) -> bool:
    match value:
        case {"title": str(), "text": str(), "url": str(), "authors": list()}:
            return True
    return False
