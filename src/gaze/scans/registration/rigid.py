"""Find the rigid motion between two volumes, by SimpleITK's Mattes mutual information.

The volumes may differ in contrast, in slice thickness and in how much of the body they cover, and
their coordinates may be far apart. So several starts are tried on rough copies, and the one whose
edges then agree best is refined.

Whatever the contrast, the edges of one anatomy are parallel. So a registration's quality is the
mean squared cosine between the two volumes' gradients, scaled so that 0 is what chance gives and 1
is a perfect match. It is not the measure that was optimised, so a false optimum cannot flatter it.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import SimpleITK as sitk  # noqa: N813
from scipy import ndimage

from gaze.core.space import Points
from gaze.scans.coarse import Coarse
from gaze.scans.series import Series
from gaze.scans.window import Pixels

_FINEST_MM, _MOST_VOXELS = 1.5, 1_500_000
_ROUGH_VOXELS = 40_000
_SAMPLES = (4_000, 20_000, 40_000)
"""The measure is taken at this many points in the rough, the middle and the last pass."""
_SLIDE_MM, _MOST_SLIDES = 40, 6
_SEED = 1
_LEAST_OVERLAP = 0.3
"""If the volumes share less than this part of the smaller one, the quality falls in proportion."""
_NUDGE_MM = 15.0
_TINY = 1e-12


def image_of(series: Series) -> Any:
    """Return a coarse copy of a series' first frame, with values from 0 to 1."""
    volume = Coarse.of(series, _FINEST_MM, _MOST_VOXELS)
    image, grid = sitk.GetImageFromArray(volume.levels()), volume.grid
    image.SetSpacing(grid.spacing[::-1].tolist())
    image.SetOrigin(grid.affine[:, 3].tolist())
    image.SetDirection((grid.affine[:, 2::-1] / grid.spacing[::-1]).ravel().tolist())
    return image


def register(fixed: Any, moving: Any) -> tuple[Any, float]:
    """Return the transform from fixed to moving positions, and its quality."""
    if _volume_of(fixed) > 1.01 * _volume_of(moving):
        # The points are taken in the fixed image, so fewer are wasted if it is the smaller.
        back, quality = register(moving, fixed)
        return sitk.Euler3DTransform(back.GetInverse()), quality
    step = step_for(fixed, _ROUGH_VOXELS)
    rough, middle = ((shrunk(fixed, each), shrunk(moving, each)) for each in (step, step / 2))
    starts = list(_starts(*rough))
    tried = [starts[0], *(_optimised(*rough, start, step, _SAMPLES[0]) for start in starts)]
    best = max(tried, key=lambda each: _agreement(*rough, each))
    best = _optimised(*middle, best, step / 4, _SAMPLES[1])
    best = _optimised(fixed, moving, best, step / 10, _SAMPLES[2])
    return best, _quality_of(*middle, best)


def matrix_of(transform: Any) -> Points:
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(transform.GetMatrix(), (3, 3))
    matrix[:3, 3] = transform.TransformPoint((0.0, 0.0, 0.0))
    return matrix


def _starts(fixed: Any, moving: Any) -> Iterator[Any]:
    """Start where the files place the volumes, and with one slid along the other's length."""
    here, there = _middle(fixed), _middle(moving)
    spare = (abs(reach_of(fixed)[2] - reach_of(moving)[2]) + _SLIDE_MM) / 2
    count = min(round(spare / _SLIDE_MM), _MOST_SLIDES)
    slides = np.arange(-count, count + 1) * spare / max(count, 1)
    for shift in (np.zeros(3), *(there - here + (0, 0, each) for each in slides)):
        yield sitk.Euler3DTransform(here.tolist(), 0, 0, 0, shift.tolist())


def _optimised(fixed: Any, moving: Any, start: Any, step: float, samples: int) -> Any:
    method, transform = sitk.ImageRegistrationMethod(), sitk.Euler3DTransform(start)
    method.SetNumberOfThreads(1)  # Sums in another order would give another result.
    method.SetNumberOfWorkUnits(1)
    method.SetMetricAsMattesMutualInformation(32)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(1.0, samples / fixed.GetNumberOfPixels()), _SEED)
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(step, step / 30, 100, 0.85, 1e-8)
    method.SetOptimizerScales(_scales(fixed, transform.GetCenter()))
    method.SetInitialTransform(transform, inPlace=True)
    with suppress(RuntimeError):  # The volumes do not overlap from this start.
        method.Execute(fixed, moving)
    return transform


def _scales(image: Any, centre: Points) -> list[float]:
    """Return how strongly each turn and each shift changes an image, so that all converge alike.

    A head looks much the same if it is turned, and a limb if it is shifted along its length.
    """
    image = shrunk(image, step_for(image, _ROUGH_VOXELS))
    slopes = sitk.GetArrayFromImage(sitk.Gradient(image, useImageDirection=True)).reshape(-1, 3)
    frame = image.GetSize(), image.GetOrigin(), image.GetSpacing(), image.GetDirection()
    places = sitk.GetArrayFromImage(sitk.PhysicalPointSource(sitk.sitkVectorFloat32, *frame))
    turns = np.cross(places.reshape(-1, 3) - centre, slopes)
    strengths = np.mean(np.hstack([turns, slopes]) ** 2, axis=0) + 1e-12
    return [float(each) for each in strengths / strengths[3:].max()]


def _middle(image: Any) -> Points:
    index = ndimage.center_of_mass(sitk.GetArrayViewFromImage(image) + 1e-6)[::-1]
    return np.array(image.TransformContinuousIndexToPhysicalPoint([float(each) for each in index]))


def _quality_of(fixed: Any, moving: Any, transform: Any) -> float:
    """Return the agreement, or 0 if some other place nearby would agree as well."""
    found = _agreement(fixed, moving, transform)
    for shift in np.vstack([np.eye(3), -np.eye(3)]) * _NUDGE_MM:
        nudged = sitk.Euler3DTransform(transform)
        nudged.SetTranslation((transform.GetTranslation() + shift).tolist())
        if _agreement(fixed, moving, nudged) >= found:
            return 0.0
    return found


def _agreement(fixed: Any, moving: Any, transform: Any) -> float:
    moved = sitk.Resample(moving, fixed, transform, sitk.sitkLinear, np.nan)
    one, other = _gradients(fixed), _gradients(moved)
    if not (known := np.isfinite(other).all(axis=-1)).any():
        return 0.0
    one, other = _directions(one[known]), _directions(other[known])
    parallel = np.mean(np.sum(one * other, axis=1) ** 2)
    chance = np.sum((one.T @ one) * (other.T @ other)) / len(one) ** 2
    perfect = np.sqrt(np.prod([np.mean(np.sum(each**2, axis=1) ** 2) for each in (one, other)]))
    shared = known.mean() * _volume_of(fixed) / min(_volume_of(fixed), _volume_of(moving))
    share = np.clip((parallel - chance) / (perfect - chance + _TINY), 0, 1)
    return float(share * min(1, shared / _LEAST_OVERLAP))


def _gradients(image: Any) -> Pixels:
    along_axes = np.gradient(sitk.GetArrayFromImage(image), *image.GetSpacing()[::-1])
    return np.stack(along_axes, axis=-1)


def _directions(gradients: Pixels) -> Pixels:
    """Give strong gradients a length of 1, and let those as weak as noise count for little."""
    lengths = np.linalg.norm(gradients, axis=1, keepdims=True)
    directions: Pixels = gradients / np.sqrt(lengths**2 + lengths.mean() ** 2 + _TINY)
    return directions


def shrunk(image: Any, step: float) -> Any:
    """Average an image down to voxels of about this size, but keep four along each axis."""
    sides = zip(image.GetSpacing(), image.GetSize(), strict=True)
    return sitk.BinShrink(image, [max(1, min(round(step / mm), size // 4)) for mm, size in sides])


def step_for(image: Any, voxels: int) -> float:
    """Return the size of the cubes of which this many fill an image."""
    return float((_volume_of(image) / voxels) ** (1 / 3))


def reach_of(image: Any) -> Points:
    """Return the lengths along x, y and z of the box that holds an image."""
    lengths = np.multiply(image.GetSize(), image.GetSpacing())
    return np.asarray(np.abs(np.reshape(image.GetDirection(), (3, 3))) @ lengths)


def _volume_of(image: Any) -> float:
    return float(np.multiply(image.GetSize(), image.GetSpacing()).prod())
