"""This module reads what the name of a file says about it.

A model is told only the labels in `file_words.toml`, so a file's name cannot give the truth away.
"""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from gaze.core.util.data_files import read_data

_VOLUME = re.compile(r"\.(nii(\.gz)?|nrrd|nhdr|mha|mhd|hdr)$", re.IGNORECASE)
_PICTURE = re.compile(r"\.(png|jpe?g|tiff?|bmp|webp|dcm)$", re.IGNORECASE)

FILE_WORDS = read_data(__file__, "file_words.toml")
SEQUENCES = {word: name for name, spelt in FILE_WORDS["sequences"].items() for word in spelt}
MASK_WORDS = frozenset[str](FILE_WORDS["mask"])
LESION_WORDS = frozenset[str](FILE_WORDS["lesion"])
DERIVED_WORDS = frozenset[str](FILE_WORDS["derived"])


def is_volume(path: Path) -> bool:
    return _VOLUME.search(path.name) is not None


def is_picture(path: Path) -> bool:
    return _PICTURE.search(path.name) is not None


def is_scan(path: Path) -> bool:
    return is_volume(path) or is_picture(path)


def stem(path: Path) -> str:
    return (_VOLUME if is_volume(path) else _PICTURE).sub("", path.name)


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())


def sequence_in(text: str) -> str | None:
    """Return the sequence or modality that a name mentions, if any."""
    said = words(text)
    named: list[str] = [SEQUENCES[word] for word in said if word in SEQUENCES]
    named = [name for name in named if name != "MR"] or named
    if named[:2] in (["T2", "FLAIR"], ["DWI", "ADC"]):
        return named[1]
    if named[:1] == ["T1"] and any(word in FILE_WORDS["contrast"] for word in said):
        return "T1ce"
    return named[0] if named else None


def labels_for(names: Sequence[str | None]) -> list[str]:
    """Return a different label for each image, or an empty list if no image has a name."""
    if not any(names):
        return []
    known = [name or "image" for name in names]
    counts = Counter(known)
    return [
        name if counts[name] == 1 else f"{name} {known[: index + 1].count(name)}"
        for index, name in enumerate(known)
    ]
