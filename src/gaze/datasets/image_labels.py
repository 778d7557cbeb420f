"""Decide whether a column `labels` names a case's images, or holds its truth.

The names of images are told to the model, but `labels` is also the usual name of a truth column.
So it is sent only if it can be seen not to be one. A column `image_labels` is always sent.
"""

import re

from gaze.core.errors import InputError
from gaze.core.util.values import shorten
from gaze.datasets import cells
from gaze.datasets.layouts import names
from gaze.datasets.tables import Table
from gaze.scans.readers.dicom_description import is_radiology_word

_KINDS = frozenset[str](names.FILE_WORDS["views"]).union(names.SEQUENCES)
_PLAIN_WORDS = _KINDS.union(names.FILE_WORDS["image_labels"])
_ORDINAL = re.compile(r"\d+[a-z]{0,2}|[a-z]")
_TRUTHS = ("answer", "diagnosis", "caption")
NOT_SENT = (
    "The column labels may hold the truth, so the model is not told it. Rename it to diagnosis to "
    "score it, or to image_labels to send it."
)


def names_images(table: Table, image_column: str) -> bool:
    """Return whether `labels` holds images' names. Refuse it if it may as well hold the truth."""
    if "labels" not in table.columns:
        return False
    rows = [row for _, row in table.rows]
    given = [labels or () for labels in table.readable(cells.texts, "labels")]
    filled = [labels for labels in given if labels]
    is_plain = all(_are_plain(labels) for labels in set(filled))
    # What is the same for every case says nothing about any one of them.
    is_constant = len(filled) > 1 and len(set(filled)) == 1 and len(set(filled[0])) > 1
    if not filled or is_constant or (is_plain and not all(map(_repeats_the_truth, rows, given))):
        return True
    counts = (len(images or ()) for images in table.readable(cells.file_names, image_column))
    fit = all(len(own) in (0, count) for own, count in zip(given, counts, strict=True))
    if fit and any(labels[1:] for labels in filled):
        example = shorten("|".join(max(filled, key=lambda each: not _are_plain(each))), 60)
        raise InputError(
            f"{table.path}: the column labels, as in {example!r}, may name the images or hold the "
            "truth. Rename it to image_labels, which the model is told, or to diagnosis."
        )
    return False


def _are_plain(labels: tuple[str, ...]) -> bool:
    """Return whether labels say only how or when scans were made. "Left" or "2" may be a class."""
    words = [word for label in labels for word in names.words(label)]
    known = {word for word in words if word in _PLAIN_WORDS or is_radiology_word(word)}
    ordinals = {word for word in words if _ORDINAL.fullmatch(word)}
    telling = known - ordinals if labels[1:] else known & _KINDS
    return set(words) == known | ordinals and bool(telling)


def _repeats_the_truth(row: cells.Cells, labels: tuple[str, ...]) -> bool:
    truths = [names.words(str(row.get(column) or "")) for column in _TRUTHS]
    return not labels or names.words(" ".join(labels)) in truths
