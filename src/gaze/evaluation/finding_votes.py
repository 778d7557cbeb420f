"""Which findings of several answers are the same one, by their overlap."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from gaze.evaluation.lesions.volumes import Block
from gaze.findings import Finding
from gaze.geometry import Extent, Place, compute_iou

SAME_IOU = 0.3
"""On a slice. An IoU of volumes is raised to the power 2/3, which makes it one of areas."""


def agreed_findings(answers: Sequence[Sequence[Finding]], repeats: int) -> tuple[Finding, ...]:
    """Those that at least half of the answers have, each as the most typical of its group."""
    groups: list[list[Finding]] = []
    for findings in answers:
        pairs = [
            (max(_overlap(finding, member) for member in group), at, number)
            for at, finding in enumerate(findings)
            for number, group in enumerate(groups)
        ]
        joined: dict[int, int] = {}
        for overlap, at, number in sorted(pairs, key=lambda pair: -pair[0]):
            if overlap >= SAME_IOU and at not in joined and number not in joined.values():
                joined[at] = number
                groups[number].append(findings[at])
        groups += [[finding] for at, finding in enumerate(findings) if at not in joined]
    agreed = sorted((g for g in groups if 2 * len(g) >= len(answers)), key=lambda g: -len(g))
    return tuple(replace(_most_typical(group), score=len(group) / repeats) for group in agreed)


def _most_typical(group: Sequence[Finding]) -> Finding:
    return max(group, key=lambda finding: sum(_overlap(finding, other) for other in group))


def _overlap(one: Finding, other: Finding) -> float:
    here, there = one.place or Place(), other.place or Place()
    flat = compute_iou(one.box, other.box) if here == there else 0.0
    if one.extent is None or other.extent is None:
        return flat
    if here.image != there.image and not (one.extent.mm and other.extent.mm):
        return 0.0
    first, second = _block_of(one.extent), _block_of(other.extent)
    if not (first.volume and second.volume):
        return flat
    corners = second.corner + np.array(list(product((0, 1), repeat=3))) @ second.edges
    own = (corners - first.corner) @ np.linalg.inv(first.edges)
    return max(flat, float(first.iou(own.min(axis=0), own.max(axis=0)) ** (2 / 3)))


def _block_of(extent: Extent) -> Block:
    """A box on one slice is given the depth of a round lesion or, with no spacing, three slices."""
    block = Block.of(extent)
    if extent.first_slice != extent.last_slice or not block.volume:
        return block
    stretch = max(1.0, min(block.lengths[:2]) / block.lengths[2]) if extent.mm else 3.0
    corner = block.corner - block.edges[2] * (stretch - 1) / 2
    return Block(corner, block.edges * np.array([[1], [1], [stretch]]), block.in_patient)
