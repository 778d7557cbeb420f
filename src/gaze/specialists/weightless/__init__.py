"""Outline lesions by rules, with no model weights. The same hints always give the same mask."""

from gaze.core.mask import Voxels
from gaze.specialists.protocol import Hints, Slices


class WeightlessSegmenter:
    name = "weightless"

    def segment(self, stack: Slices, hints: Hints) -> Voxels:
        from gaze.specialists.weightless import edits, first_outline  # SciPy would slow the start.

        return edits.corrected(stack, first_outline.uncorrected(stack, hints), hints)
