"""The page of one episode, made from its trace or, if it has none, from its row."""

import re
from collections.abc import Sequence
from dataclasses import replace

from gaze.agent.trace import Record, Trace
from gaze.agent.trace.chain import hash_of
from gaze.agent.trace.events import Answered, Message, Start
from gaze.core.errors import InputError
from gaze.core.geometry import Region
from gaze.core.util.grouping import grouped
from gaze.core.util.values import Json
from gaze.datasets.truth import StudyTruth
from gaze.pages.answers import answer_tree, box_nodes
from gaze.pages.cases import Truth, label_of
from gaze.pages.figures import Gallery, name_of, place_of
from gaze.pages.lesions_over_time import lesions_over_time
from gaze.pages.rendering import render
from gaze.pages.sources import slices_at
from gaze.pages.steps import PageStep, steps_of, words_of
from gaze.pages.untraced import stand_in
from gaze.runs.migration import has_several_slices
from gaze.runs.run import Run
from gaze.scoring.case import Case
from gaze.scoring.prediction import Row
from gaze.scoring.summary import UNPLACED_BOXES


def episode_page(
    trace: Trace, truth: Truth | None = None, *, back: Json | None = None, stamp: str = ""
) -> str:
    """Return a page. An edited trace gets a warning and, if unreadable, ends at the edit."""
    broken = trace.first_break()
    chain = {
        "broken": broken,
        "sealed": trace.sealed,
        "lines": len(trace.lines),
        "hash": hash_of(trace.lines[-1]),
        "file": trace.path and trace.path.name,
    }
    try:
        record, shown = trace.record, len(trace.lines)
    except InputError:
        if broken is None:
            raise
        record, shown = Record.parse(trace.events[: broken - 1], str(trace.path)), broken - 1
    case, study = (truth.case, truth.study) if truth else (None, None)
    gallery = traced_gallery(record, case, study)
    context = _context(record, gallery, truth)
    return render("episode", stamp, chain=chain | {"shown": shown}, back=back, **context)


def untraced_page(run: Run, row: Row, truth: Truth, draws: bool, *, back: Json, stamp: str) -> str:
    context = _context(*stand_in(run, row, truth.study, draws), truth)
    return render("episode", stamp, back=back, system=run.settings.model, draws=draws, **context)


def traced_gallery(record: Record, case: Case | None, study: StudyTruth | None) -> Gallery:
    gallery = Gallery(record, record.findings, case, study)
    if settings := record.start.settings:
        places = gallery.boxed_but_cropped()
        gallery.add_slices(slices_at(places, record.start.images, settings.image_config))
    return gallery


def _context(record: Record, gallery: Gallery, truth: Truth | None) -> Json:
    start, outcome, regions = record.start, record.outcome, record.regions
    case = replace(truth.case, several_slices=has_several_slices(start.images)) if truth else None
    study, match = (truth.study, truth.match) if truth else (None, None)
    steps = steps_of(record, gallery.opening)
    measured = [step.measurement for step in steps if step.measurement]
    plates = [
        {
            "name": name_of(at, start.images),
            "figure": gallery.whole_slice(at, measured),
            "key": gallery.is_key(at),
        }
        for at in gallery.places()
    ]
    messages = [each.message for each in record.all(Message)[:2]]
    answer = None
    if isinstance(outcome, Answered):
        answer = answer_tree(outcome.answer, box_nodes(record, gallery, case, match))
    lesions = grouped(study.pictures if study else (), lambda picture: picture.label).values()
    return {
        "title": _title(start),
        "record": record,
        "start": start,
        "outcome": outcome,
        "answer": answer,
        "truth": truth and truth.case.to_json() | vars(truth),
        "prompts": {each["role"]: "\n\n".join(words_of(each)) for each in messages},
        "steps": _illustrated(steps, gallery, regions),
        "plates": plates,
        "measured": bool(measured),
        "lesions": [[gallery.lesion_slice(each, start.images) for each in own] for own in lesions],
        "unplaced": case and case.has_unplaced_boxes and UNPLACED_BOXES,
        "over_time": lesions_over_time(record, gallery.pictures),
        "pictures": gallery.pictures,
    }


def _illustrated(
    steps: Sequence[PageStep], gallery: Gallery, regions: Sequence[Region]
) -> list[Json]:
    """Add to each step the views that it made or, if it made none, the view that was on screen."""
    places, current, shown = gallery.places(), list[int](), []
    for step in steps:
        views = [view for view in step.views if view in gallery.views]
        current = [view for view in views if gallery.views[view].panels][-1:] or current
        if step.kind == "answer":
            views = [view for view in gallery.views if any(view == r.view for r in regions)]
        if (measured := step.measurement) and measured.view in gallery.views:
            figures = [gallery.view(measured.view, measured=measured)]
        else:
            figures = [gallery.view(v, boxed=step.kind == "answer") for v in views or current]
        place = place_of(gallery.views[figures[0].view]) if figures else None
        plate = places.index(place) if place and not (step.kind == "answer" and regions) else 0
        shown.append(vars(step) | {"figures": figures, "carried": not views, "plate": plate})
    return shown


def _title(start: Start) -> str:
    if case := start.case:
        return label_of(case.id, case.repeat)
    paths = filter(None, (image.path for image in start.images))
    names = list(dict.fromkeys(re.split(r"[/\\]", path)[-1] for path in paths))
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "") or "Episode"
