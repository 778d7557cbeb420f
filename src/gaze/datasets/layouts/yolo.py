"""YOLO has a text file for each picture, with a line for each box or polygon, in fractions."""

import codecs
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from gaze.core.config import get_config
from gaze.core.errors import InputError
from gaze.core.geometry import Rect, Size
from gaze.core.util.files import read_text
from gaze.core.util.grouping import grouped
from gaze.core.util.values import Json, shorten
from gaze.datasets.layouts.boxes import Marked, around, box_columns, without_organs
from gaze.datasets.layouts.listing import Listing
from gaze.datasets.layouts.names import DERIVED_WORDS, MASK_WORDS, is_picture, stem, words
from gaze.scans.readers import read_path
from gaze.scans.readers.checks import reading

_CLASS_LISTS = ("classes.txt", "obj.names", "classes.names")
_BLANK = b" \t\r\n\0" + codecs.BOM_UTF8 + codecs.BOM_UTF16
_MARGIN = 0.5
"""A box may stick out of its picture. One that is farther out was written in pixels."""


def find(top: Path, files: Sequence[Path]) -> Listing:
    listing, unlabelled, settings_of = Listing(), [], cache(_settings)
    pictures = [path for path in files if is_picture(path) and not _is_derived(path)]
    folders = grouped(pictures, lambda path: path.parent)
    for folder, images in folders.items():
        if (labels := _label_folder(folder, images)) is None:
            unlabelled += images
            continue
        settings = settings_of(labels)
        for image in images:
            width, height = size = _size(image)
            marked: list[Marked] = [
                ((x1 * width, y1 * height, x2 * width, y2 * height), name)
                for (x1, y1, x2, y2), name in _read(_label_file(labels, image), settings)
            ]
            listing.add(stem(image), [image], **box_columns(marked, size, image, listing))
    if listing.rows and unlabelled:
        listing.left_out["as their folder has no labels"] = [path.name for path in unlabelled]
    return without_organs(listing)


def _is_derived(path: Path) -> bool:
    return bool({*words(stem(path))[1:][-1:]} & (MASK_WORDS | DERIVED_WORDS))


def _label_folder(folder: Path, images: list[Path]) -> Path | None:
    """Return the folder of these pictures' labels: `labels` in place of `images`, or their own."""
    parts = folder.parts
    if places := [at for at, part in enumerate(parts) if part.lower() == "images"]:
        name = "Labels" if parts[at := places[-1]] == "Images" else "labels"
        twin = Path(*parts[:at], name, *parts[at + 1 :])
        if twin.is_dir() and any(_label_file(twin, image) for image in images):
            return twin
        if twin.is_dir() and not any(twin.iterdir()) and _settings(twin):
            return twin  # This split has only normal images.
    beside = (path for image in images if (path := _label_file(folder, image)))
    try:
        first = next((lines[0] for path in beside if (lines := _lines(path))), None)
    except InputError:  # Labels are plain numbers, so this is some other file, such as a report.
        return None
    return folder if first and _box(first[1], with_keypoints=True) else None


def _label_file(folder: Path, image: Path) -> Path | None:
    return next(filter(Path.is_file, (folder / (stem(image) + e) for e in (".txt", ".TXT"))), None)


def _settings(labels: Path) -> Json:
    """Read the nearest `data.yaml` or list of classes."""
    import yaml

    for folder in (labels, *labels.parents[:3]):
        for path in sorted([*folder.glob("*.yaml"), *folder.glob("*.yml")]):
            if b"names" in path.read_bytes().replace(b"\0", b""):  # UTF-16 has NULs in between.
                text = read_text(path)
                with reading(str(path)):
                    if isinstance(settings := yaml.safe_load(text), dict) and "names" in settings:
                        return settings
        if listed := next(filter(Path.is_file, (folder / name for name in _CLASS_LISTS)), None):
            return {"names": [line for _, line in _lines(listed)]}
    return {}


def _lines(path: Path) -> list[tuple[int, str]]:
    with path.open("rb") as file:
        if not file.read(4096).strip(_BLANK):
            return []
    numbered = enumerate(read_text(path).splitlines(), 1)
    return [(number, line.strip()) for number, line in numbered if line.strip()]


def _read(path: Path | None, settings: Json) -> list[Marked]:
    listed = settings.get("names")
    pairs = listed.items() if isinstance(listed, dict) else enumerate(listed or ())
    names = {str(number): name for number, name in pairs if isinstance(name, str)}
    marked: list[Marked] = []
    for number, line in _lines(path) if path else ():
        if (box := _box(line, "kpt_shape" in settings)) is None:
            raise InputError(
                f"{path}, line {number}: {shorten(line, 60)!r} is not a class and then a box "
                "(centre x, centre y, width, height) or a polygon, in fractions of the image."
            )
        kind = str(int(float(line.split()[0])))
        marked.append((box, names.get(kind, kind)))
    return marked


def _box(line: str, with_keypoints: bool) -> Rect | None:
    try:
        kind, *values = map(float, line.split())
    except ValueError:
        return None
    if with_keypoints or len(values) == 5:  # A fifth value is a confidence.
        values = values[:4]
    if not kind.is_integer() or len(values) < 4 or len(values) % 2:
        return None
    if not all(-_MARGIN <= value <= 1 + _MARGIN for value in values):
        return None
    if len(values) > 4:
        return around(values)
    x, y, width, height = values
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _size(image: Path) -> Size:
    """Return the width and height as the picture is shown, which is how YOLO's tools label it."""
    from PIL import Image

    from gaze.scans.readers.arrays import EXIF_ORIENTATION

    if image.suffix.lower() in (".dcm", ".tif", ".tiff"):
        rows, columns = read_path(image, get_config().image)[0].voxels.shape[2:4]
        return columns, rows
    with reading(str(image)), Image.open(image) as picture:
        # Asking a PNG for EXIF that its header does not hold would decode it whole.
        turned = "exif" in picture.info and picture.getexif().get(EXIF_ORIENTATION) in (5, 6, 7, 8)
        return picture.size[::-1] if turned else picture.size
