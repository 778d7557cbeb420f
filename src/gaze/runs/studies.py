"""Reading the masks and placed boxes of a run's cases, one case at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from gaze._util.values import dumps
from gaze.benchmarks.tables import listing
from gaze.benchmarks.truth import needs_reading, open_study
from gaze.config import ImageProcessingConfig
from gaze.evaluation.case import Case, Prediction
from gaze.exceptions import InputError

T = TypeVar("T")
_THREADS = 2


def store_truths(cases: Sequence[Case], config: ImageProcessingConfig, into: Path) -> list[Case]:
    """The cases with their lesions. Each one's `StudyTruth` is written to the folder."""

    def store(case: Case) -> Case:
        study = open_study(case, config)
        (into / f"{study.case.truth_id}.json").write_bytes(dumps(study.with_pictures()))
        return study.case

    stored = _for_each(cases, store)
    return _with_normal_volumes([stored.get(case.id, case) for case in cases])


def match_predictions(
    cases: Sequence[Case], given: dict[str, Prediction], config: ImageProcessingConfig
) -> list[tuple[Case, Prediction | None]]:
    """Each case with its lesions, and its prediction compared with them."""

    def match(case: Case) -> tuple[Case, Prediction | None]:
        said = given.get(case.id)
        study = open_study(case, config, every_image=bool(said and any(said.places)))
        return study.case, said and study.matched(said)

    for case in cases:
        if case.id in given and given[case.id].mask is not None and case.mask is None:
            raise InputError(f"Case {case.id} has a predicted mask, but no true mask.")
    matched = _for_each(cases, match)
    pairs = [matched.get(case.id, (case, given.get(case.id))) for case in cases]
    with_lesions = _with_normal_volumes([case for case, _ in pairs])
    return [(case, said) for case, (_, said) in zip(with_lesions, pairs, strict=True)]


def _with_normal_volumes(cases: list[Case]) -> list[Case]:
    """Among volumes with lesions, a case with no box has none, and counts as such."""
    if not any(case.lesions for case in cases):
        return cases
    boxes = () if any(case.boxes for case in cases) else None
    normal = {case.id for case in cases if case.boxes == () and case.mask is None}
    return [replace(c, lesions=(), boxes=boxes) if c.id in normal else c for c in cases]


def _for_each(cases: Sequence[Case], work: Callable[[Case], T]) -> dict[str, T]:
    """Names every case whose truth cannot be used."""
    problems = []

    def attempt(case: Case) -> tuple[str, T] | None:
        try:
            return case.id, work(case)
        except (InputError, FileNotFoundError) as error:
            problems.append(f"case {case.id}: {error}")
            return None

    pool = ThreadPoolExecutor(_THREADS)
    try:
        done = dict(filter(None, pool.map(attempt, filter(needs_reading, cases))))
    finally:
        pool.shutdown(cancel_futures=True)
    if problems:
        raise InputError(listing(f"Cannot score {len(problems):,} case", sorted(problems)))
    return done
