"""Choose the window in which a series opens: its file's own, or else one for its values."""

from dataclasses import replace

import numpy as np

from gaze.scans.stored import StoredSeries
from gaze.scans.window import Pixels, Window

_PERCENTILES = (0.5, 99.5)
_BRIGHTEST_TISSUE = 99.98
_HEADROOM = 1.1
"""A small lesion may be brighter even than that percentile, so the window reaches beyond it."""
_MOST_STRETCH = 3
_OUTLIER_ROOM = 1.5
_AIR_HU = -500
_DARK = 0.45
"""Tissue is dark if its median lies below this share of its window."""
_TISSUE_REACH = 0.6
"""The steep part of a curve reaches this share of the tissue's median to either side of it."""
_USUAL_SUV = 5.0
"""Whole-body PET is usually read from 0 to this, which leaves the liver mid-grey."""
_MOST_LABELS = 15
"""An 8-bit picture with no higher value would look black, so it is stretched."""


def opening_window(series: StoredSeries, frame: int) -> Window:
    if series.voxels.ndim == 5:
        return _colour_window(series.voxels)
    window = series.frame_windows[frame] if series.frame_windows else series.own_window
    if window is None or _is_useless(window, series, frame):
        window = _suited_to(series, frame)
    stored = series.voxels[frame]
    plain = window.is_identity and stored.dtype == np.uint8 and series.rescale is None
    if plain and (peak := int(stored.max())) <= _MOST_LABELS and stored.min() < peak:
        window = Window(0, peak)
    return replace(window, inverted=series.inverted)


def _is_useless(window: Window, series: StoredSeries, frame: int) -> bool:
    """Return whether a file's window hides the scan. It may have been meant for another frame."""
    if series.modality is None and series.frames == 1:
        return False
    values = (sample := series.sample(frame))[np.isfinite(sample)]
    if values.size == 0:
        return False
    if series.frames > 1 and series.units != "HU":
        return _hides_anatomy(window, values)
    least, most = values.min(), values.max()
    return bool(least < most and (most <= window.low or least >= window.high))


def _suited_to(series: StoredSeries, frame: int) -> Window:
    sample = series.sample(frame)
    if sample.size and sample.min() == sample.max() and series.padding is None:
        sample = series.stored_values(frame, slice(None))  # A speck may have been missed.
    values = sample[np.isfinite(sample)]
    if series.units == "SUV":
        return _suv_window(values)
    if series.ct_windows:
        return Window.of_preset(next(iter(series.ct_windows)))
    if values.size == 0:
        return Window()
    window = _robust_window(values) if series.units == "HU" else _anatomy_window(values)
    may_be_mri = series.modality in ("MR", None) and len(series.planes) > 1
    return _with_tissue_contrast(window, values) if may_be_mri else window


def _robust_window(values: Pixels) -> Window:
    """Return a window that a few extreme values cannot stretch."""
    for low, high in (np.percentile(values, _PERCENTILES), (values.min(), values.max())):
        if high > low:
            return Window(float(low), float(high))
    level = float(values[0])
    return Window(min(level, 0), max(level, 255))


def _anatomy_window(values: Pixels) -> Window:
    """Return a window that reaches the brightest tissue, since that is often the lesion.

    The top is a percentile of the foreground alone, so the amount of air does not move it. CT,
    known by its air, keeps the plain percentiles: there the brightest things are bone and metal.
    """
    plain = _robust_window(values)
    if plain.low <= _AIR_HU:
        return plain
    floor = (plain.low + values.mean(dtype=np.float64)) / 2
    foreground = values[values > floor]
    if foreground.size == 0 or values.min() == values.max():
        return plain
    heights = foreground.astype(np.float64) - plain.low
    most = _MOST_STRETCH * np.percentile(heights, _PERCENTILES[1])
    top = min(np.percentile(heights, _BRIGHTEST_TISSUE) * _HEADROOM, heights.max())
    if top > most > 0:  # Hot pixels or a marker need only be whiter than the tissue.
        top = min(most, _OUTLIER_ROOM * heights[heights <= most].max())
    return Window(plain.low, max(plain.low + float(top), plain.high))


def _with_tissue_contrast(window: Window, values: Pixels) -> Window:
    """Bend a window in which fluid, fat or vessels leave the other tissue dark and flat.

    Narrowing it would turn bright lesions plain white. So three fifths of the grey levels go to
    the whole window, and the rest to the values around the tissue's median.
    """
    shares = (values - window.low) / (window.high - window.low)
    tissue = shares[shares > shares.mean() / 2]
    if tissue.size == 0 or not 0 < (median := float(np.median(tissue))) < _DARK:
        return window
    steps = np.linspace(0, 1, 256)
    steep = np.clip(0.5 + (steps / median - 1) / (2 * _TISSUE_REACH), 0, 1)
    return replace(window, curve=255 * (0.6 * steps + 0.4 * steep))


def _suv_window(values: Pixels) -> Window:
    """Return the usual window, or a wider one where much of the tissue is hot, as in a brain."""
    tissue = values[values > _USUAL_SUV / 10]
    return Window(0, max(_USUAL_SUV, 1.5 * np.percentile(tissue, 75) if tissue.size else 0))


def _hides_anatomy(window: Window, values: Pixels) -> bool:
    """Return whether most of the foreground is white, or all of it is nearly black."""
    foreground = values[values > values.mean(dtype=np.float64)]
    if foreground.size == 0:
        return False
    middle, top = np.percentile(foreground, (50, _PERCENTILES[1]))
    return bool(middle > window.high or top < window.low + (window.high - window.low) / 8)


def _colour_window(values: Pixels) -> Window:
    """Return a window that starts at zero, so that the colours keep their balance."""
    if values.dtype == np.uint8:
        return Window()
    peak = float(np.max(values, where=np.isfinite(values), initial=0))
    if values.dtype.kind == "f" and peak <= 1:
        return Window(0, 1)
    return Window(0, 65535 if 32767 < peak <= 65535 else max(peak, 255))
