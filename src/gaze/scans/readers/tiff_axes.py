"""The axes and spacing that ImageJ, OME and tifffile write beside a TIFF's pages."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from defusedxml import ElementTree

from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import InputError
from gaze.scans.readers.checks import MM_PER_UNIT, check_bytes
from gaze.scans.series import Series

_MOST_PLANES = 2**20
_MOST_CHANNELS = 4
"""tifffile calls an unnamed axis channels, so more than these, with no other axis, are slices."""
_CALLED_CHANNELS = "The file calls its pages channels, and has no slices. They are shown as slices."
_ONE_FILE = "Open it in Fiji, and save the image that you need as one TIFF."


def named_series(tiff: Any, config: ImageProcessingConfig) -> Any:
    """The image that the file's description lays out, or `None` if its pages are all there is."""
    if not (tiff.is_imagej or tiff.is_ome or tiff.is_shaped):
        return None
    claimed = _claimed_planes(tiff)
    if claimed > _MOST_PLANES:
        raise InputError(f"it claims {claimed:,} planes, over the limit of {_MOST_PLANES:,}.")
    series, *others = tiff.series
    has_axes = series.ndim - series.keyframe.ndim > 1 or "C" in series.axes or series.is_truncated
    if series.kind not in ("imagej", "ome") and claimed <= 1 and (others or not has_axes):
        return None
    if others:
        raise InputError(f"it holds {len(tiff.series)} images. {_ONE_FILE}")
    check_bytes(series.nbytes, config)
    found = series.size // (series.keyframe.imagewidth * series.keyframe.imagelength)
    if found < claimed or any(page is None for page in series.pages):
        raise InputError(f"it is truncated, or some of its planes are in other files. {_ONE_FILE}")
    return series


def along_axes(source: Series, tiff: Any, series: Any, turned: bool) -> Series:
    """Channels and time points become frames. A clip with no slices stays one stack."""
    planes = source.voxels[0]
    axes = [
        (name, n) for name, n in zip(series.axes, series.shape, strict=True) if name not in "YXS"
    ]
    axes.append(("C", len(planes) // math.prod(n for _, n in axes)))  # grey samples of a pixel
    axes = [(name, n) for name, n in axes if n > 1]
    names = [name for name, _ in axes]
    if names == ["C"] and (len(planes) > _MOST_CHANNELS or planes.ndim == 4):
        names, source = ["?"], replace(source, warnings=(_CALLED_CHANNELS,))
    stacked = [at for at, name in enumerate(names) if name == "Z"] or [
        at for at, name in enumerate(names) if name != "C"
    ]
    planes = planes.reshape(*(n for _, n in axes), *planes.shape[1:])
    slices = axes[stacked[-1]][1] if stacked else 1
    planes = np.moveaxis(planes, stacked[-1], len(axes) - 1) if stacked else planes
    voxels = np.ascontiguousarray(planes).reshape(-1, slices, *source.voxels.shape[2:])
    if len(voxels) > 1 or series.is_truncated:
        shape = tuple(n for axis, n in enumerate(voxels.shape) if axis > 1 or n > 1)
        source = replace(source, voxels=voxels, shape=shape)
    x, y, z = _spacing(tiff)
    if x is None or y is None:
        return source
    x, y = (y, x) if turned else (x, y)
    depth = (z if "Z" in names else None,) if slices > 1 else ()
    return replace(
        source, spacing_mm=(*depth, y, x), pixel_mm=(x, y), slice_mm=depth[0] if depth else None
    )


def _ome_pixels(tiff: Any) -> list[dict[str, str]]:
    root = ElementTree.fromstring(tiff.ome_metadata)
    return [element.attrib for element in root.findall(".//{*}Pixels")]


def _claimed_planes(tiff: Any) -> int:
    if tiff.is_ome:
        sizes = ([int(each.get(f"Size{axis}", 1)) for axis in "ZCT"] for each in _ome_pixels(tiff))
        return sum(map(math.prod, sizes))
    return int((tiff.imagej_metadata or {}).get("images", 1))


def _spacing(tiff: Any) -> list[float | None]:
    """A pixel's width, height and depth in millimetres. Dots per inch describe only a print."""
    sizes: list[tuple[Any, str]] = [(None, "")] * 3
    if tiff.is_ome:
        pixels = next(iter(_ome_pixels(tiff)), {})
        names = [f"PhysicalSize{axis}" for axis in "XYZ"]
        sizes = [(pixels.get(name), pixels.get(f"{name}Unit", "um")) for name in names]
    elif tiff.is_imagej and "XResolution" in tiff.pages.first.tags:
        said = tiff.imagej_metadata
        steps = [1 / each if each else None for each in tiff.pages.first.resolution]
        units = [str(said.get(f"{axis}unit", said.get("unit"))) for axis in "xyz"]
        sizes = list(zip([*steps, said.get("spacing")], units, strict=True))
    known = [float(size or 0) * MM_PER_UNIT.get(unit.lower(), 0) for size, unit in sizes]
    return [round(mm, 9) if 1e-9 < mm < math.inf else None for mm in known]
