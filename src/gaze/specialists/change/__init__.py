"""Search two registered scans of one patient for what is new, has grown, has shrunk or is gone."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal, TypeAlias

import numpy as np
from scipy import ndimage

from gaze.core.mask import Voxels, bounds
from gaze.core.resampling import resample
from gaze.core.space import Block, Points, VoxelGrid
from gaze.scans.coarse import Coarse
from gaze.scans.patient import Patient
from gaze.specialists.blocks import around, ends, scaled_to
from gaze.specialists.change.difference import Difference, Peak

Kind: TypeAlias = Literal["new", "grown", "shrunk", "gone"]

_SCALES = (1, 3, 9)
"""Changes are sought at these multiples of the finest voxel, which is 1 mm or larger."""
_MOST_VOXELS = 8_000_000
_FEWEST_SLICES = 4
_REACHES = (10, 25, 60)
"""The extent of a change is sought within each of these many units in turn, until it fits."""
_FEW = 3
"""If no more changes than this are clear, the scans are so alike that the faint ones are noise."""
_LEAST_FILL = 0.1
_TRACE = 0.05
"""A lesion counts as absent from a visit if less than this share of it is there."""


@dataclass(frozen=True, eq=False)
class Change:
    kind: Kind
    peak: Points
    """Like `points`, this is a position in the current scan's space."""
    points: Points
    """The middles of the lesion's voxels, at the visit where it is larger."""
    score: float

    def holds(self, point: Points, margin: float) -> bool:
        return bool(np.linalg.norm(self.points - point, axis=1).min() <= margin)


def find_changes(
    patient: Patient, now: int, then: int, count: int, wanted: Callable[[Points], bool]
) -> list[Change]:
    """Return the clearest changes between two linked images, of those at `wanted` positions."""
    peaks = [peak for each in _differences(patient, now, then) for peak in each.peaks()]
    peaks.sort(key=lambda peak: -peak.score)
    clear = list(islice(_distinct((each for each in peaks if each.is_clear), wanted), _FEW + 1))
    return list(islice(_distinct(peaks, wanted) if len(clear) > _FEW else clear, count))


def _distinct(peaks: Iterable[Peak], wanted: Callable[[Points], bool]) -> Iterator[Change]:
    """Yield the change at each peak, unless it is part of an earlier one."""
    changes: list[Change] = []
    for peak in peaks:
        grid = peak.difference.grid
        place, margin = grid.to_world(peak.voxel), 1.1 * float(grid.spacing.max())
        if wanted(place) and not any(each.holds(place, margin) for each in changes):
            change = _change_at(peak)
            if not any(change.holds(each.peak, margin) for each in changes):
                changes.append(change)
                yield change


def _differences(patient: Patient, now: int, then: int) -> Iterator[Difference]:
    transform = patient.link(now, then)
    assert transform is not None
    current, prior = (Coarse.of(patient[each], 1.0, _MOST_VOXELS) for each in (now, then))
    carried = resample(prior.values, prior.grid, current.grid, carry=transform.place_of)
    pair = np.array([current.values, patient.match(then, now)(carried)])
    if (block := bounds(known := np.isfinite(pair).all(axis=0))) is None:
        return
    low, high = np.percentile(pair[:, known], (1, 99))
    pair = (pair[:, *block] - np.float32(low)) / np.float32((high - low) or 1)
    grid, has_unit = current.grid.part(block), patient[now].units is not None
    for scale in _SCALES:
        unit = scale * max(1.0, grid.spacing.min())
        shape = np.ceil(grid.shape / np.maximum(unit / grid.spacing, 1)).astype(int)
        if shape.min() >= _FEWEST_SLICES:
            one, other = (scaled_to(each, shape.tolist()) for each in pair)
            steps = grid.affine[:, :3] * grid.shape / shape
            first = grid.corner + steps.sum(axis=1) / 2
            coarser = VoxelGrid(one.shape, np.column_stack([steps, first]), grid.space)
            yield Difference(one, other, coarser, unit, has_unit)


def _change_at(peak: Peak) -> Change:
    """Tell the visit that has the lesion by which is less like the tissue around the change."""
    difference, at = peak.difference, peak.voxel
    block, changed = _changed_part(difference, at)
    now, then = difference.now[block], difference.then[block]
    point = tuple(at - ends(block)[0])
    near = ndimage.binary_dilation(ndimage.binary_fill_holes(changed), iterations=2)
    rim = near & ~ndimage.binary_erosion(near)
    usual = np.median((now + then)[rim]) / 2
    appeared = abs(now[point] - usual) >= abs(then[point] - usual)
    larger, smaller = (now, then) if appeared else (then, now)
    contrast = larger[point] - usual
    lesion = near & ((larger - usual) / contrast >= 1 / 2)
    is_absent = np.mean((smaller[lesion] - usual) / contrast >= 1 / 3) < _TRACE
    points = difference.grid.to_world(np.argwhere(lesion) + ends(block)[0])
    kind: Kind = "grown" if appeared else "shrunk"
    if is_absent:
        kind = "new" if appeared else "gone"
    return Change(kind, difference.grid.to_world(at), points, round(peak.score, 2))


def _changed_part(difference: Difference, at: Points) -> tuple[Block, Voxels]:
    """Return the voxels around a peak that have changed at least half as much."""
    found: list[tuple[Block, Voxels]] = []
    for reach in _REACHES:
        radius = reach * difference.grid.spacing.min() / difference.grid.spacing + 2
        block = around(at - radius, at + radius, difference.values.shape)
        values, point = difference.values[block], tuple(at - ends(block)[0])
        parts = ndimage.label(values / values[point] >= 0.5)[0]
        part = parts == parts[point]
        if found and ndimage.binary_fill_holes(part[bounds(part)]).mean() < _LEAST_FILL:
            break  # It has run on along edges, and is no one lesion.
        found.append((block, part))
        if part.sum() == part[1:-1, 1:-1, 1:-1].sum():
            break
    return found[-1]
