"""How much of a study's opening is anatomy, and how many bytes each toolset costs.

    python perf/opening.py SCAN [SCAN ...]

Anatomy here is judged on the source, not on the picture: a voxel above a tenth of the volume's 99th
percentile. Gutters and empty cells count against it.
"""

import sys

import cv2
import numpy as np

from gaze.core.config import ImageProcessingConfig
from gaze.core.types import Display
from gaze.core.util.values import json_text
from gaze.viewer.inputs import load_images, patient_of
from gaze.viewer.tools.opening import opening_pictures
from gaze.viewer.tools.registry import ToolRegistry
from gaze.viewer.tools.toolsets import ImageKinds, tools_for
from gaze.viewer.tools.viewer import Viewer


def anatomy_pixels(patient, picture) -> float:
    total = 0.0
    for panel in picture.panels:
        image, plane, index, frame = panel.grid.place
        source = patient[image]
        level = 0.1 * np.nanpercentile(source.voxels[0, ::2, ::2, ::2], 99)
        level = level if source.rescale is None else np.dot(source.rescale[0, 0], (level, 1))
        x1, y1, x2, y2 = map(round, panel.to_source.rect(panel.rect))
        tissue = source.slice(plane, index, frame or 0).values[y1:y2, x1:x2] > level
        left, top, right, bottom = panel.rect
        total += cv2.mean(tissue.astype(np.uint8))[0] * (right - left) * (bottom - top)
    return total


if __name__ == "__main__":
    config = ImageProcessingConfig()
    images = load_images(sys.argv[1:], None, config, Display())
    patient = patient_of(images)
    pictures = opening_pictures(Viewer(lambda: patient, config, Display()), images)
    pixels = sum(width * height for width, height in (each.size for each in pictures))
    share = sum(anatomy_pixels(patient, each) for each in pictures) / pixels
    tiles = sum(len(each.panels) for each in pictures)
    print(f"{len(pictures)} pictures, {tiles} slices, {pixels / 1e6:.2f} Mpx, {share:.0%} anatomy")
    for name in ("tools", "viewer"):
        sent = ToolRegistry(
            tools=tools_for(config, name, ImageKinds.of(patient))
        ).get_tool_schemas()
        print(f"{name}: {len(sent)} tools in {len(json_text(sent).encode())} bytes")
