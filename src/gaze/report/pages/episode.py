"""The page of one episode, made from its trace alone."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import minijinja

from gaze._util.values import Json
from gaze.evaluation.case import Case
from gaze.exceptions import InputError
from gaze.report.pages.answers import outline
from gaze.report.pages.figures import Gallery, name_of
from gaze.report.pages.rendering import render
from gaze.report.pages.steps import PageStep, steps_of, words_of
from gaze.trace import Trace
from gaze.trace.chain import hash_of
from gaze.types import Usage

MALFORMED = (
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    ArithmeticError,
    RecursionError,
    minijinja.TemplateError,
)
"""What reading a line raises once its fields have been changed."""


@dataclass(frozen=True)
class Truth:
    """What a run knows of an episode, and its trace does not."""

    case: Case
    scores: dict[str, float] = field(default_factory=dict)


def episode_page(
    trace: Trace, truth: Truth | None = None, *, run_link: str | None = None, stamp: str = ""
) -> str:
    """An edited trace is shown with a warning: whole if that can be done, or up to the edit."""
    broken = trace.first_break()
    chain = {
        "broken": broken,
        "sealed": trace.sealed,
        "lines": len(trace.lines),
        "hash": hash_of(trace.lines[-1]),
        "file": trace.path and trace.path.name,
    }

    def page(events: Sequence[Json]) -> str:
        shown = chain | {"shown": len(events)}
        return render("episode", stamp, chain=shown, run_link=run_link, **_read(events, truth))

    try:
        return page(trace.events)
    except MALFORMED as error:
        if broken is not None:
            with suppress(*MALFORMED):
                return page(trace.events[: broken - 1])
        name = trace.path or "this trace"
        raise InputError(f"The lines of {name} do not form an episode ({error!r}).") from error


def _read(events: Sequence[Json], truth: Truth | None) -> Json:
    start = _first(events, "start")
    outcome = _first(events, "outcome")
    images, regions = start.get("images", []), outcome.get("regions", [])
    true_boxes = (truth and truth.case.boxes) or ()
    gallery = Gallery(events, regions, true_boxes)
    steps, places = steps_of(events, gallery.opening), gallery.places()
    plates = [
        {"name": name_of(each, images), "figure": gallery.plate(each), "key": gallery.is_key(each)}
        for each in places
    ]
    messages = [event["message"] for event in events if event["type"] == "message"]
    return {
        "title": _title(start),
        "start": {name: value for name, value in start.items() if name != "task"},
        "withhold": start.get("task", {}).get("withhold"),
        "outcome": outcome,
        "answer": outline(outcome["answer"], regions, images, true_boxes)
        if "answer" in outcome
        else None,
        "truth": truth and truth.case.to_json() | {"scores": truth.scores},
        "prompts": {each["role"]: "\n\n".join(words_of(each)) for each in messages[:2]},
        "steps": _illustrated(steps, gallery, regions),
        "plates": plates,
        "pictures": gallery.pictures,
        "usage": _usage(events),
        "seconds": max((event.get("seconds", 0) for event in events), default=0),
    }


def _illustrated(
    steps: Sequence[PageStep], gallery: Gallery, regions: Sequence[Json]
) -> list[Json]:
    """Each step with its own views or, if it made none, with the view that was on screen."""
    places, current, shown = gallery.places(), list[int](), []
    for step in steps:
        views = [view for view in step.views if view in gallery.views]
        current = [view for view in views if gallery.views[view].panels][-1:] or current
        if step.kind == "answer":
            views = [view for view in gallery.views if any(view == r["view"] for r in regions)]
        figures = [gallery.view(view, boxed=step.kind == "answer") for view in views or current]
        place = gallery.views[figures[0].view].place if figures else None
        plate = places.index(place) if place and not (step.kind == "answer" and regions) else 0
        shown.append(vars(step) | {"figures": figures, "carried": not views, "plate": plate})
    return shown


def _usage(events: Sequence[Json]) -> Usage:
    """Summed from the replies, as a trace that is cut off has no total."""
    logs = (event["log"] for event in events if event["type"] == "reply")
    return sum((Usage(**{name: log[name] for name in vars(Usage())}) for log in logs), Usage())


def _title(start: Json) -> str:
    if case := start.get("case"):
        return f"{case['id']}, repeat {case['repeat'] + 1}" if case["repeat"] else str(case["id"])
    paths = filter(None, (image["path"] for image in start.get("images", ())))
    names = list(dict.fromkeys(re.split(r"[/\\]", path)[-1] for path in paths))
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "") or "Episode"


def _first(events: Sequence[Json], type: str) -> Json:
    return next((event for event in events if event["type"] == type), {})
