"""`gaze inspect` uses these to show a mask to a person."""

import cv2
import numpy as np

from gaze.core.mask import Mask
from gaze.scans.window import Pixels
from gaze.viewer.drawing import canvas, draw_outline
from gaze.viewer.view import View


def outlined(view: View, mask: Mask, colour: str = "green") -> Pixels:
    """Return a whole, unturned slice with the mask's outline, holes included."""
    picture, grid = canvas(view.render()), view.slice.grid
    # Traced at the larger size, so that the line follows pixel edges and no speck is lost.
    width, height = np.maximum(view.size, grid.size).tolist()
    inside = mask.on(grid.voxel_grid)[0].astype(np.uint8)
    enlarged = cv2.resize(inside, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    for contour in cv2.findContours(enlarged, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        points = (np.repeat(contour[:, 0], 2, axis=0) + 0.5) * view.size / (width, height)
        draw_outline(picture, points, colour)
    return picture


def count_components(mask: Mask) -> int:
    """Count the groups of voxels that touch by a face, an edge or a corner, however small."""
    from scipy import ndimage

    return int(ndimage.label(mask.voxels, np.ones((3, 3, 3)))[1]) if mask.count else 0
