"""Which true lesion each finding is of.

A box is compared with a lesion in the box's own plane, through world coordinates, so the two may
come from any planes and images. It *hits* if it holds some of the lesion and fits the part of the
lesion that lies on its slices. So a tight box on one slice hits, and a huge one does not.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gaze.evaluation.lesions.result import Claim, Match
from gaze.evaluation.lesions.volumes import (
    Solid,
    components,
    hausdorff_95,
    iou_with,
    lengths_of,
    on_one_grid,
    shares_of,
    volume_of,
    voxel_spans,
)
from gaze.findings import Finding
from gaze.geometry import Extent, filled
from gaze.mask import Mask, Voxels
from gaze.space import Points

HIT_IOU = 0.3
_PADDING_MM = 2.0
"""Added around both boxes for the test of a hit, or one voxel's error would miss a small lesion."""
_PADDING_PIXELS = np.array([2.0, 2.0, 0.5])
_ELLIPSOID = math.pi / 6
_ROUNDING = 1e-3


class _Overlap(NamedTuple):
    fit: float = 0.0
    iou_on_slices: float = 0.0
    iou: float = 0.0


@dataclass(frozen=True)
class TrueLesions:
    """A case's truth: the components of its mask, or else its placed boxes."""

    lesions: Sequence[Mask]
    mask: Mask | None = None
    specks: Mask | None = None
    boxes: Sequence[Extent] = ()
    least_ml: float | None = None

    @classmethod
    def of_mask(cls, mask: Mask, least_ml: float | None) -> TrueLesions:
        lesions, specks = components(mask, least_ml)
        return cls(lesions, mask, specks, (), least_ml)

    @classmethod
    def of_boxes(cls, boxes: Sequence[Extent]) -> TrueLesions:
        return cls([filled(box, box.voxels) for box in boxes], boxes=boxes)

    @property
    def sizes_ml(self) -> tuple[float | None, ...]:
        return tuple(each.volume_ml and round(each.volume_ml, 4) for each in self.lesions)

    def match_findings(self, findings: Sequence[Finding]) -> Match:
        points = [lesion.points() for lesion in self.lesions]
        blocks = list(map(_block_of, findings))
        table = [[self._overlap(block, n, at) for n, at in enumerate(points)] for block in blocks]
        scores = [1.0 if each.score is None else each.score for each in findings]
        claims: dict[int, Claim] = {}
        for index in sorted(range(len(findings)), key=lambda at: -scores[at]):
            taken = {claim.lesion for claim in claims.values()}
            hits = [n for n, each in enumerate(table[index]) if each.fit >= HIT_IOU]
            if free := [n for n in hits if n not in taken]:
                best = max(free, key=lambda n: table[index][n].fit)
                claims[index] = Claim("hit", scores[index], best, round(table[index][best].iou, 4))
            elif hits or self._is_speck(blocks[index]):
                claims[index] = Claim("ignored", scores[index])
            else:
                claims[index] = Claim("false", scores[index])
        counted = (at for at, claim in claims.items() if claim.kind != "ignored")
        volume = sum(_volume_of(findings[at], blocks[at]) for at in counted)
        match = Match(
            tuple(claims[at] for at in range(len(findings))),
            tuple(sorted(c.lesion for c in claims.values() if c.lesion is not None)),
            ious=tuple(
                tuple(round(e.iou_on_slices, 4) for e in row) for row in table if self.boxes
            ),
        )
        return self._with_volumes(match, volume, [each.mask for each in findings if each.mask])

    def match_mask(self, predicted: Mask) -> Match:
        """As in ISLES 2022: one voxel in common detects a lesion, and makes a component true."""
        parts, _ = components(predicted, self.least_ml)
        points = [lesion.points() for lesion in self.lesions]
        claims, found = [], set[int]()
        for part in parts:
            block, own = part.grid, part.points()
            touched = [n for n, at in enumerate(points) if _touch(part, own, self.lesions[n], at)]
            if fresh := [n for n in touched if n not in found]:
                claims.append(
                    Claim(
                        "hit",
                        1.0,
                        fresh[0],
                        round(self._overlap(block, fresh[0], points[fresh[0]]).iou, 4),
                    )
                )
            elif touched or (self.specks and self.specks.contains(own).any()):
                claims.append(Claim("ignored", 1.0))
            else:
                claims.append(Claim("false", 1.0))
            found.update(touched)
        volume = predicted.volume
        return self._with_volumes(Match(tuple(claims), tuple(sorted(found))), volume, [predicted])

    def _overlap(self, block: Solid | None, number: int, points: Points) -> _Overlap:
        lesion = self.lesions[number]
        if block is None or block.in_patient != lesion.in_patient:
            return _Overlap()
        if self.boxes and self.boxes[number].voxels[2] == 1:
            # A true box on one slice says nothing of the others, so the comparison is made on it.
            full = filled(block, lengths_of(block))
            return _overlap(self.boxes[number], full, full.points())
        return _overlap(block, lesion, points)

    def _is_speck(self, block: Solid | None) -> bool:
        """Whether a box fits some of the truth that is too small to count."""
        if block is None or self.specks is None or block.in_patient != self.specks.in_patient:
            return False
        points = self.specks.points()
        low, high = voxel_spans(block, points, self.specks.grid)
        return _overlap(block, self.specks, points[_within(low, high).all(axis=1)]).fit >= HIT_IOU

    def _with_volumes(self, match: Match, volume: float, masks: Sequence[Mask]) -> Match:
        if (truth := self.mask) is None:
            return match
        true_volume = truth.volume
        error = abs(volume - true_volume)
        match = replace(
            match,
            volume_error=round(error / true_volume, 6) if true_volume else None,
            volume_error_ml=round(error / 1000, 4) if truth.in_patient else None,
        )
        if not (masks := [mask for mask in masks if mask.in_patient == truth.in_patient]):
            return match
        true, said = on_one_grid(truth, masks)
        total, both = int(true.sum() + said.sum()), true.any() and said.any()
        dice = 2 * int((true & said).sum()) / total if total else 1.0
        distance = (
            round(hausdorff_95(true, said, truth.grid.spacing), 4)
            if both and truth.in_patient
            else None
        )
        return replace(match, dice=round(dice, 6), hd95_mm=distance)


def _overlap(block: Solid, lesion: Mask, points: Points) -> _Overlap:
    low, high = voxel_spans(block, points, lesion.grid)
    within = _within(low, high)
    if not within.all(axis=1).any():
        return _Overlap()
    start, end = low[within[:, 2]].min(axis=0), high[within[:, 2]].max(axis=0)
    start[2], end[2] = max(start[2], 0), min(end[2], 1)
    padding = _PADDING_MM if block.in_patient else _PADDING_PIXELS
    whole = iou_with(block, low.min(axis=0), high.max(axis=0))
    return _Overlap(iou_with(block, start, end, padding), iou_with(block, start, end), whole)


def _within(low: Points, high: Points) -> Voxels:
    return (high > _ROUNDING) & (low < 1 - _ROUNDING)


def _touch(one: Mask, points: Points, other: Mask, other_points: Points) -> bool:
    """Either grid may be the coarser one, so both are asked. Far apart, neither is decoded."""
    if one.in_patient != other.in_patient:
        return False
    pairs = ((one, other_points), (other, points))
    near = (
        (mask, at[np.all(np.abs(shares_of(mask.grid, at) - 0.5) <= 0.5, axis=-1)])
        for mask, at in pairs
    )
    return any(len(at) and mask.contains(at).any() for mask, at in near)


def _has_3d_outline(finding: Finding) -> bool:
    return finding.mask is not None and min(finding.mask.shape) > 1


def _block_of(finding: Finding) -> Solid | None:
    """The box over the slices that it states or, if it states none, around its outline."""
    is_flat = finding.extent is None or finding.extent.voxels[2] == 1
    if is_flat and finding.mask and _has_3d_outline(finding):
        return finding.mask.grid
    block = finding.extent
    return block if block and volume_of(block) > 0 else None


def _volume_of(finding: Finding, block: Solid | None) -> float:
    """Of its outline, or else of the ellipsoid within its box, as radiologists estimate it."""
    if finding.mask and _has_3d_outline(finding):
        return finding.mask.volume
    return _ELLIPSOID * volume_of(block) if block else 0.0
