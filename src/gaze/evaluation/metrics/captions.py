"""Captions. The libraries are slow to import, so they load when the first caption is scored."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from types import SimpleNamespace

import numpy as np

from gaze.evaluation.case import Prediction, Row
from gaze.evaluation.metrics.caption_terms import (
    agreement,
    clinical_terms,
    is_abnormal,
    modality_terms,
)
from gaze.evaluation.metrics.metric import Metric, Weights
from gaze.evaluation.metrics.text import given, overlap_f1, words


def caption_scores(truth: str, prediction: Prediction | None) -> dict[str, float]:
    """A true caption that says nothing of a kind is no truth for that kind's metric."""
    caption = _caption(prediction)
    scores = _word_scorer()(caption, truth)
    agreed = agreement(caption, truth)
    scores["caption_agreement"] = scores["rouge_l"] if agreed is None else agreed
    if modalities := modality_terms(truth):
        scores["modality_f1"] = overlap_f1(modality_terms(caption), modalities)
    if clinical := clinical_terms(truth):
        scores["clinical_f1"] = overlap_f1(clinical_terms(caption), clinical)
    if (abnormal := is_abnormal(truth)) is not None:
        scores["abnormal_accuracy"] = float(is_abnormal(caption) == abnormal)
    return scores


def caption_metrics(rows: Sequence[Row]) -> dict[str, Metric]:
    pairs = {
        index: (_caption(row.prediction), row.case.caption)
        for index, row in enumerate(rows)
        if given(row.case.caption)
    }
    if not pairs:
        return {}
    metrics = {"bleu": _bleu(pairs, len(rows))}
    # F1 is 2 TP / (2 TP + errors), and a caption that fails or will not say is an error.
    found, errors, applies = np.zeros((3, len(rows)))
    for index, (caption, truth) in pairs.items():
        if (abnormal := is_abnormal(truth)) is not None:
            right = is_abnormal(caption) == abnormal
            found[index], errors[index], applies[index] = 2 * (right and abnormal), not right, 1

    def abnormal_f1(weights: Weights) -> float:
        agreed, wrong = float(weights @ found), float(weights @ errors)
        if agreed + wrong:
            return agreed / (agreed + wrong)
        return 1.0 if weights @ applies else math.nan

    return metrics | {"abnormal_f1": Metric(abnormal_f1)} if applies.any() else metrics


def _caption(prediction: Prediction | None) -> str:
    return (prediction.caption if prediction else None) or ""


def _bleu(pairs: dict[int, tuple[str, str]], count: int) -> Metric:
    from sacrebleu.metrics.bleu import BLEU

    scorer = BLEU(effective_order=True)
    statistics = np.zeros((count, 10))
    for index, (caption, truth) in pairs.items():
        # A missing caption counts as the truth's length of wrong words. As an empty one it would
        # cost only the brevity penalty, which long captions elsewhere cancel.
        score = scorer.sentence_score(caption if given(caption) else truth, [truth])
        matched = score.counts if given(caption) else [0] * 4
        statistics[index] = [*matched, *score.totals, score.sys_len, score.ref_len]

    def compute(weights: Weights) -> float:
        sums = [round(value) for value in (weights @ statistics).tolist()]
        if not sums[9]:
            return math.nan
        score = BLEU.compute_bleu(sums[:4], sums[4:8], sums[8], sums[9], "exp", None, True)
        return min(1.0, score.score / 100)

    return Metric(compute)


@cache
def _word_scorer() -> Callable[[str, str], dict[str, float]]:
    from nltk.stem.porter import PorterStemmer
    from nltk.translate.meteor_score import single_meteor_score
    from rouge_score.rouge_scorer import RougeScorer

    stemmer = SimpleNamespace(stem=lru_cache(maxsize=65536)(PorterStemmer().stem))
    # WordNet would have to be downloaded, and scores would depend on whether it had been.
    no_synonyms = SimpleNamespace(synsets=lambda _word: ())
    rouge = RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=words))

    def score(caption: str, truth: str) -> dict[str, float]:
        meteor = single_meteor_score(
            words(truth), words(caption), stemmer=stemmer, wordnet=no_synonyms
        )
        longest = rouge.score(truth, caption)["rougeL"]
        return {"meteor": float(meteor), "rouge_l": float(longest.fmeasure)}

    return score
