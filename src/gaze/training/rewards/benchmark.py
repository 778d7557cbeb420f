"""The reward that `gaze eval` would give, so that training and evaluation agree."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gaze._util.parsing import object_spans, split_thoughts, whole_object
from gaze._util.values import Json
from gaze.benchmarks.base import Benchmark
from gaze.evaluation.case import Case, Prediction
from gaze.evaluation.metrics import case_scores
from gaze.exceptions import InputError
from gaze.runs.rows import checked_scores, prediction_of
from gaze.training.rewards.base import BaseRewardFunction
from gaze.training.rewards.completions import EpisodeCompletion, extract_completion_text, first_of
from gaze.training.rewards.overlap import as_box

_STANDARD = ("box_f1", "top1", "accuracy", "rouge_l")
"""One for each task. None can be raised by saying more, as `map50` and `top5` can."""
_SHARES = {
    *_STANDARD,
    *("map30", "map50", "map50_95", "hit30", "hit50", "top5", "token_f1"),
    *("meteor", "modality_f1", "clinical_f1", "abnormal_accuracy"),
    *("closed_accuracy", "open_accuracy", "open_token_f1"),
}


class BenchmarkReward(BaseRewardFunction):
    """The weighted mean of those `metrics` that the case has a truth for.

    By default they are `box_f1`, `top1`, `accuracy`, `rouge_l` and the benchmark's own scores.
    """

    def __init__(
        self,
        benchmark: Benchmark | None = None,
        metrics: Mapping[str, float] | Sequence[str] | str | None = None,
    ) -> None:
        metrics = [metrics] if isinstance(metrics, str) else metrics or ()
        self.benchmark = benchmark
        self.metrics = (
            dict(metrics) if isinstance(metrics, Mapping) else dict.fromkeys(metrics, 1.0)
        )
        if not all(0 < weight < float("inf") for weight in self.metrics.values()):
            raise InputError(f"Each metric's weight must be positive, not {metrics}.")
        scores_more = benchmark is not None and type(benchmark).score is not Benchmark.score
        # Any other name may be one of the benchmark's own, but a Brier score rewards being wrong.
        unknown = sorted(
            n for n in self.metrics.keys() - _SHARES if n == "brier" or not scores_more
        )
        if unknown:
            known = ", ".join(sorted(_SHARES))
            raise InputError(f"{unknown[0]!r} cannot be rewarded. Choose from {known}.")

    def __call__(self, prompt: Any, completion: Any, info: Any) -> float:
        if (prediction := _prediction(completion)) is None:
            return 0.0
        in_episode = isinstance(completion, EpisodeCompletion)
        size = completion.image_size if in_episode else first_of(info, "image_size")
        case = Case.from_json({"id": "", **(info or {})}).on_image(size)
        own = self._own_scores(case, prediction)
        scores = case_scores(case, prediction) | own
        weights = self.metrics or dict.fromkeys((*_STANDARD, *own), 1.0)
        counted = {name: weight for name, weight in weights.items() if name in scores}
        if not counted:
            self._warn(f"a case earns 0 unless it has a truth for one of {', '.join(weights)}.")
            return 0.0
        total = sum(weight * scores[name] for name, weight in counted.items())
        return min(1.0, total / sum(counted.values()))

    def _own_scores(self, case: Case, prediction: Prediction) -> dict[str, float]:
        """Checked as in an evaluation. An answer that the scorer refuses earns none of them."""
        if self.benchmark is None:
            return {}
        try:
            scores = self.benchmark.score(case, prediction)
        except InputError:
            return dict.fromkeys(self.benchmark.score(case, Prediction(raw={})), 0.0)
        return checked_scores(self.benchmark, scores)


def _prediction(completion: Any) -> Prediction | None:
    if isinstance(completion, EpisodeCompletion):
        result = completion.result
        return prediction_of(result.final_response, [vars(each) for each in result.regions])
    spoken = split_thoughts(extract_completion_text(completion))[1].strip()
    if not (spans := list(object_spans(spoken))):
        return prediction_of({"text": spoken}, ()) if spoken else None
    if not (answer := whole_object(spans[-1][0])):
        return None
    # Outside an environment there are no views, so boxes are taken to be in source pixels.
    found = prediction_of(answer, list(_findings(answer)))
    listed = answer["boxes"] if isinstance(answer.get("boxes"), list) else ()
    return found if found.boxes else replace(found, boxes=list(filter(None, map(as_box, listed))))


def _findings(answer: Json) -> Iterator[Json]:
    findings = answer.get("findings")
    for index, finding in enumerate(findings if isinstance(findings, list) else ()):
        if isinstance(finding, dict) and (box := as_box(finding.get("box"))):
            yield {"path": f"/findings/{index}/box", "box": box}
