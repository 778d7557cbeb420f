"""TIFF, at any depth. Pages of one size form a stack, along the axes that ImageJ or OME names."""

from typing import IO, Any

import cv2
import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import InputError
from gaze.scans.readers.arrays import EXIF_ORIENTATION, from_pages
from gaze.scans.readers.checks import check_size
from gaze.scans.readers.tiff_axes import along_axes, named_series
from gaze.scans.series import Series
from gaze.scans.window import Pixels

_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)


def read_tiff(file: IO[bytes], config: ImageProcessingConfig) -> Series:
    with tifffile.TiffFile(file, _multifile=False) as tiff:  # OME may name any other file
        pages = [page.aspage() for page in tiff.pages]
        pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
        if not pages:
            raise InputError("it is truncated: no page can be found in it.")
        first = pages[0]
        check_size(first.imagewidth, first.imagelength, first.nbytes * len(pages), config)
        if series := named_series(tiff, config):
            pages = [page.aspage() for page in series.pages]
        if any((page.shape, page.dtype) != (first.shape, first.dtype) for page in pages):
            raise InputError("its pages differ in size or type. Save each as a file of its own.")
        _check_whole(tiff, pages)
        if series and series.is_truncated:  # ImageJ describes just the first page of a large stack
            stack = series.asarray().reshape(-1, *first.shape)
        else:
            stack = _stacked(pages)
        orientation = int(first.tags.valueof(EXIF_ORIENTATION, 1))
        source = from_pages(stack, orientation, first.photometric == PHOTOMETRIC.MINISWHITE)
        return along_axes(source, tiff, series, turned=orientation > 4) if series else source


def _stacked(pages: list[Any]) -> Pixels:
    top = _pixels(pages[0])
    stack = np.empty((len(pages), *top.shape), top.dtype)
    for index, page in enumerate(pages):
        stack[index] = _pixels(page) if index else top
    return stack.reshape(-1, *top.shape[1:])


def _check_whole(tiff: tifffile.TiffFile, pages: list[Any]) -> None:
    """tifffile only logs a chain of pages that runs off the end, and returns those it found."""
    handle, layout = tiff.filehandle, tiff.tiff
    handle.seek(tiff.pages.next_page_offset or 0)
    broken_chain = handle.read(layout.offsetsize) != bytes(layout.offsetsize)
    ends = (np.add(page.dataoffsets, page.databytecounts).max() for page in pages)
    if broken_chain or max(ends) > handle.size:
        raise InputError("it is truncated: its pages run past the end of the file.")


def _pixels(page: Any) -> Pixels:
    """A page as one or more planes of grey or RGB, with alpha if any."""
    samples: Pixels = np.moveaxis(page.asarray(squeeze=False), 0, -2)
    planes = samples.reshape(*samples.shape[:3], -1)  # depth, rows, columns, samples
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
