"""Copy a run with corrected truth for its cases, and report what that changes."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gaze.core.config import get_config
from gaze.core.errors import InputError
from gaze.core.util.values import Json
from gaze.datasets.base import Benchmark
from gaze.datasets.ids import id_among
from gaze.datasets.own import OwnCases
from gaze.runs.budget import JUDGE_TRACES, RETRIED
from gaze.runs.derived import copy_parts, drafting
from gaze.runs.judge import VERDICTS
from gaze.runs.rows import scores_of
from gaze.runs.run import MASKS, PREDICTIONS, VERSION, Origin, Run, truth_name
from gaze.runs.selection import fingerprint, image_hashes, note_on_sample, select
from gaze.runs.studies import store_truths, with_normal_volumes
from gaze.scans.readers.parts import exists
from gaze.scoring.case import Case
from gaze.scoring.metrics import metrics_of, normalise_diagnosis
from gaze.scoring.prediction import Row
from gaze.scoring.subgroups import checked_columns

CHANGES = "truth_changes.json"
_KINDS = {
    ("answer",): ("answer", "closed"),
    ("caption",): ("caption",),
    ("report",): ("report",),
    ("response",): ("response",),
    ("diagnosis", "present"): ("diagnosis", "present", "classes", "examples"),
    ("boxes", "mask"): (
        *("findings", "localised", "box_frame", "new_only"),
        *("mask", "mask_labels", "min_lesion_ml", "challenge", "lesions", "truth_id"),
    ),
    ("truth",): ("truth",),
    ("group",): ("group",),
}
"""For each kind of truth: the fields that show that a case has it, and the fields to replace."""
_LISTED = (
    *(name for kind in _KINDS for name in kind if name != "mask"),
    "places",
    "lesions",
    "visits",
)
"""The keys of a stored case for which a change is reported."""

_log = logging.getLogger(__name__)


class Corrections(OwnCases):
    """Each of these cases has only the kinds of truth that were corrected, and keeps its others."""

    def __init__(self, cases: Sequence[Case], note: str) -> None:
        super().__init__()
        self.cases, self.note = cases, note

    def load(self, data: Path | None) -> list[Case]:
        return list(self.cases)


def corrected_run(
    run: Run, truth: Benchmark, data: Path | None, out: Path, by: str | Sequence[str]
) -> None:
    """Write the run to `out` with new truth. Cases and kinds of truth that it lacks are kept."""
    origin = Origin("truth", run.name, run.stored.origin.warnings if run.stored.origin else ())
    with drafting(out, origin) as draft:
        lines = list(run.lines("cases.jsonl"))
        meant = id_among({line["id"] for line in lines})
        loaded = (replace(case, id=meant(case.id)) for case in truth.load(data))
        given = {case.id: case for case in select(loaded)}
        cases, outlined = _corrected(lines, given, run, isinstance(truth, Corrections))
        checked_columns(cases, by)
        (draft.path / "truth").mkdir()
        read = store_truths([c for c in cases if c.id in outlined], get_config().image, draft.path)
        fresh = {case.id: case for case in read}
        cases = with_normal_volumes([fresh.get(case.id, case) for case in cases])
        kept = (truth_name(c) for c in cases if c.truth_id and c.id not in fresh)
        copy_parts(run, draft, *kept, "traces", RETRIED, MASKS, PREDICTIONS)
        copy_parts(run, draft, VERDICTS, JUDGE_TRACES)
        hashes = ({"sha256": line["sha256"]} if "sha256" in line else {} for line in lines)
        corrected = (case.to_json() | own for case, own in zip(cases, hashes, strict=True))
        draft.write_lines("cases.jsonl", corrected)
        settings = run.stored.settings | {"cases_sha256": fingerprint(cases)}
        if not run.has_traces:  # Its cases hold image sizes too, so no other digest would match.
            del settings["cases_sha256"]
        remark = f"The episodes of {run.name}, with other truth."
        note = " ".join(filter(None, (note_on_sample(truth.note, len(cases), len(given)), remark)))
        stored = replace(run.stored, version=VERSION, settings=settings, note=note, origin=origin)
        draft.write_json("settings.json", stored)


def changes_between(before: Run, after: Run, benchmark: Benchmark) -> Json:
    """Return the changes in truth and scores. Both runs are scored anew, in the same way."""
    old = [replace(row, matching=after.matching) for row in before.rows_from_traces(benchmark)]
    new = after.rows_from_traces(benchmark)
    cases: dict[str, Json] = {}
    for one, other in zip(old, new, strict=True):
        if fields := _differences(_truth_in(one.case), _truth_in(other.case)):
            entry = cases.setdefault(one.case.id, {"id": one.case.id, "truth": fields})
            entry.setdefault("scores", []).append(_differences(scores_of(one), scores_of(other)))
    metrics = _differences(_metric_values(old), _metric_values(new))
    return {"cases": list(cases.values()), "metrics": metrics}


def _corrected(
    lines: Sequence[Json], given: dict[str, Case], run: Run, one_by_one: bool
) -> tuple[list[Case], set[str]]:
    """Return the corrected cases, and the ids of those whose boxes or masks were replaced."""
    old = list(map(Case.from_json, lines))
    if not {case.id for case in old} & given.keys():
        raise InputError(f"The truth has no case of {run.path}, such as {old[0].id!r}.")
    if lacking := [case.id for case in old if case.id not in given]:
        message = "%d case(s) are not in the new truth and keep their own, the first being %r."
        _log.warning(message, len(lacking), lacking[0])
    of_all, outlined = _kinds_in(given.values()), set()
    counts = {normalise_diagnosis(c.diagnosis): c.examples for c in old if c.diagnosis}
    cases = []
    for case, line in zip(old, lines, strict=True):
        if (new := given.get(case.id)) is None:
            cases.append(case)
            continue
        kinds = _kinds_in([new]) if one_by_one else of_all
        values = {name: getattr(new, name) for kind in kinds for name in _KINDS[kind]}
        if (lacking or one_by_one) and new.diagnosis:  # A few do not show how rare one is.
            values["examples"] = counts.get(normalise_diagnosis(new.diagnosis), new.examples)
        if case.classes and not new.classes and values.get("present") is None and not case.present:
            values["classes"] = case.classes
        if ("boxes", "mask") in kinds:
            values["visits"] = new.visits or case.visits
            outlined.add(case.id)
        values["columns"] = {**(case.columns or {}), **(new.columns or {})} or None
        images = _same_images(case, new, line.get("sha256"))
        cases.append(replace(case, **values, images=images, size=new.size or case.size))
    return cases, outlined


def _kinds_in(cases: Collection[Case]) -> list[tuple[str, ...]]:
    return [k for k in _KINDS if any(getattr(case, n) is not None for case in cases for n in k)]


def _same_images(case: Case, new: Case, hashes: Sequence[str] | None) -> Sequence[str]:
    """Return the images' present paths. Refuse truth about another question or other images."""
    if case.question and new.question and case.question != new.question:
        raise InputError(f"Case {case.id} was asked another question than the new truth's.")
    if not new.images or not all(map(exists, new.images)):
        return case.images
    if hashes is not None and list(map(image_hashes([new]).get, new.images)) != list(hashes):
        raise InputError(f"Case {case.id} was read from other images than the new truth's.")
    return new.images


def _truth_in(case: Case) -> Json:
    values = case.to_json()
    return {name: values.get(name) for name in _LISTED} | {"mask": case.mask and case.truth_id}


def _metric_values(rows: Sequence[Row]) -> Json:
    values = {name: m.compute(np.ones(len(rows))) for name, m in metrics_of(rows).items()}
    return {name: float(value) for name, value in values.items() if np.isfinite(value)}


def _differences(before: Json, after: Json) -> Json:
    return {
        name: {"before": before.get(name), "after": after.get(name)}
        for name in before | after
        if before.get(name) != after.get(name)
    }
