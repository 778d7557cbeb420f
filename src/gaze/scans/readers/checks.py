"""Recognise a file, and check what it claims before any reader trusts it."""

import gzip
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeAlias

from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import InputError
from gaze.core.util.data_files import read_data

Opener: TypeAlias = Callable[[], IO[bytes]]

FORMATS = read_data(__file__, "formats.toml")
MM_PER_UNIT: dict[str, float] = FORMATS["millimetres_per_unit"]
MASK_NAME = re.compile(FORMATS["mask_name"], re.I)
RESAVE = "Open it in 3D Slicer, and save it as NIfTI."

_NO_MEMORY = re.compile(r"(unable to|failed to|cannot) allocate|(out of|insufficient) memory", re.I)
"""Some decoders report a failed allocation as an error of their own, in these words."""


def opener(path: Path) -> Opener:
    return lambda: path.open("rb")


def format_of(head: bytes) -> str | None:
    """Return the kind of file that starts with these bytes, if GAZE reads it."""
    signatures: dict[str, str] = FORMATS["signatures"]
    matches = (kind for kind, mark in signatures.items() if re.match(mark.encode(), head, re.S))
    return next(matches, None)


def head_of(open_file: Opener) -> tuple[bytes, bool]:
    """Return a file's first bytes, unpacked if it is gzipped, and whether it is."""
    with open_file() as file:
        if format_of(head := file.read(512)) != "gzip":
            return head, False
        file.seek(0)
        return gzip.GzipFile(fileobj=file).read(512), True


def recognise(open_file: Opener, config: ImageProcessingConfig) -> tuple[str | None, bytes, Opener]:
    """Return a file's kind, its first bytes, and an opener that suits its reader."""
    head, gzipped = head_of(open_file)
    kind = format_of(head)
    if kind == "gzip":
        raise InputError("it is gzipped twice. Unpack it once.")
    if not gzipped or kind in (None, "nifti", "mgh"):  # These two readers unpack as they read.
        return kind, head, open_file
    with open_file() as file, gzip.GzipFile(fileobj=file) as stream:
        while stream.read(2**20):
            check_bytes(stream.tell(), config)

    def unpack() -> IO[bytes]:
        with open_file() as file:
            return io.BytesIO(gzip.decompress(file.read()))

    return kind, head, unpack


def partner(path: Path, *suffixes: str) -> Path:
    """Return the other file of a pair, with the first suffix that exists or else the first."""
    stem = Path(path.stem if path.suffix.lower() == ".gz" else path.name).stem
    paths = [path.with_name(stem + case) for each in suffixes for case in (each, each.swapcase())]
    return next((each for each in paths if each.is_file()), paths[0])


def check_size(width: int, height: int, total_bytes: int, config: ImageProcessingConfig) -> None:
    """Refuse an image whose header claims more than the configured limits allow."""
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
    """Turn whatever a decoder raises into an `InputError` that names the file, if it has a name."""
    named = f"{name}: " if name else ""
    try:
        yield
    except InputError as error:
        raise InputError(f"{named}{error}") from error.__cause__
    except PermissionError as error:
        raise InputError(f"{named}permission denied.") from error
    except Exception as error:  # Decoders raise nearly every built-in type on damaged data.
        if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
            raise InputError(f"{named}memory ran out while it was being read.") from error
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"{named}it is truncated or corrupt ({cause}).") from error
