"""What a set of rows comes to: alone, and beside another run's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict

import numpy as np

from gaze._util.values import Json
from gaze.evaluation.case import Row
from gaze.evaluation.metrics import metrics_of, spec_of
from gaze.evaluation.metrics.metric import Metric
from gaze.evaluation.statistics import contrast, estimate
from gaze.exceptions import InputError
from gaze.types import INFRASTRUCTURE, Usage

SUBGROUPS: dict[str, Callable[[int], bool]] = {
    "rare": lambda examples: examples <= 3,
    "common": lambda examples: examples >= 10,
}


def summarise(rows: Sequence[Row]) -> Json:
    usage = sum((row.usage for row in rows), Usage())
    subgroups = {}
    for name, members in _subgroups(rows).items():
        chosen = [row for row, member in zip(rows, members, strict=True) if member]
        subgroups[name] = {
            "cases": len(chosen),
            "metrics": estimate(_headlines(metrics_of(chosen)), chosen),
        }
    metrics = estimate(metrics_of(rows), rows)
    return {
        **tally(rows),
        "metrics": metrics,
        "revisions": {name: spec_of(name).revision for name in metrics},
        "subgroups": subgroups,
        "tool_use": tool_use(rows),
        "usage": asdict(usage) | {"total_tokens": usage.total_tokens},
    }


def tally(rows: Sequence[Row]) -> Json:
    failures = Counter(str(row.cause) for row in rows if row.prediction is None)
    return {
        "cases": len(rows),
        "answered": len(rows) - failures.total(),
        "failed": failures.total(),
        "failures": dict(sorted(failures.items())),
        "infrastructure_failures": sum(failures[cause] for cause in INFRASTRUCTURE),
    }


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
    """The episodes that two runs share."""
    others = {(row.case.id, row.repeat): row for row in second}
    pairs = [(row, others[key]) for row in first if (key := (row.case.id, row.repeat)) in others]
    if not pairs:
        raise InputError("The runs share no case, so they cannot be compared in pairs.")
    for one, other in pairs:
        for name in ("question", "answer", "caption", "diagnosis", "boxes"):
            truths = getattr(one.case, name), getattr(other.case, name)
            if None not in truths and truths[0] != truths[1]:
                raise InputError(f"Case {one.case.id} differs between the runs in its {name}.")
    return pairs


def compare_rows(first: Sequence[Row], second: Sequence[Row]) -> Json:
    """The second run minus the first, over the episodes that both have."""
    before, after = map(list, zip(*pair_up(first, second), strict=True))
    metrics = metrics_of([*before, *after])
    subgroups = {
        name: {
            "cases": sum(members),
            "metrics": contrast(_headlines(metrics), before, np.array(members, np.float64)),
        }
        for name, members in _subgroups(before).items()
    }
    return {
        **tally(after),
        "unpaired": len(first) + len(second) - 2 * len(before),
        "metrics": contrast(metrics, before),
        "subgroups": subgroups,
        "tool_use": tool_use(after),
    }


def _subgroups(rows: Sequence[Row]) -> dict[str, list[bool]]:
    counts = [row.case.examples for row in rows]
    members = {
        name: [n is not None and rule(n) for n in counts] for name, rule in SUBGROUPS.items()
    }
    return {name: each for name, each in members.items() if any(each)}


def _headlines(metrics: dict[str, Metric]) -> dict[str, Metric]:
    return {name: m for name, m in metrics.items() if spec_of(name).headline}
