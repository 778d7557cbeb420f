"""The shipped specialists share these conversions."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from nibabel.nifti1 import Nifti1Image
from scipy import ndimage

from gaze.core.mask import Mask, Voxels
from gaze.scans.masks.label_names import Label
from gaze.scans.pixels import luminance
from gaze.scans.readers.volume import RAS_TO_LPS
from gaze.scans.window import Pixels
from gaze.specialists.protocol import Opinion, Slices


def digest_of(*files: Path) -> str:
    """Return a revision that changes whenever one of these files does."""
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:12]


def as_nifti(stack: Slices) -> Nifti1Image:
    """Return the true values in their stored order, with their position and no other header."""
    grid, stored = stack.series.grid, stack.series.stored_values
    values = np.stack([luminance(stored(0, index)) for index in range(grid.shape[0])])
    affine = np.vstack([grid.affine[:, (2, 1, 0, 3)] * RAS_TO_LPS, (0, 0, 0, 1)])
    values = np.nan_to_num(values.astype(np.float32), copy=False).T
    return Nifti1Image(values if len(values.T) > 1 else values[..., 0], affine)  # type: ignore[no-untyped-call]


def from_nifti(values: Pixels, stack: Slices) -> Pixels:
    """Return an array that has the axes of `as_nifti` with those of the stack."""
    return stack.series.plane(stack.place.plane).turn(values.T.reshape(stack.series.grid.shape))


def masks_in(numbers: Pixels, names: Mapping[int, str], stack: Slices) -> dict[str, Mask]:
    """Return a mask for each label of a label map, without an array of the whole scan for each."""
    masks = dict.fromkeys(names.values(), Mask.of(np.zeros((1, 1, 1), np.bool_)))
    for number, block in enumerate(ndimage.find_objects(numbers), 1):
        if block is not None:
            mask = Mask.of(numbers[block] == number, stack.grid, [span.start for span in block])
            masks[names.get(number, f"label {number}")] = mask
    return masks


def sorted_by_name(masks: Mapping[str, Voxels | Mask]) -> Opinion:
    """Return masks as lesions, unless their names say that they are normal structures."""
    anatomy = {name: mask for name, mask in masks.items() if Label(name).kind == "other"}
    return Opinion(lesions={n: masks[n] for n in masks if n not in anatomy}, anatomy=anatomy)
