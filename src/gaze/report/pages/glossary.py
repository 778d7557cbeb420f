"""Metrics and causes of failure, in a reader's words. `docs/metrics.md` has them in full."""

LOWER_IS_BETTER = ("ece", "brier", "fp30", "fp50")
COUNTS = ("tp30", "fp30", "tp50", "fp50")
NOT_SHARES = (*COUNTS, "entropy")
"""These do not run from 0 to 1, and so share no axis with the rest."""

_AT_AN_IOU = {
    "map": ("mAP@{}", "Mean per-image average precision, at IoU {}"),
    "coco_ap": ("COCO AP@{}", "Average precision of all boxes in one ranking, at IoU {}"),
    "hit": ("Hit rate@{}", "Images with a hit at IoU {}, or rightly left without a box"),
    "tp": ("True positives@{}", "Predicted boxes that hit, at IoU {}"),
    "fp": ("False positives@{}", "Predicted boxes that miss, at IoU {}; lower is better"),
}
_METRICS = {
    **{
        f"{name}{percent}": (title.format(percent / 100), text.format(percent / 100))
        for name, (title, text) in _AT_AN_IOU.items()
        for percent in (30, 50)
    },
    "map50_95": ("mAP@0.5:0.95", "Per-image average precision, averaged over IoU 0.5 to 0.95"),
    "top1": ("Top-1", "The first diagnosis matches the truth"),
    "top5": ("Top-5", "One of the first five diagnoses matches the truth"),
    "coverage": ("Coverage", "Distinct true diagnoses that are named for any case"),
    "entropy": ("Entropy", "Variety of the diagnoses named, in bits"),
    "accuracy": ("Accuracy", "The reply matches the answer"),
    "closed_accuracy": ("Closed accuracy", "Accuracy on closed questions"),
    "open_accuracy": ("Open accuracy", "Accuracy on open questions"),
    "macro_f1": ("Macro F1", "Mean F1 over the distinct true answers"),
    "token_f1": ("Token F1", "Words shared by the reply and the answer"),
    "open_token_f1": ("Open token F1", "Token F1 on open questions"),
    "ece": ("Calibration error", "Gap between confidence and accuracy; lower is better"),
    "brier": ("Brier score", "Mean squared error of the confidence; lower is better"),
    "bleu": ("BLEU", "Corpus BLEU-4 of the captions"),
    "meteor": ("METEOR", "Of the captions, with exact and stem matching"),
    "rouge_l": ("ROUGE-L", "Longest common subsequence of the captions, as F1"),
    "modality_f1": ("Modality F1", "The captions' terms for modality, sequence and plane"),
    "clinical_f1": ("Clinical F1", "The captions' other terms, with negation"),
    "abnormal_accuracy": ("Abnormal accuracy", "The captions agree on normal or abnormal"),
    "abnormal_f1": ("Abnormal F1", "F1 of calling a scan abnormal"),
}
_CAUSES = {
    "no_answer": "The model gave no answer",
    "invalid_answer": "The answer was not valid",
    "refused": "The model refused",
    "context_overflow": "The context overflowed",
    "model_error": "The model's server failed",
    "bad_input": "The input could not be read",
    "cancelled": "Cancelled",
    "error": "An error ended it",
    "not_run": "Not run",
}


def title_of(metric: str) -> str:
    return _entry(metric)[0]


def definition_of(metric: str) -> str:
    return _entry(metric)[1]


def meaning_of(cause: str | None) -> str:
    return _CAUSES.get(cause or "", cause or "Failed")


def _entry(metric: str) -> tuple[str, str]:
    if standard := _METRICS.get(metric):
        return standard
    if standard := _METRICS.get(metric.removeprefix("blind_")):
        return f"Blind {standard[0]}", "What one box over the middle of every image would score"
    if standard := _METRICS.get(metric.removesuffix("_judged")):
        return f"{standard[0]}, judged", "Also counts what a judge, itself a model, accepts"
    return metric, "The benchmark's own score"
