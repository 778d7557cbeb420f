"""Cases of no fixed form, which users' own processors read."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gaze.exceptions import InputError
from gaze.files import parse_json_text, read_text
from gaze.values import Json, thaw

TRUTH_FIELDS = (
    *("answer", "gold", "reference", "caption", "diagnosis"),
    *("bbox", "reference_bbox", "boxes"),
)


def read_rows(path: Path) -> list[Json]:
    """The objects of a JSON Lines file or a JSON list, with their fields as they are."""
    text = read_text(path).strip("\ufeff\x1a \t\r\n")
    if text.startswith("["):
        rows = list(enumerate(parse_json_text(text, str(path)), 1))
    else:
        lines = enumerate((line.strip("\ufeff \t") for line in re.split(r"\r\n?|\n", text)), 1)
        rows = [(n, parse_json_text(line, f"{path}, row {n},")) for n, line in lines if line]
    if odd := next((number for number, row in rows if not isinstance(row, dict)), None):
        raise InputError(f"{path}, row {odd}, is not a JSON object.")
    return [row for _, row in rows]


def images_of(case: Mapping[str, Any], folder: Path) -> list[Any]:
    """From `image_path`, `image` or `images`. Whatever is not a path is taken to be pixels."""
    named = (case.get(name) for name in ("image_path", "image", "images"))
    given: Any = next((each for each in named if each is not None and not _blank(each)), [])
    return [
        (folder / Path(each).expanduser()).resolve() if isinstance(each, str | Path) else each
        for each in (given if isinstance(given, list | tuple) else [given])
    ]


def without_truth(case: Mapping[str, Any], processor: object) -> Json:
    hidden = getattr(processor, "truth_fields", TRUTH_FIELDS)
    shown = {name: thaw(value) for name, value in case.items() if name not in hidden}
    return {"user_prompt": case.get("question") or "", **shown}


def _blank(value: object) -> bool:
    return isinstance(value, str) and not value.strip()
