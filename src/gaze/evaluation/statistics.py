"""Intervals and paired tests that treat the patient, not the image, as the unit.

Intervals come from a percentile bootstrap over groups. With few groups that is too narrow, so
its percentiles are widened as a t interval would be (Hesterberg 2015, "What teachers should know
about the bootstrap"). A paired p value comes from swapping the two runs within groups.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import NormalDist

import numpy as np

from gaze.evaluation.case import Row
from gaze.evaluation.metrics.metric import Metric, Weights
from gaze.values import Json

RESAMPLES = 2000
_TAIL = 0.025
_MOST_WORK = 10**8
"""Resamples times rows. Past it there are fewer resamples, down to 500."""


def estimate(metrics: Mapping[str, Metric], rows: Sequence[Row]) -> dict[str, Json]:
    """Each metric's `value`, with a 95% interval from `low` to `high`."""
    groups, everything = _groups(rows), np.ones(len(rows))
    draws = np.array([[m.compute(w) for m in metrics.values()] for w in _resamples(groups)])
    estimates = {}
    for (name, metric), drawn in zip(metrics.items(), draws.T, strict=True):
        if math.isnan(value := metric.compute(everything)):
            continue
        count = _count_groups(metric, groups, everything)
        low, high = _interval(value, drawn, count, metric.counts_kinds)
        if metric.share:
            low, high = _within_shares(value, low, high, count)
        estimates[name] = {"value": value, "low": low, "high": high}
    return estimates


def contrast(
    metrics: Mapping[str, Metric], pairs: Sequence[Row], chosen: Weights | None = None
) -> dict[str, Json]:
    """A second run against a first. `metrics` are over the first's rows and then the second's."""
    chosen = np.ones(len(pairs)) if chosen is None else chosen
    groups = _groups(pairs)
    none = np.zeros(len(pairs))

    def scores(first: Weights, second: Weights) -> Weights:
        weights = np.concatenate([first * chosen, second * chosen])
        return np.array([metric.compute(weights) for metric in metrics.values()])

    before, after = scores(chosen, none), scores(none, chosen)
    drawn = np.array([scores(none, w) - scores(w, none) for w in _resamples(groups)])
    swapped = np.array([scores(s, 1 - s) - scores(1 - s, s) for s in _swaps(groups)])
    results = {}
    for at, (name, metric) in enumerate(metrics.items()):
        if math.isnan(difference := float(after[at] - before[at])):
            continue
        count = _count_groups(metric, groups, chosen)
        low, high = _interval(difference, drawn[:, at], count, metric.counts_kinds)
        if metric.share:
            low, high = max(low, -1.0), min(high, 1.0)
            if difference and math.isclose(low, high):
                low, high = _if_all_agree(difference, count, least=-1)
        as_large = int(np.sum(np.abs(swapped[:, at]) >= abs(difference) - 1e-12))
        results[name] = {
            "first": float(before[at]),
            "value": float(after[at]),
            "difference": difference,
            "low": low,
            "high": high,
            "p": (as_large + 1) / (len(swapped) + 1),
            "cohens_d": _cohens_d(metric, chosen),
        }
    return results


def _groups(rows: Sequence[Row]) -> Weights:
    """A number for each row's group, which does not depend on the order of the rows."""
    names = [f"group {r.case.group}" if r.case.group else f"case {r.case.id}" for r in rows]
    numbers = {name: number for number, name in enumerate(sorted(set(names)))}
    return np.array([numbers[name] for name in names])


def _draws(groups: Weights) -> range:
    return range(max(500, min(RESAMPLES, _MOST_WORK // len(groups))))


def _resamples(groups: Weights) -> Iterator[Weights]:
    random, count = np.random.default_rng(0), int(groups.max()) + 1
    for _ in _draws(groups):
        times = np.bincount(random.integers(count, size=count), minlength=count)
        yield times.astype(np.float64).take(groups.astype(int, copy=False))


def _swaps(groups: Weights) -> Iterator[Weights]:
    random, count = np.random.default_rng(1), int(groups.max()) + 1
    for _ in _draws(groups):
        yield random.integers(2, size=count).astype(np.float64).take(groups.astype(int, copy=False))


def _count_groups(metric: Metric, groups: Weights, chosen: Weights) -> int:
    counted = chosen > 0
    if metric.per_case is not None:
        counted &= np.isfinite(metric.per_case[: len(groups)])
    return len(np.unique(groups[counted]))


def _interval(value: float, drawn: Weights, groups: int, recentre: bool) -> tuple[float, float]:
    drawn = drawn[np.isfinite(drawn)]
    if drawn.size == 0:
        return value, value
    tail = 0.0
    if groups > 1:
        tail = NormalDist().cdf(-math.sqrt(groups / (groups - 1)) * _t_quantile(groups - 1))
    shift = value - float(np.median(drawn)) if recentre else 0.0
    low, high = np.quantile(drawn, [tail, 1 - tail]) + shift
    return min(float(low), value), max(float(high), value)


def _t_quantile(freedom: int) -> float:
    """Student's 97.5th percentile, by the Cornish-Fisher series."""
    z = NormalDist().inv_cdf(1 - _TAIL)
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)


def _within_shares(value: float, low: float, high: float, groups: int) -> tuple[float, float]:
    if groups < 2:
        return 0.0, 1.0
    if math.isclose(low, high):
        return _if_all_agree(value, groups, least=0)
    return min(max(low, 0.0), value), max(min(high, 1.0), value)


def _if_all_agree(value: float, groups: int, least: float) -> tuple[float, float]:
    """Ten out of ten resamples to ten out of ten, but is no certainty.

    By the exact binomial bound, a share of patients could differ unseen, and score anything.
    """
    unseen = 1 - _TAIL ** (1 / max(groups, 1))
    return value - unseen * (value - least), value + unseen * (1 - value)


def _cohens_d(metric: Metric, chosen: Weights) -> float | None:
    """The mean of the paired differences over their standard deviation."""
    if metric.per_case is None:
        return None
    first, second = metric.per_case.reshape(2, -1)
    differences = (second - first)[chosen > 0]
    differences = differences[np.isfinite(differences)]
    if not differences.any():
        return 0.0
    spread = float(differences.std(ddof=1)) if len(differences) > 1 else 0.0
    return float(differences.mean()) / spread if spread > 1e-12 else None
