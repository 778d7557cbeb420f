"""Work with rectangular blocks of a stack, and with the values in them."""

from collections.abc import Sequence

import numpy as np

from gaze.core.geometry import PixelRect
from gaze.core.mask import Voxels, bounds
from gaze.core.space import Block, block_between
from gaze.scans.pixels import resized
from gaze.scans.window import Pixels


def rect_of(block: Block) -> PixelRect:
    """Return the box that a block takes up on each of its slices."""
    _, rows, columns = block
    return columns.start, rows.start, columns.stop, rows.stop


def box_of(pixels: Voxels) -> PixelRect | None:
    """Return the box around all that is set on one slice."""
    block = bounds(pixels[None])
    return block and rect_of(block)


def around(low: Pixels, high: Pixels, shape: Sequence[int]) -> Block:
    """Return the block from one voxel to another, both included, clipped to `shape`."""
    return block_between(np.maximum(np.floor(low), 0), np.minimum(np.ceil(high) + 1, shape))


def ends(block: Block) -> tuple[Pixels, Pixels]:
    """Return a block's first and last voxel."""
    return np.array([each.start for each in block]), np.array([each.stop - 1 for each in block])


def faces(block: Block) -> Pixels:
    """Return the outer faces of a block's first and last voxel, as two rows."""
    return np.array([(each.start, each.stop) for each in block]).T


def grey(values: Pixels) -> Pixels:
    """Return one channel of finite floats. NaN is shown black, so it becomes the lowest value."""
    floats: Pixels = values.astype(np.float32)
    floats = floats.mean(axis=3) if floats.ndim == 4 else floats
    if not (finite := np.isfinite(floats)).all():
        floats[~finite] = np.min(floats, where=finite, initial=0)
    return floats


def scaled_to(values: Pixels, shape: Sequence[int]) -> Pixels:
    """Resize a block to another number of voxels along each axis."""
    count, height, width = map(int, shape)
    flat = np.stack([resized(each, (width, height)) for each in values])
    return resized(flat.reshape(len(flat), -1), (height * width, count)).reshape(count, height, -1)
