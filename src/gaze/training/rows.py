"""Cases of no fixed form, which users' own processors read."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gaze._util.values import Json, shorten, thaw
from gaze.evaluation.case import JSON_KEYS, VISIBLE
from gaze.exceptions import InputError

TRUTH_FIELDS = (
    *("answer", "gold", "reference", "caption", "diagnosis"),
    *("bbox", "reference_bbox", "boxes", "truth"),
)
_CASE_FIELDS = set(JSON_KEYS)
_LINK = re.compile(r"data:|\w\w+://")


def images_of(case: Mapping[str, Any], *folders: Path) -> list[Any]:
    """From `image_path`, `image` or `images`. Whatever is not a path is taken to be pixels."""
    images = _images(case)
    return [path_of(each, *folders) if isinstance(each, str | Path) else each for each in images]


def holds_pixels(case: Mapping[str, Any]) -> bool:
    return not all(isinstance(each, str | Path) for each in _images(case))


def path_of(name: str | Path, *folders: Path) -> Path:
    """In the first folder that has it. A file of cases may have been written on Windows."""
    if isinstance(name, str) and _LINK.match(name):
        raise InputError(f"The image {shorten(name, 60)} is a link. Save it, and give its path.")
    places = [folder / Path(str(name).replace("\\", "/")).expanduser() for folder in folders]
    return next(filter(Path.exists, places), places[0]).resolve()


def exclusions_of(case: Mapping[str, Any]) -> list[str]:
    """What searches must withhold. A PMID is often written as a number."""
    return list(map(str, _listed(case.get("exclude") or [])))


def without_truth(case: Mapping[str, Any], processor: object) -> Json:
    """A row of a `Case`'s fields shows only those that a task may see, or `truth_fields` frees."""
    hidden = set(getattr(processor, "truth_fields", TRUTH_FIELDS)) | {"truth"}
    if "id" in case and case.keys() <= _CASE_FIELDS | {"sha256", "case_index"}:
        hidden |= _CASE_FIELDS - {*VISIBLE, *TRUTH_FIELDS}
    shown = {name: thaw(value) for name, value in case.items() if name not in hidden}
    return {"user_prompt": case.get("question") or "", **shown}


def _images(case: Mapping[str, Any]) -> list[Any]:
    named = map(case.get, ("image_path", "image", "images"))
    return _listed(next((each for each in named if each is not None and not _blank(each)), []))


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _blank(value: object) -> bool:
    return isinstance(value, str) and not value.strip()
