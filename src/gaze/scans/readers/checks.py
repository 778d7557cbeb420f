"""What every reader does before it trusts a file."""

import gzip
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeAlias

from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import InputError

Opener: TypeAlias = Callable[[], IO[bytes]]

GZIP = b"\x1f\x8b"
RESAVE = "Open it in 3D Slicer, and save it as NIfTI."
MM_PER_UNIT = {
    "m": 1000.0,
    "cm": 10.0,
    "mm": 1.0,
    "millimeter": 1.0,
    "millimeters": 1.0,
    "nm": 1e-6,
    **dict.fromkeys(("um", "\N{MICRO SIGN}m", "\\u00b5m", "micron", "microns"), 0.001),
}
MASK_NAME = re.compile(
    r"mask|label|seg|truth|annot|contour|(?<![a-z])(gts?|roi|lbl|msk)(?![a-z])", re.I
)

_NO_MEMORY = re.compile(r"(unable to|failed to|cannot) allocate|(out of|insufficient) memory", re.I)
"""Some decoders put a failed allocation into an error of their own."""
_SIGNATURES = {
    "dicom": rb".{128}DICM|(\x02\x00|\x08\x00)[\x00-\x20]\x00|\x00\x08\x00[\x00-\x20][A-Z]{2}",
    "raster": rb"\x89PNG|\xff\xd8\xff|BM.{4}\x00{4}|RIFF.{4}WEBP",
    "tiff": rb"II[*+]\x00|MM\x00[*+]",
    "gzip": GZIP,
    "nifti": rb".{344}n[+i]1\x00|.{4}n[+i]2\x00|\x5c\x01\x00\x00|\x00\x00\x01\x5c",
    "zip": rb"PK\x03\x04|PK\x05\x06",
    "nrrd": rb"NRRD000",
    "mgh": rb"\x00\x00\x00\x01(\x00\x00..){4}\x00\x00\x00[\x00\x01\x03\x04\x0a]",
    "npy": rb"\x93NUMPY",
    "parrec": rb"# === DATA DESCRIPTION FILE",
    "metaimage": rb"(\w+ *=[^\n]*\n)*(ObjectType|NDims) *=",
}


def opener(path: Path) -> Opener:
    return lambda: path.open("rb")


def format_of(head: bytes) -> str | None:
    """The kind of file that starts with these bytes."""
    return next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, head, re.S)), None)


def head_of(open_file: Opener) -> tuple[bytes, bool]:
    """A file's first bytes, from inside its gzip if it has one, and whether it has."""
    with open_file() as file:
        if not (head := file.read(512)).startswith(GZIP) or format_of(head) != "gzip":
            return head, False
        file.seek(0)
        return gzip.GzipFile(fileobj=file).read(512), True


def recognise(open_file: Opener, config: ImageProcessingConfig) -> tuple[str | None, bytes, Opener]:
    """A file's kind, its first bytes, and a way to open it that its reader can use."""
    head, gzipped = head_of(open_file)
    kind = format_of(head)
    if kind == "gzip":
        raise InputError("it is gzipped twice. Unpack it once.")
    if not gzipped or kind in (None, "nifti", "mgh"):  # those two are read as they are unpacked
        return kind, head, open_file
    with open_file() as file, gzip.GzipFile(fileobj=file) as stream:
        while stream.read(2**20):
            check_bytes(stream.tell(), config)

    def unpack() -> IO[bytes]:
        with open_file() as file:
            return io.BytesIO(gzip.decompress(file.read()))

    return kind, head, unpack


def partner(path: Path, *suffixes: str) -> Path:
    """The other file of a pair: the first of these names that exists, or else the first."""
    stem = Path(path.stem if path.suffix.lower() == ".gz" else path.name).stem
    paths = [path.with_name(stem + case) for each in suffixes for case in (each, each.swapcase())]
    return next((each for each in paths if each.is_file()), paths[0])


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
        if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
            raise InputError(f"{name}: memory ran out while it was being read.") from error
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"{name}: it is truncated or corrupt ({cause}).") from error
