"""This module summarises the rows of one run, and compares those of two."""

from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import TypeVar

import numpy as np

from gaze.core.errors import InputError
from gaze.core.types import INFRASTRUCTURE, STOPPED, Usage
from gaze.core.util.values import Json
from gaze.scoring.case import Case
from gaze.scoring.metrics import metrics_of, spec_of
from gaze.scoring.metrics.calibration import OUTCOMES, is_left_out
from gaze.scoring.metrics.classification import confusion, has_rank
from gaze.scoring.metrics.labels import calls_of
from gaze.scoring.metrics.metric import Metric
from gaze.scoring.metrics.specs import label_in
from gaze.scoring.metrics.standard import RowValues
from gaze.scoring.prediction import Row
from gaze.scoring.statistics import contrast, estimate
from gaze.scoring.subgroups import by_columns, by_rarity
from gaze.scoring.text.matching import describe_matcher

T = TypeVar("T")
_FAULTS = tuple(cause for cause in INFRASTRUCTURE if cause not in STOPPED)
_OF_READERS = ("unaided", "reviewed")
"""These are the arms of the runs that hold the answers of people."""
UNPLACED_BOXES = (
    "Some true boxes name no slice or image, although their case has several. Such a box is taken "
    "to be on the first image and, if that is a volume, is never found."
)
_NO_LESIONS = (
    "No true mask holds any of the chosen labels, so every case counts as normal. "
    "Check --mask-labels or the column mask_labels."
)


def summarise(rows: Sequence[Row], by: Sequence[str] = (), of_corpus: Json | None = None) -> Json:
    """Return a run's summary. `of_corpus` has the estimates of metrics that no row holds."""
    cases = [row.case for row in rows]
    usage = sum((row.usage for row in rows), Usage())
    values = RowValues.of(rows)
    metrics, subgroups = estimate(metrics_of(rows, values), rows), dict[str, Json]()
    for name, members in by_rarity(cases).items():
        places = [at for at, member in enumerate(members) if member]
        chosen, headlines = [rows[at] for at in places], _headlines(metrics)
        if not all(members):
            headlines = estimate(_headlines(metrics_of(chosen, values.at(places))), chosen)
        subgroups[name] = {"cases": len(chosen), "metrics": deepcopy(headlines)}
    for name, about, places in by_columns(cases, by):
        chosen = [rows[at] for at in places]
        scores = {"metrics": estimate(metrics_of(chosen, values.at(places)), chosen)}
        subgroups[name] = about | tally(chosen) | scores | confusion(chosen)
    return {
        **tally(rows),
        "metrics": metrics | (of_corpus or {}),
        **({"corpus_metrics": list(of_corpus)} if of_corpus else {}),
        "revisions": {name: spec_of(name).revision for name in metrics},
        **({"matcher": describe_matcher(rows[0].matching)} if "top1" in metrics else {}),
        **confusion(rows),
        "warnings": _warnings(cases) + _left_out(rows, values, metrics),
        "subgroups": subgroups,
        "tool_use": tool_use(rows),
        "usage": usage.to_json(),
    }


def _warnings(cases: Sequence[Case]) -> list[str]:
    masked = [case for case in cases if case.mask is not None]
    is_empty = not any(case.lesions or case.boxes for case in masked)
    found = {
        UNPLACED_BOXES: any(case.has_unplaced_boxes for case in cases),
        _NO_LESIONS: is_empty and any(case.mask_labels for case in masked),
    }
    return [warning for warning, applies in found.items() if applies]


def _left_out(rows: Sequence[Row], values: RowValues, metrics: Json) -> list[str]:
    """Say how many answers count in the other metrics, but not in those that need a probability."""
    silent = (at for at, row in enumerate(rows) if is_left_out(row.prediction))
    counts = {}
    if "ece" in metrics:
        counts["ece and brier"] = sum(bool(values.of_row(at, OUTCOMES)) for at in silent)
    if "auprc" in metrics:
        counts["auroc and auprc"] = sum(not has_rank(each) for each in calls_of(rows) if each)
    return [
        f"{names} leave out {count:,} answer(s) that do not say how sure they are."
        for names, count in counts.items()
        if count
    ]


def tally(rows: Sequence[Row]) -> Json:
    failures = Counter(str(row.cause) for row in rows if row.prediction is None)
    return {
        "cases": len(rows),
        "answered": len(rows) - failures.total(),
        "failed": failures.total(),
        "failures": dict(sorted(failures.items())),
        "infrastructure_failures": sum(failures[cause] for cause in _FAULTS),
    }


def unfinished_cases(run: Json, of: str = "") -> list[str]:
    """Say how many cases of a summary score zero with no wrong answer, why, and what to do.

    `of` names the run.
    """
    reasons = {
        _FAULTS: "failed because of the server or the input",
        STOPPED: "were not finished because the run was stopped",
    }
    advice = "The command that made the run tries them again."
    if run.get("arm") in _OF_READERS:
        reasons = {STOPPED: "have not been settled by the reader(s)"}
        advice = "To finish them, continue the study with `gaze review`."
    return [
        f"{count:,} case(s){of and f' of {of}'} {reason}, and score zero. {advice}"
        for causes, reason in reasons.items()
        if (count := sum(run["failures"].get(cause, 0) for cause in causes))
    ]


def tool_use(rows: Sequence[Row]) -> Json:
    calls = Counter(name for row in rows for name in row.tools)
    users = Counter(name for row in rows for name in set(row.tools))
    return {
        "share_of_cases": sum(bool(row.tools) for row in rows) / len(rows),
        "calls_per_case": calls.total() / len(rows),
        "by_tool": {
            name: {"share_of_cases": users[name] / len(rows), "calls_per_case": count / len(rows)}
            for name, count in calls.most_common()
        },
    }


def pair_up(first: Sequence[Row], second: Sequence[Row]) -> list[tuple[Row, Row]]:
    """Return the episodes that two runs share."""
    others = {(row.case.id, row.repeat): row for row in second}
    pairs = [(row, others[key]) for row in first if (key := (row.case.id, row.repeat)) in others]
    if not pairs:
        raise InputError("The runs share no case, so they cannot be compared in pairs.")
    for one, other in pairs:
        texts = ("question", "answer", "caption", "report", "diagnosis")
        for name in (*texts, "boxes", "present", "lesions"):
            truths = getattr(one.case, name), getattr(other.case, name)
            if None not in truths and truths[0] != truths[1]:
                raise InputError(f"Case {one.case.id} differs between the runs in its {name}.")
    return pairs


def compare_rows(first: Sequence[Row], second: Sequence[Row], by: Sequence[str] = ()) -> Json:
    """Return the second run minus the first, over the episodes that both have."""
    before, after = map(list, zip(*pair_up(first, second), strict=True))
    metrics, one_sided = _shared_metrics(before, after)
    cases = [_with_columns(one.case, other.case) for one, other in zip(before, after, strict=True)]
    subgroups = {
        name: {
            "cases": sum(members),
            "metrics": contrast(_headlines(metrics), before, np.array(members, np.float64)),
        }
        for name, members in by_rarity(cases).items()
    }
    for name, about, places in by_columns(cases, by):
        ones, others = [before[at] for at in places], [after[at] for at in places]
        differences = contrast(_shared_metrics(ones, others)[0], ones)
        subgroups[name] = about | {"cases": len(places), "metrics": differences}
    return {
        **tally(after),
        "unpaired": len(first) + len(second) - 2 * len(before),
        "metrics": contrast(metrics, before),
        "not_compared": one_sided,
        "subgroups": subgroups,
        "tool_use": tool_use(after),
    }


def _shared_metrics(first: list[Row], second: list[Row]) -> tuple[dict[str, Metric], list[str]]:
    """Return the metrics over both runs' rows, and the names of those that only one has."""
    one_sided = metrics_of(first).keys() ^ metrics_of(second).keys()
    metrics = metrics_of([*first, *second])
    shared = {name: metric for name, metric in metrics.items() if name not in one_sided}
    return shared, [name for name in metrics if name in one_sided and not label_in(name)]


def _with_columns(case: Case, twin: Case) -> Case:
    """Return the case with the columns that either run keeps for it."""
    return replace(case, columns={**twin.columns, **(case.columns or {})}) if twin.columns else case


def _headlines(metrics: dict[str, T]) -> dict[str, T]:
    return {name: m for name, m in metrics.items() if spec_of(name).headline}
