"""The built-in tools that act on the viewer."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from gaze.config import ImageProcessingConfig, get_config
from gaze.tools.tool import Tool
from gaze.tools.typed import tool_from_function
from gaze.tools.visual import (
    candidates,
    enhance,
    framing,
    marking,
    measuring,
    segmenting,
    studies,
    windowing,
)

REVISIONS: dict[str, int] = {
    "segment_region": 2,
    "window_level": 2,
    "select_image": 2,
    "compare_images": 2,
    "go_to_slice": 2,
    "show_montage": 2,
}
"""By name, each tool whose pictures or numbers have changed since the first release, which is 1.
Replay runs a tool again only if a trace records this revision."""
REVISIONS_WITHOUT_STACKS = {"select_image": 1, "compare_images": 1}
"""These hold instead where no image is a stack, as the later changes only concern stacks."""

_FUNCTIONS = (
    framing.zoom,
    framing.crop,
    framing.rotate,
    framing.flip_horizontal,
    framing.flip_vertical,
    framing.reset,
    windowing.window_level,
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
_FOR_SEVERAL_IMAGES = (studies.select_image, studies.compare_images)
_FOR_STACKS = (
    studies.go_to_slice,
    studies.show_montage,
    studies.project_slab,
    segmenting.segment_volume,
    segmenting.correct_outline,
    candidates.find_candidates,
)


def create_visual_tools(
    disabled_tools: Iterable[str] | None = None, config: ImageProcessingConfig | None = None
) -> list[Tool]:
    """The 23 visual tools, with the ranges that `config` gives, less those named."""
    disabled = set(disabled_tools or ())
    config = config or get_config().image
    return [_tool(each, config, "visual") for each in _FUNCTIONS if each.__name__ not in disabled]


def study_tools(config: ImageProcessingConfig, several: bool, stacks: bool) -> list[Tool]:
    """`segment_region`, and the tools that only some inputs need."""
    needed = (*(_FOR_SEVERAL_IMAGES if several else ()), *(_FOR_STACKS if stacks else ()))
    return [_tool(each, config, "study") for each in (segmenting.segment_region, *needed)]


_tool = cache(tool_from_function)
