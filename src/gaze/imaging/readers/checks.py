"""What every reader does before it trusts a file."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeAlias

from gaze.config import ImageProcessingConfig
from gaze.exceptions import InputError

Opener: TypeAlias = Callable[[], IO[bytes]]

_SIGNATURES = {
    "dicom": rb".{128}DICM|(\x02\x00|\x08\x00)[\x00-\x20]\x00|\x00\x08\x00[\x00-\x20][A-Z]{2}",
    "raster": rb"\x89PNG|\xff\xd8\xff|BM.{4}\x00{4}|RIFF.{4}WEBP",
    "tiff": rb"II[*+]\x00|MM\x00[*+]",
    "nifti": rb"\x1f\x8b|.{344}n\+1\x00|.{4}n\+2\x00",
    "zip": rb"PK\x03\x04|PK\x05\x06",
}


def opener(path: Path) -> Opener:
    return lambda: path.open("rb")


def format_of(head: bytes) -> str | None:
    """The kind of file that starts with these bytes."""
    return next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, head, re.S)), None)


def check_size(width: int, height: int, total_bytes: int, config: ImageProcessingConfig) -> None:
    """Refuse an image from what its header claims."""
    if min(width, height) < 1:
        raise InputError(f"it has no pixels ({width}x{height}).")
    if max(width, height) > config.max_image_dimension:
        limit = f"{config.max_image_dimension} pixels a side (max_image_dimension)"
        raise InputError(f"it is {width}x{height}, over the limit of {limit}.")
    if width * height > config.max_image_pixels:
        limit = f"{config.max_image_pixels:,} pixels (max_image_pixels)"
        raise InputError(f"it is {width}x{height}, over the limit of {limit}.")
    check_bytes(total_bytes, config)


def check_bytes(total: int, config: ImageProcessingConfig) -> None:
    if total > config.max_input_bytes:
        limit = f"{config.max_input_bytes:,} (max_input_bytes)"
        raise InputError(f"it unpacks to {total:,} bytes or more, over the limit of {limit}.")


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn whatever a decoder raises into one message that names the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error.__cause__
    except PermissionError as error:
        raise InputError(f"{name}: permission denied.") from error
    except Exception as error:  # decoders raise nearly every built-in type on damaged data
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"{name}: it is truncated or corrupt ({cause}).") from error
