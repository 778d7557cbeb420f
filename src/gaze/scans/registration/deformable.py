"""Find how breathing has moved the organs, by SimpleITK's demons, after a rigid registration.

Only a coarse warp is kept. It is small enough for a trace, and too smooth to hide a small
lesion's growth.
"""

from typing import Any

import numpy as np
import SimpleITK as sitk  # noqa: N813

from gaze.core.space import as_vector
from gaze.core.transforms import Warp
from gaze.scans.registration.rigid import reach_of, shrunk, step_for

_VOXELS = (4_000, 30_000, 200_000)
"""Each pass works on copies of about this size."""
_STEPS, _SMOOTHING_VOXELS = 40, 1.5
_NODES = 1500


def warp_of(fixed: Any, moving: Any, rigid: Any) -> Warp:
    """Return how far each place of the fixed image must move, before `rigid` is applied."""
    field: Any = None
    for voxels in _VOXELS:
        step = step_for(fixed, voxels)
        target = shrunk(fixed, step)
        moved = sitk.Resample(shrunk(moving, step), target, rigid, sitk.sitkLinear, np.nan)
        # Where one scan ends there is nothing to compare, and so nothing should pull.
        values, known = sitk.GetArrayFromImage(moved), sitk.GetArrayFromImage(target)
        source = sitk.GetImageFromArray(np.where(np.isnan(values), known, values))
        source.CopyInformation(target)
        demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
        demons.SetNumberOfIterations(_STEPS)
        demons.SetStandardDeviations(_SMOOTHING_VOXELS)
        starts = [] if field is None else [_on(field, target)]
        field = demons.Execute(target, sitk.HistogramMatching(source, target), *starts)
    return _sampled(field)


def _sampled(field: Any) -> Warp:
    reach = reach_of(field)
    step = round(float(reach.prod() / _NODES) ** (1 / 3), 1)
    x, y, z = (np.ceil(reach / step).astype(int) + 1).tolist()
    index = [(size - 1) / 2 for size in field.GetSize()]
    middle = np.array(field.TransformContinuousIndexToPhysicalPoint(index))
    origin = as_vector(middle - step * np.array([x - 1, y - 1, z - 1]) / 2, 2)
    nodes = sitk.Image([x, y, z], sitk.sitkUInt8)
    nodes.SetOrigin(origin)
    nodes.SetSpacing([step] * 3)
    shifts = sitk.GetArrayFromImage(_on(field, nodes)).transpose(2, 1, 0, 3)
    return Warp(origin, step, (x, y, z), tuple((shifts.round(1) + 0.0).ravel().tolist()))


def _on(field: Any, like: Any) -> Any:
    return sitk.Resample(field, like, useNearestNeighborExtrapolator=True)
