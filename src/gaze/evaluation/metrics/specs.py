"""What is known of each metric besides its value, in the order in which they are read.

`docs/metrics.md` has the definitions in full.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class MetricSpec:
    name: str
    title: str
    definition: str
    share: bool = True
    """Whether it runs from 0 to 1."""
    count: bool = False
    lower_is_better: bool = False
    headline: bool = False
    """One or two of each task, for wherever there is no room for all."""
    rewardable: bool = False
    """Whether each case has its own value. One that is better lower is rewarded as 1 / (1 + it)."""
    default_reward: bool = False
    """One of each task that cannot be raised by saying more, as `map50` and `top5` can."""
    revision: int = 1
    """Raised when the metric is corrected. Replay checks a stored value only at today's."""


def _at_ious(name: str, title: str, definition: str, **traits: Any) -> Iterator[MetricSpec]:
    for percent in (30, 50):
        iou = percent / 100
        yield MetricSpec(f"{name}{percent}", f"{title}@{iou}", definition.format(iou), **traits)


def _mean(name: str, title: str, definition: str, **traits: Any) -> MetricSpec:
    return MetricSpec(name, title, definition, rewardable=True, **traits)


def _blind(spec: MetricSpec) -> MetricSpec:
    definition = "What one box over the middle of every image would score"
    return MetricSpec(f"blind_{spec.name}", f"Blind {spec.title}", definition)


_COUNT = {"share": False, "count": True}
_MAP = [
    *_at_ious(
        "map", "mAP", "Mean per-image average precision, at IoU {}", headline=True, rewardable=True
    )
]
_COCO = [
    *_at_ious("coco_ap", "COCO AP", "Average precision of all boxes in one ranking, at IoU {}")
]
_HIT = [
    *_at_ious(
        "hit",
        "Hit rate",
        "Images with a hit at IoU {}, or rightly left without a box",
        rewardable=True,
    )
]
_TP = [*_at_ious("tp", "True positives", "Predicted boxes that hit, at IoU {}", **_COUNT)]
_FP = [
    *_at_ious(
        "fp",
        "False positives",
        "Predicted boxes that miss, at IoU {}; lower is better",
        lower_is_better=True,
        **_COUNT,
    )
]
UNITS = ("_mm", "_mm2", "_mm3", "_cm", "_ml", "_px", "_hu", "_deg")
"""A benchmark's own score whose name ends in one of these may have any finite value."""
_ERROR = {"share": False, "lower_is_better": True}
_LESIONS = [
    _mean(
        "lesion_f1",
        "Lesion F1",
        "F1 of each scan's lesions, as in ISLES 2022",
        headline=True,
        default_reward=True,
    ),
    _mean(
        "lesion_sensitivity",
        "Lesion sensitivity",
        "The share of each scan's lesions that is found",
        headline=True,
    ),
    *(
        MetricSpec(
            f"lesion_sensitivity_{size}",
            f"Sensitivity, {size} lesions",
            f"Of all lesions {range_ml}",
        )
        for size, range_ml in {
            "small": "under 0.5 mL",
            "medium": "of 0.5 to 5 mL",
            "large": "of 5 mL or more",
        }.items()
    ),
    _mean(
        "lesion_precision", "Lesion precision", "The share of each scan's findings that are lesions"
    ),
    _mean(
        "false_per_scan", "False per scan", "Findings that are no lesion; lower is better", **_ERROR
    ),
    _mean("froc", "FROC", "Mean sensitivity at 1/8 to 8 false findings a scan, as in LUNA16"),
    _mean(
        "box_iou_3d",
        "3D box IoU",
        "Of each lesion's box with its finding's, weighted by volume",
        headline=True,
        default_reward=True,
    ),
    _mean(
        "volume_error",
        "Volume error",
        "Error of the lesions' volume, as a share of it; lower is better",
        **_ERROR,
    ),
    _mean(
        "volume_error_ml",
        "Volume error, mL",
        "Absolute volume difference, as in ISLES 2022; lower is better",
        **_ERROR,
    ),
    _mean("dice", "Dice", "Overlap of the predicted and the true mask", headline=True),
    _mean(
        "hd95_mm",
        "HD95, mm",
        "95th-percentile Hausdorff distance, as in BraTS 2023; lower is better",
        **_ERROR,
    ),
]
_ALL = [
    *_LESIONS,
    *_MAP,
    _mean("map50_95", "mAP@0.5:0.95", "Per-image average precision, averaged over IoU 0.5 to 0.95"),
    *(*_COCO, *_HIT),
    _mean("box_f1", "Box F1", "F1 of each image's boxes, at IoU 0.5", default_reward=True),
    _mean("best_iou", "Best IoU", "The largest IoU of any predicted box with any true one"),
    *(_TP[0], _FP[0], _TP[1], _FP[1]),
    *map(_blind, (*_MAP, *_HIT, _COCO[0])),
    _mean(
        "top1", "Top-1", "The first diagnosis matches the truth", headline=True, default_reward=True
    ),
    _mean("top5", "Top-5", "One of the first five diagnoses matches the truth", headline=True),
    MetricSpec("coverage", "Coverage", "Distinct true diagnoses that are named for any case"),
    MetricSpec("entropy", "Entropy", "Variety of the diagnoses named, in bits", share=False),
    _mean(
        "accuracy", "Accuracy", "The reply matches the answer", headline=True, default_reward=True
    ),
    MetricSpec("macro_f1", "Macro F1", "Mean F1 over the distinct true answers"),
    _mean("token_f1", "Token F1", "Words shared by the reply and the answer", headline=True),
    _mean("closed_accuracy", "Closed accuracy", "Accuracy on closed questions"),
    _mean("open_accuracy", "Open accuracy", "Accuracy on open questions"),
    _mean("open_token_f1", "Open token F1", "Token F1 on open questions"),
    MetricSpec("auroc", "AUROC", "Area under the ROC curve, averaged over labels", headline=True),
    MetricSpec("auprc", "AUPRC", "Average precision, averaged over labels"),
    MetricSpec("sensitivity", "Sensitivity", "Positives called so, averaged over labels"),
    MetricSpec("specificity", "Specificity", "Negatives called so, averaged over labels"),
    MetricSpec("f1", "F1", "F1 of the positive calls, averaged over labels", headline=True),
    MetricSpec("micro_f1", "Micro F1", "F1 of the calls on all labels together"),
    _mean("label_f1", "Label F1", "F1 of each case's labels", headline=True, default_reward=True),
    MetricSpec(
        "ece",
        "Calibration error",
        "Gap between confidence and accuracy; lower is better",
        lower_is_better=True,
    ),
    MetricSpec(
        "brier",
        "Brier score",
        "Mean squared error of the confidence; lower is better",
        lower_is_better=True,
    ),
    MetricSpec("bleu", "BLEU", "Corpus BLEU-4 of the captions"),
    _mean("meteor", "METEOR", "Of the captions, with exact and stem matching", headline=True),
    _mean("rouge_l", "ROUGE-L", "Longest common subsequence of the captions, as F1"),
    _mean(
        "caption_agreement",
        "Caption agreement",
        "The captions' terms in any wording, less for a contradiction",
        default_reward=True,
    ),
    _mean("modality_f1", "Modality F1", "The captions' terms for modality, sequence and plane"),
    _mean("clinical_f1", "Clinical F1", "The captions' other terms, with negation", headline=True),
    _mean("abnormal_accuracy", "Abnormal accuracy", "The captions agree on normal or abnormal"),
    MetricSpec("abnormal_f1", "Abnormal F1", "F1 of calling a scan abnormal"),
]
# All that rest on whether a diagnosis or a reply matches.
_REVISIONS = dict.fromkeys(
    (
        *("top1", "top5", "coverage", "entropy", "ece", "brier", "accuracy", "macro_f1"),
        *("token_f1", "closed_accuracy", "open_accuracy", "open_token_f1"),
    ),
    2,
)
SPECS = {
    spec.name: replace(spec, revision=_REVISIONS.get(spec.name, spec.revision)) for spec in _ALL
}
PER_LABEL = ("auroc", "auprc", "sensitivity", "specificity", "f1")


def of_label(metric: str, label: str) -> str:
    return f"{metric}:{label}"


def label_in(name: str) -> str | None:
    """The label that a metric is of, if it is of just one."""
    metric, _, label = name.partition(":")
    return label if label and metric in PER_LABEL else None


def spec_of(name: str) -> MetricSpec:
    """Of a standard metric, of one with a judge's verdicts, or of a benchmark's own score."""
    if name in SPECS:
        return SPECS[name]
    if label := label_in(name):
        mean = SPECS[name.partition(":")[0]]
        definition = mean.definition.removesuffix(", averaged over labels")
        return replace(
            mean, name=name, title=f"{mean.title}, {label}", definition=definition, headline=False
        )
    if spec := SPECS.get(name.removesuffix("_judged")):
        definition = "Also counts what a judge, itself a model, accepts"
        return replace(spec, name=name, title=f"{spec.title}, judged", definition=definition)
    if name.endswith(UNITS):
        lower = any(word in name for word in ("error", "distance"))
        definition = "The benchmark's own value, over the cases that were answered"
        return MetricSpec(
            name, name, definition, share=False, lower_is_better=lower, rewardable=lower
        )
    return MetricSpec(name, name, "The benchmark's own score", rewardable=True)
