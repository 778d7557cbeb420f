"""Sum up a reader study. Only finished cases count, and intervals resample patients."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from gaze.core.util.values import Json
from gaze.review.answers import agreed, answer_of, findings_of, gist, texts_of
from gaze.review.cases import ReviewCase
from gaze.review.log import Work
from gaze.review.study import ReaderStudy
from gaze.scoring.finding_votes import same_findings
from gaze.scoring.lesions.volumes import on_one_grid
from gaze.scoring.metrics.metric import Metric, Weights, ratio_of
from gaze.scoring.prediction import Row
from gaze.scoring.statistics import estimate

_Tallies: TypeAlias = dict[str, tuple[float, float]]
"""For each figure, what a case adds to its sum and to its count."""
_NOT_SHARES = ("missed_per_case", "reading_seconds")
_Works: TypeAlias = Mapping[ReviewCase, Sequence[Work]]


def summarise_study(study: ReaderStudy) -> Json:
    finished, works = study.finished(), study.works()
    readers = {
        reader: {"finished": len(own)}
        | _means({c: [{"reading_seconds": (work.seconds, 1)}] for c, work in own.items()})
        for reader, own in finished.items()
    }
    runs = [
        {"run": str(run.path), "model": run.settings.model, "arm": run.settings.arm}
        | {"metrics": _means({c: [_verdicts(c, w, at) for w in own] for c, own in works.items()})}
        for at, run in enumerate([] if study.stored.unaided else study.runs)
    ]
    return {
        "study": str(study.path),
        "cases": len(study.cases),
        "readers": readers,
        "runs": runs,
        "agreement": _agreement({case: own for case, own in works.items() if len(own) > 1}),
        "disputed": {c.case.id: d for c, own in works.items() if (d := agreed(c, own).disputed)},
        "comments": [
            {"id": case.case.id, "reader": reader, "comment": text}
            for reader, own in finished.items()
            for case, work in own.items()
            if (text := work.value("comment"))
        ],
    }


def _verdicts(case: ReviewCase, work: Work, run: int) -> _Tallies:
    """Count what one reader made of one run's reading. What has no verdict is left out."""
    tallies: _Tallies = {}
    findings = Counter(verdict for verdict, _ in findings_of(case, work, run).values())
    texts = Counter(verdict for verdict, _ in texts_of(case, work, run).values())
    for name, counts in (("findings", findings), ("texts", texts)):
        verdicts = {each: counts[each] for each in ("accepted", "corrected", "rejected")}
        tallies |= {f"{name}_{each}": (n, sum(verdicts.values())) for each, n in verdicts.items()}
    if work.value("complete", run):
        tallies["missed_per_case"] = findings["added"], 1
    if isinstance(rating := work.value("rating", run), int):
        tallies["rating"] = (rating - 1) / 4, 1  # As a share, its interval stays on the scale.
    if (preferred := work.value("preference")) is not None:
        tallies["preferred"] = 1 / len(case.rows) if preferred == -1 else preferred == run, 1
    return tallies


def _agreement(works: _Works) -> Json:
    """Return how far readers agree on the cases that several of them finished."""
    marks = {case: [_marks(case, work) for work in own] for case, own in works.items()}
    figures = _means({c: [_overlap(c, *p) for p in combinations(w, 2)] for c, w in works.items()})
    for kind in dict.fromkeys(key[0] for own in marks.values() for each in own for key in each):
        units = {
            case: [[m[key] for m in own if key in m] for key in set().union(*own) if key[0] == kind]
            for case, own in marks.items()
        }
        apart = (lambda a, b: (a - b) ** 2) if kind == "rating" else (lambda a, b: a != b)
        rows = [Row(case.case, None) for case in units]
        for alpha in estimate({"": _alpha(list(units.values()), apart)}, rows).values():
            figures[f"{kind}_alpha"] = alpha | {"high": alpha["high"] and min(alpha["high"], 1.0)}
        pairs = {c: [p for unit in own for p in combinations(unit, 2)] for c, own in units.items()}
        name = f"{kind}_same"
        figures |= _means({c: [{name: (a == b, 1)} for a, b in own] for c, own in pairs.items()})
    return figures


def _marks(case: ReviewCase, work: Work) -> dict[tuple[Any, ...], Hashable]:
    """Return a reader's choices, each under its kind and what it is about."""
    marks: dict[tuple[Any, ...], Hashable] = {("preference",): work.value("preference")}
    for run in range(len(case.rows)):
        marks["rating", run] = work.value("rating", run)
        given = findings_of(case, work, run)
        marks |= {("verdict", run, key): given[key][0] for key in case.readings[run].findings}
    texts = answer_of(case, work).texts
    for each in case.fields:
        if each.key in texts and (each.choices or each.path[0] in ("answer", "diagnoses")):
            marks["answer", each.key] = gist(texts[each.key], each.kind)
    return {key: mark for key, mark in marks.items() if mark is not None}


def _overlap(case: ReviewCase, one: Work, other: Work) -> _Tallies:
    """Return the share of two readers' lesions that both have, and the Dice of those outlined."""
    first, second = answer_of(case, one).findings, answer_of(case, other).findings
    if first is None or second is None:
        return {}
    pairs = [group for group in same_findings([first, second]) if len(group) == 2]
    voxels = [on_one_grid(a.mask, [b.mask]) for a, b in pairs if a.mask and b.mask]
    dice = [2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in voxels]
    return {"lesion_f1": (2 * len(pairs), len(first) + len(second)), "dice": (sum(dice), len(dice))}


def _alpha(units: Sequence[Sequence[Sequence[Any]]], apart: Callable[[Any, Any], float]) -> Metric:
    """Return Krippendorff's alpha, from the marks that readers gave each thing of each case."""
    paired = [[unit for unit in own if len(unit) > 1] for own in units]
    counts = [Counter(mark for unit in own for mark in unit) for own in paired]
    values = list(dict.fromkeys(mark for each in counts for mark in each))
    table = np.array([[each[value] for value in values] for each in counts], np.float64)
    distances = np.array([apart(a, b) for a in values for b in values]).reshape([len(values)] * 2)
    within = [
        sum(apart(a, b) / (len(unit) - 1) for unit in own for a in unit for b in unit)
        for own in paired
    ]

    def compute(weights: Weights) -> float:
        totals = weights @ table
        by_chance = float(totals @ distances @ totals)
        return 1 - (totals.sum() - 1) * (weights @ within) / by_chance if by_chance else math.nan

    return Metric(compute, share=False)


def _means(tallies: Mapping[ReviewCase, Sequence[_Tallies]]) -> Json:
    """Return each figure's sum over its count, with its interval and that count as `n`."""
    rows, figures = [Row(case.case, None) for case in tallies], {}
    for name in dict.fromkeys(name for own in tallies.values() for each in own for name in each):
        added = [
            [(0, 0), *(each[name] for each in own if name in each)] for own in tallies.values()
        ]
        sums, counts = np.array([np.sum(each, axis=0) for each in added], np.float64).T
        metric = replace(ratio_of(sums, counts), share=name not in _NOT_SHARES)
        for found in estimate({name: metric}, rows).values():
            ends = {k: 1 + 4 * v if name == "rating" else v and max(v, 0) for k, v in found.items()}
            figures[name] = ends | {"n": int(counts.sum())}
    return figures
