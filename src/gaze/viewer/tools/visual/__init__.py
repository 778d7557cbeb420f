"""These built-in tools act on the viewer. A model is told of them in this order."""

from collections.abc import Callable

from gaze.core.types import ToolResult
from gaze.viewer.tools.visual import (
    candidates,
    correcting,
    enhance,
    framing,
    looking,
    marking,
    measuring,
    segmenting,
)

_Functions = tuple[Callable[..., ToolResult], ...]

PAPER: _Functions = (
    framing.zoom,
    framing.crop,
    framing.rotate,
    framing.flip_horizontal,
    framing.flip_vertical,
    framing.reset,
    enhance.window_level,
    enhance.adjust_contrast,
    enhance.adjust_brightness,
    enhance.adjust_sharpness,
    enhance.threshold,
    enhance.equalize_histogram,
    enhance.adaptive_equalize,
    enhance.invert,
    enhance.denoise,
    enhance.detect_edges,
    enhance.morphological,
    enhance.symmetry_diff,
    measuring.get_intensity_stats,
    measuring.intensity_profile,
    measuring.measure,
    marking.annotate_region,
    marking.show_grid,
)
FOR_ANY_IMAGE: _Functions = (segmenting.segment_region,)
FOR_SEVERAL_IMAGES: _Functions = (framing.select_image, framing.compare_images)
FOR_STACKS: _Functions = (
    framing.go_to_slice,
    framing.show_montage,
    framing.project_slab,
    segmenting.segment_volume,
    correcting.correct_outline,
    correcting.draw_outline,
    candidates.find_candidates,
    looking.look,
)
LEAN: _Functions = (
    looking.look,
    segmenting.measure,
    measuring.get_intensity_stats,
    segmenting.segment_region,
    segmenting.segment_volume,
    correcting.correct_outline,
    correcting.draw_outline,
    candidates.find_candidates,
)
