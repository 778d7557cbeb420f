"""Read TIFF at any depth. Its pages form a stack, along the axes that ImageJ or OME names."""

import math
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
import tifffile
from defusedxml import ElementTree
from tifffile import PHOTOMETRIC

from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import InputError
from gaze.scans.readers.arrays import EXIF_ORIENTATION, from_pages
from gaze.scans.readers.checks import MM_PER_UNIT, check_bytes, check_size
from gaze.scans.series import Series
from gaze.scans.window import Pixels

_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_MOST_PLANES = 2**20
_MOST_CHANNELS = 4
"""tifffile calls any unnamed axis "channels". If it is alone and longer than this, it is slices."""
_CALLED_CHANNELS = "The file calls its pages channels, and has no slices. They are shown as slices."
_ONE_FILE = "Open it in Fiji, and save the image that you need as one TIFF."


def read(file: IO[bytes], path: Path | None, config: ImageProcessingConfig) -> Series:
    with tifffile.TiffFile(file, _multifile=False) as tiff:  # OME could name any other file.
        pages = [page.aspage() for page in tiff.pages]
        pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
        if not pages:
            raise InputError("it is truncated: no page can be found in it.")
        first = pages[0]
        check_size(first.imagewidth, first.imagelength, first.nbytes * len(pages), config)
        if image := _described_image(tiff, config):
            pages = [page.aspage() for page in image.pages]
        if any((page.shape, page.dtype) != (first.shape, first.dtype) for page in pages):
            raise InputError("its pages differ in size or type. Save each as a file of its own.")
        _check_whole(tiff, pages)
        if image and image.is_truncated:  # ImageJ describes only a large stack's first page.
            stack = image.asarray().reshape(-1, *first.shape)
        else:
            stack = _stacked(pages)
        orientation = int(first.tags.valueof(EXIF_ORIENTATION, 1))
        series = from_pages(stack, orientation, first.photometric == PHOTOMETRIC.MINISWHITE)
        return _along_axes(series, tiff, image, turned=orientation > 4) if image else series


def _stacked(pages: list[Any]) -> Pixels:
    top = _pixels(pages[0])
    stack = np.empty((len(pages), *top.shape), top.dtype)
    for index, page in enumerate(pages):
        stack[index] = _pixels(page) if index else top
    return stack.reshape(-1, *top.shape[1:])


def _check_whole(tiff: tifffile.TiffFile, pages: list[Any]) -> None:
    """Refuse a truncated file. tifffile would only log it, and return the pages that it found."""
    handle, layout = tiff.filehandle, tiff.tiff
    handle.seek(tiff.pages.next_page_offset or 0)
    broken_chain = handle.read(layout.offsetsize) != bytes(layout.offsetsize)
    ends = (np.add(page.dataoffsets, page.databytecounts).max() for page in pages)
    if broken_chain or max(ends) > handle.size:
        raise InputError("it is truncated: its pages run past the end of the file.")


def _pixels(page: Any) -> Pixels:
    """Return a page as one or more planes of grey or RGB, with alpha if any."""
    samples: Pixels = np.moveaxis(page.asarray(squeeze=False), 0, -2)
    planes = samples.reshape(*samples.shape[:3], -1)  # The axes are depth, y, x and sample.
    if planes.dtype.kind not in "buif":
        raise InputError(f"its pixels are {planes.dtype}, not real numbers.")
    alpha = int(any(page.extrasamples[:1]))
    if page.photometric in _GREY and planes.shape[3] > 1 + alpha:
        return np.moveaxis(planes, 3, 0).reshape(-1, *planes.shape[1:3])
    if page.photometric in _GREY:
        return planes
    if page.photometric == PHOTOMETRIC.PALETTE:
        colours: Pixels = page.colormap.T[planes[..., 0].astype(int)]
        return (colours >> 8 if page.colormap.max() > 255 else colours).astype(np.uint8)
    if page.photometric == PHOTOMETRIC.SEPARATED and planes.dtype.kind == "u":
        full = np.iinfo(planes.dtype).max
        inked: Pixels = (full - planes[..., :3]) * (1 - planes[..., 3:4] / full)
        return np.rint(inked).astype(planes.dtype)
    if page.photometric == PHOTOMETRIC.RGB or page.is_jfif or page.jpegtables:
        return planes[..., : 3 + alpha]
    if page.photometric == PHOTOMETRIC.YCBCR and planes.dtype == np.uint8:
        return np.stack(
            [cv2.cvtColor(each[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB) for each in planes]
        )
    raise InputError(f"its colour space, {PHOTOMETRIC(page.photometric).name}, is unsupported.")


def _described_image(tiff: Any, config: ImageProcessingConfig) -> Any:
    """Return the image that the metadata describes, or `None` if the file is just plain pages."""
    if not (tiff.is_imagej or tiff.is_ome or tiff.is_shaped):
        return None
    claimed = _claimed_planes(tiff)
    if claimed > _MOST_PLANES:
        raise InputError(f"it claims {claimed:,} planes, over the limit of {_MOST_PLANES:,}.")
    image, *others = tiff.series
    has_axes = image.ndim - image.keyframe.ndim > 1 or "C" in image.axes or image.is_truncated
    if image.kind not in ("imagej", "ome") and claimed <= 1 and (others or not has_axes):
        return None
    if others:
        raise InputError(f"it holds {len(tiff.series)} images. {_ONE_FILE}")
    check_bytes(image.nbytes, config)
    found = image.size // (image.keyframe.imagewidth * image.keyframe.imagelength)
    if found < claimed or any(page is None for page in image.pages):
        raise InputError(f"it is truncated, or some of its planes are in other files. {_ONE_FILE}")
    return image


def _along_axes(series: Series, tiff: Any, image: Any, turned: bool) -> Series:
    """Arrange the pages so that channels and times are frames. A plain clip stays one stack."""
    planes = series.voxels[0]
    axes = [(name, n) for name, n in zip(image.axes, image.shape, strict=True) if name not in "YXS"]
    # Several grey samples in one pixel count as channels.
    axes.append(("C", len(planes) // math.prod(n for _, n in axes)))
    axes = [(name, n) for name, n in axes if n > 1]
    names = [name for name, _ in axes]
    if names == ["C"] and (len(planes) > _MOST_CHANNELS or planes.ndim == 4):
        names, series = ["?"], replace(series, warnings=(_CALLED_CHANNELS,))
    stacked = [at for at, name in enumerate(names) if name == "Z"]
    stacked = stacked or [at for at, name in enumerate(names) if name != "C"]
    planes = planes.reshape(*(n for _, n in axes), *planes.shape[1:])
    slices = axes[stacked[-1]][1] if stacked else 1
    planes = np.moveaxis(planes, stacked[-1], len(axes) - 1) if stacked else planes
    voxels = np.ascontiguousarray(planes).reshape(-1, slices, *series.voxels.shape[2:])
    if len(voxels) > 1 or image.is_truncated:
        shape = tuple(n for axis, n in enumerate(voxels.shape) if axis > 1 or n > 1)
        series = replace(series, voxels=voxels, shape=shape)
    x, y, z = _spacing(tiff)
    if x is None or y is None:
        return series
    x, y = (y, x) if turned else (x, y)
    depth = (z if "Z" in names else None,) if slices > 1 else ()
    return replace(
        series, spacing_mm=(*depth, y, x), pixel_mm=(x, y), slice_mm=depth[0] if depth else None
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
    """Return a pixel's width, height and depth in mm. Dots per inch are ignored as print sizes."""
    sizes: list[tuple[Any, str]] = [(None, "")] * 3
    if tiff.is_ome:
        pixels = next(iter(_ome_pixels(tiff)), {})
        names = [f"PhysicalSize{axis}" for axis in "XYZ"]
        sizes = [(pixels.get(name), pixels.get(f"{name}Unit", "um")) for name in names]
    elif tiff.is_imagej and "XResolution" in tiff.pages.first.tags:
        metadata = tiff.imagej_metadata
        steps = [1 / each if each else None for each in tiff.pages.first.resolution]
        units = [str(metadata.get(f"{axis}unit", metadata.get("unit"))) for axis in "xyz"]
        sizes = list(zip([*steps, metadata.get("spacing")], units, strict=True))
    known = [float(size or 0) * MM_PER_UNIT.get(unit.lower(), 0) for size, unit in sizes]
    return [round(mm, 9) if 1e-9 < mm < math.inf else None for mm in known]
