"""This module gets data sets from the hub, a link or a folder, and caches their pictures."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from gaze.core.errors import InputError, import_extra
from gaze.core.geometry import Size
from gaze.core.util.atomic_write import replacing
from gaze.core.util.blocking import run_blocking
from gaze.core.util.files import cache_folder
from gaze.core.util.http import MAX_REPLY_BYTES, Sessions, body_of, fetch
from gaze.core.util.values import shorten

FETCH_SECONDS = 60.0
_SUFFIXES = {b"\x89PNG": ".png", b"\xff\xd8\xff": ".jpg"}


def from_hub(repository: str, patterns: Sequence[str], extra: str) -> Path:
    """Download these files of a data set from the Hugging Face Hub, and return their folder."""
    hub = import_extra("huggingface_hub", extra)
    try:
        return Path(
            hub.snapshot_download(repository, repo_type="dataset", allow_patterns=list(patterns))
        )
    except Exception as error:  # The hub raises its own errors, its HTTP client's and OSError.
        cause = shorten(str(error).strip().partition("\n")[0], 160).rstrip(".")
        raise InputError(
            f"Cannot download {repository} from the Hugging Face Hub ({cause}). "
            "Pass a copy of the data set with --data FOLDER."
        ) from error


def find_files(data: Path, patterns: Sequence[str], what: str) -> list[Path]:
    """Return `data` if it is a file, or else its files that match the first pattern to match."""
    if data.is_file():
        return [data]
    for pattern in patterns:
        if found := sorted(path for path in data.glob(pattern) if not path.name.startswith(".")):
            return found
    raise InputError(f"{data} does not hold {what}. --data needs one of: {', '.join(patterns)}.")


def image_folder(given: Path | str | None, *usual: Path) -> Path:
    """Return the folder that was given, or else the first usual place that exists."""
    if given is None:
        return next((folder for folder in usual if folder.is_dir()), usual[0]).absolute()
    if not (folder := Path(given).expanduser()).is_dir():
        raise InputError(f"--image-dir: {folder} is not a folder.")
    return folder.absolute()


def size_of(path: Path) -> Size | None:
    """Return the width and height in a picture's header, or `None` if it cannot be read."""
    from PIL import Image

    try:
        with Image.open(path) as picture:
            return picture.size
    except (OSError, ValueError, Image.DecompressionBombError):
        return None


def picture_path(content: bytes) -> Path:
    """Return the path at which the cache keeps a picture with these bytes."""
    suffix = next((end for start, end in _SUFFIXES.items() if content.startswith(start)), "")
    return _cached("pictures", content).with_suffix(suffix)


def link_path(url: str) -> Path:
    """Return the path at which the cache keeps the download of a link."""
    return _cached("links", url.encode(errors="replace"))


def _cached(kind: str, key: bytes) -> Path:
    return cache_folder() / "benchmarks" / kind / hashlib.sha256(key).hexdigest()


def keep(path: Path, content: bytes) -> None:
    """Write a file to the cache, whole or not at all, unless it is already there."""
    try:
        if path.is_file() and path.stat().st_size == len(content):
            return
        with replacing(path) as draft:
            draft.write_bytes(content)
    except OSError as error:
        raise InputError(
            f"Cannot write to {path.parent}: {error.strerror}. Set GAZE_CACHE_DIR elsewhere."
        ) from error


def download(url: str) -> bytes:
    """Return the body at a link, within limits on size and time, or raise a `ValueError`."""
    from aiohttp import ClientError

    async def get() -> bytes:
        async with await fetch(Sessions(), url, FETCH_SECONDS, redirects=True) as reply:
            if reply.status != 200:
                raise ValueError(f"it answered HTTP {reply.status}")
            return await body_of(reply, MAX_REPLY_BYTES)

    if urlsplit(url).scheme not in ("http", "https"):
        raise ValueError("it is not an http or https link")
    try:
        return run_blocking(get())
    except TimeoutError:
        raise ValueError("it timed out") from None
    except (ClientError, OSError) as error:
        raise ValueError(str(error) or type(error).__name__) from error
