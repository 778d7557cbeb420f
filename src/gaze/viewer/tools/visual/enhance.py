"""These tools choose the window of the view, and filter its pixels."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np

from gaze.core.errors import ToolExecutionError
from gaze.core.types import ToolResult
from gaze.scans.series import Slice
from gaze.scans.window import PRESETS, Pixels, Window
from gaze.viewer import filters
from gaze.viewer.anatomy import tissue_values
from gaze.viewer.tools.typed import Range
from gaze.viewer.tools.viewer import Viewer
from gaze.viewer.view import Recipe

Preset = Literal[*PRESETS]  # type: ignore[valid-type]


def window_level(
    viewer: Viewer,
    center: Annotated[float | None, "In the source's units: Hounsfield units for CT."] = None,
    width: Annotated[float | None, Range(0), "In the same units; may be a fraction."] = None,
    preset: Annotated[Preset | None, "Used in place of center and width."] = None,
) -> ToolResult:
    """Choose the range of source values that is spread from black to white."""
    if preset is not None:
        center, width = PRESETS[preset]
    if center is None or width is None:
        raise ToolExecutionError("Give a preset, or both center and width.")
    view, least = viewer.focus.view, viewer.config.min_window_width
    view = view.changed(window=chosen_window(view.slice, center, width, preset, least))
    units = view.slice.units
    text = f"Showing values from {view.window.low:g} to {view.window.high:g} {units or ''}"
    text = text.rstrip() + "."
    if str(preset).startswith("ct_") and units != "HU":
        text += " This image does not declare Hounsfield units, so the preset may not suit it."
    if view.spec.filters:
        text += " The earlier filters still apply on top, until a reset."
    if viewer.focus.series.is_stack:
        text += clipping_note(view.window, tissue_values([view]))
    return viewer.show(view, text, center=center, width=width)


def chosen_window(
    shown: Slice, center: float, width: float, preset: str | None, least: float = 0
) -> Window:
    """Return the window in the source's units. `least` is the narrowest width that is allowed."""
    opening = shown.window
    span = opening.high - opening.low
    small_values = span < 255 and shown.units != "HU"
    if preset is None and width < least and not small_values:
        raise ToolExecutionError(f"On this image the width must be at least {least}.")
    low, high = center - width / 2, center + width / 2
    if not low < high or width < span / 1e6:
        raise ToolExecutionError(f"A width of {width:g} is too narrow to show anything.")
    for_ct = str(preset).startswith("ct_")
    # On a map of fractions, so wide a window can only be meant in grey levels.
    fractional = shown.values.dtype.kind == "f" and span < 10 and width >= least
    if not for_ct and (preset is not None or fractional):
        if opening.inverted:
            low, high = 255 - high, 255 - low
        per_level = span / 255
        low, high = opening.low + low * per_level, opening.low + high * per_level
    return Window(low, high, inverted=opening.inverted)


def clipping_note(window: Window, tissue: Pixels) -> str:
    """Return a warning if a window leaves most of the tissue plain black or white."""
    below, above = int(np.sum(tissue < window.low)), int(np.sum(tissue > window.high))
    if 2 * (below + above) <= tissue.size:
        return ""
    return (
        f" Warning: {below / tissue.size:.0%} of the tissue is below this window and "
        f"{above / tissue.size:.0%} above it."
    )


def _apply(viewer: Viewer, recipe: Recipe, change: str, description: str) -> ToolResult:
    return viewer.show(viewer.focus.view.filtered(recipe, change), description)


def adjust_contrast(
    viewer: Viewer, factor: Annotated[float, Range("min_contrast_factor", "max_contrast_factor")]
) -> ToolResult:
    """Spread grey levels away from their mean (above 1) or draw them towards it."""
    text = f"Contrast times {factor:g}."
    return _apply(viewer, filters.contrast(factor), "contrast changed", text)


def adjust_brightness(
    viewer: Viewer,
    factor: Annotated[float, Range("min_brightness_factor", "max_brightness_factor")],
) -> ToolResult:
    """Multiply every grey level."""
    text = f"Brightness times {factor:g}."
    return _apply(viewer, filters.linear(factor), "brightness changed", text)


def adjust_sharpness(
    viewer: Viewer, factor: Annotated[float, Range("min_sharpness_factor", "max_sharpness_factor")]
) -> ToolResult:
    """Sharpen fine detail (above 1) or soften it."""
    text = f"Sharpness times {factor:g}."
    return _apply(viewer, filters.sharpness(factor), "sharpness changed", text)


def threshold(
    viewer: Viewer, lower: Annotated[int, Range(0, 254)], upper: Annotated[int, Range(1, 255)]
) -> ToolResult:
    """Stretch one band of the view's grey levels over the full scale, clipping the rest."""
    if upper - lower < (gap := viewer.config.min_threshold_window):
        raise ToolExecutionError(f"upper must exceed lower by at least {gap}.")
    text = f"Stretched levels {lower} to {upper}."
    return _apply(viewer, filters.stretch(lower, upper), "thresholded", text)


def equalize_histogram(viewer: Viewer) -> ToolResult:
    """Even out the grey levels over the whole view."""
    return _apply(viewer, filters.equalize, "equalised", "Equalised.")


def adaptive_equalize(
    viewer: Viewer,
    clip_limit: Annotated[float, Range("min_clahe_clip_limit", "max_clahe_clip_limit")] = 2.0,
    tile_size: Annotated[int, Range(2, "max_clahe_tile_size"), "Tiles along each axis."] = 8,
) -> ToolResult:
    """Even out the grey levels locally (CLAHE), to bring out faint detail."""
    recipe = filters.adaptive_equalize(clip_limit, tile_size)
    return _apply(viewer, recipe, "equalised locally", "Equalised locally.")


def invert(viewer: Viewer) -> ToolResult:
    """Show the negative."""
    return _apply(viewer, filters.linear(-1, 255), "inverted", "Inverted.")


def denoise(
    viewer: Viewer,
    sigma: Annotated[float, Range("min_gaussian_sigma", "max_gaussian_sigma"), "In view pixels."],
) -> ToolResult:
    """Smooth noise with a Gaussian blur."""
    return _apply(viewer, filters.blur(sigma), "smoothed", f"Smoothed with sigma {sigma:g}.")


def detect_edges(viewer: Viewer, method: Literal["sobel", "laplacian"] = "sobel") -> ToolResult:
    """Show boundaries: the stronger the edge, the brighter."""
    return _apply(viewer, filters.edges(method), "edge map", f"Edges ({method}).")


def morphological(
    viewer: Viewer,
    operation: Literal["erode", "dilate", "open", "close"],
    iterations: Annotated[int, Range(1, "max_morphological_iterations")] = 1,
    threshold_value: Annotated[
        int | None, Range(0, 255), "First make levels from this one up white, and the rest black."
    ] = None,
) -> ToolResult:
    """Shrink, grow, separate or join bright areas, by a 3x3 square."""
    recipe = filters.morphology(operation, iterations, threshold_value)
    return _apply(viewer, recipe, "morphologically filtered", f"Applied {operation} x{iterations}.")


def symmetry_diff(viewer: Viewer) -> ToolResult:
    """Show where the view differs from its left-right mirror image."""
    text = "Bright areas differ from the opposite side. Each shows on both sides of the midline."
    view = viewer.focus.view
    view = view.framed_as(replace(view.spec, crop=view.rect))  # Nothing beyond has a mirror image.
    return viewer.show(view.filtered(filters.asymmetry, "asymmetry map"), text)
