"""Which metrics a set of rows has, and in what order they are read."""

from __future__ import annotations

from collections.abc import Sequence

from gaze.evaluation.case import Case, Prediction, Row
from gaze.evaluation.match_options import STRICT, MatchOptions
from gaze.evaluation.metrics.answers import answer_scores, macro_f1
from gaze.evaluation.metrics.boxes import box_metrics, box_scores
from gaze.evaluation.metrics.calibration import brier, calibration_error, confidence_of, outcome
from gaze.evaluation.metrics.captions import caption_metrics, caption_scores
from gaze.evaluation.metrics.classification import classification_metrics
from gaze.evaluation.metrics.diagnoses import diagnosis_metrics, diagnosis_scores
from gaze.evaluation.metrics.labels import label_scores
from gaze.evaluation.metrics.lesions import has_outlines, lesion_metrics, lesion_scores
from gaze.evaluation.metrics.metric import Metric, mean_of
from gaze.evaluation.metrics.specs import SPECS, label_in, spec_of
from gaze.evaluation.metrics.text import given


def case_scores(
    case: Case, prediction: Prediction | None, matching: MatchOptions = STRICT
) -> dict[str, float]:
    """One case's value for each metric that is a mean. `None` is a failure."""
    scores = lesion_scores(case, prediction) if case.truth_id or case.lesions == () else {}
    if case.boxes is not None:
        scores |= box_scores(case, prediction)
    if given(case.diagnosis):
        scores |= diagnosis_scores(case.diagnosis, prediction, matching)
    if case.present is not None:
        scores |= label_scores(case, prediction, matching)
    if given(case.answer):
        scores |= answer_scores(case, prediction)
    if (right := outcome(scores)) is not None:
        scores["brier"] = brier(confidence_of(prediction), right)
    if given(case.caption):
        scores |= caption_scores(case.caption, prediction)
    return scores


def metrics_of(rows: Sequence[Row]) -> dict[str, Metric]:
    """Every standard metric that the rows' truth allows, then the mean of each of their scores."""
    scores = [case_scores(row.case, row.prediction, row.matching) for row in rows]
    means = set().union(*scores) - (set() if has_outlines(rows) else {"dice", "hd95_mm"})
    found = {
        n: mean_of([own.get(n) for own in scores], share=SPECS[n].share)
        for n in SPECS
        if n in means
    }
    found |= box_metrics(rows) | diagnosis_metrics(rows) | caption_metrics(rows)
    found |= classification_metrics(rows) | lesion_metrics(rows)
    if "accuracy" in found:
        found["macro_f1"] = macro_f1(rows)
    if (error := calibration_error(rows, [outcome(own) for own in scores])) is None:
        found.pop("brier", None)
    else:
        found["ece"] = error
    metrics = {name: found[name] for name in SPECS if name in found}
    metrics |= {name: metric for name, metric in found.items() if label_in(name)}
    for name in dict.fromkeys(name for row in rows for name in row.scores):
        # Falling back on the standard value keeps every case in a total whose name is reused.
        metrics[name] = mean_of(
            [_own(row, name, own.get(name)) for row, own in zip(rows, scores, strict=True)],
            share=spec_of(name).share,
        )
    return metrics


def _own(row: Row, name: str, standard: float | None) -> float | None:
    if name not in row.scores:
        return standard
    return 0.0 if row.prediction is None else row.scores[name]
