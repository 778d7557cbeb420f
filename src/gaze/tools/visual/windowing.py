"""The tool that chooses which source values become visible."""

from dataclasses import replace
from typing import Annotated, Literal

from gaze.exceptions import ToolExecutionError
from gaze.imaging.window import Window
from gaze.tools.typed import Range
from gaze.tools.viewer import Viewer
from gaze.types import ToolResult

PRESETS = {
    "ct_brain": (40, 80),
    "ct_subdural": (75, 215),
    "ct_bone": (400, 1800),
    "ct_soft_tissue": (40, 400),
    "ct_stroke": (32, 80),
    "ct_posterior_fossa": (36, 120),
    "brain": (128, 230),
    "mri_brain": (128, 230),
    "flair": (110, 200),
    "mri_flair": (110, 200),
    "t2": (140, 220),
    "mri_t2": (140, 220),
    "stroke": (100, 180),
    "posterior_fossa": (120, 210),
}
"""Center and width. The CT ones are in Hounsfield units. MRI has no absolute scale, so the rest
are grey levels (0 to 255) of the window that the image opened with."""

Preset = Literal[*PRESETS]  # type: ignore[valid-type]


def window_level(
    viewer: Viewer,
    center: Annotated[int | None, "In the source's units: Hounsfield units for CT."] = None,
    width: Annotated[int | None, Range("min_window_width")] = None,
    preset: Annotated[Preset | None, "Used in place of center and width."] = None,
) -> ToolResult:
    """Choose the range of source values that is spread from black to white."""
    shown = viewer.view.slice
    opening = shown.window
    if preset is not None:
        center, width = PRESETS[preset]
    if center is None or width is None:
        raise ToolExecutionError("Give a preset, or both center and width.")
    low, high = center - width / 2, center + width / 2
    for_ct = str(preset).startswith("ct_")
    # Whole numbers cannot window a map of fractions, so there they count as grey levels too.
    fractional = shown.values.dtype.kind == "f" and opening.high - opening.low < 10
    if not for_ct and (preset is not None or fractional):
        if opening.inverted:
            low, high = 255 - high, 255 - low
        per_level = (opening.high - opening.low) / 255
        low, high = opening.low + low * per_level, opening.low + high * per_level
    text = f"Showing values from {low:g} to {high:g} {shown.units or ''}".rstrip() + "."
    if for_ct and shown.units != "HU":
        text += " This image does not declare Hounsfield units, so the preset may not suit it."
    if viewer.view.filters:
        text += " The earlier filters still apply on top, until a reset."
    view = replace(viewer.view, window=Window(low, high, inverted=opening.inverted))
    return viewer.show(view, text, center=center, width=width)
