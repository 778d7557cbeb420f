"""The built-in tools that act on the viewer."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from gaze.config import ImageProcessingConfig, get_config
from gaze.tools.tool import Tool
from gaze.tools.typed import tool_from_function
from gaze.tools.visual import enhance, framing, marking, measuring, windowing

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


def create_visual_tools(
    disabled_tools: Iterable[str] | None = None, config: ImageProcessingConfig | None = None
) -> list[Tool]:
    """The 23 visual tools, with the ranges that `config` gives, less those named."""
    disabled = set(disabled_tools or ())
    return [tool for tool in _tools(config or get_config().image) if tool.name not in disabled]


@lru_cache(maxsize=8)
def _tools(config: ImageProcessingConfig) -> list[Tool]:
    return [tool_from_function(function, config, "visual") for function in _FUNCTIONS]
