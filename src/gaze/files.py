"""Reading users' text files, however they were saved."""

from __future__ import annotations

import codecs
import json
from pathlib import Path
from typing import Any

from gaze.exceptions import InputError
from gaze.values import MAX_DEPTH, Json, too_deep

MAX_TEXT_BYTES = 2**30


def read_text(path: Path) -> str:
    """UTF-8 or UTF-16, with or without a mark; failing those, Windows-1252."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_TEXT_BYTES:,} bytes.")
    data = path.read_bytes()
    if not data.strip():
        raise InputError(f"{path} is empty.")
    marked = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in (
        (json.detect_encoding(data),) if marked or b"\0" in data[:2] else ("utf-8-sig", "cp1252")
    ):
        try:
            text = data.decode(encoding)
        except UnicodeError:
            continue
        if "\0" not in text:
            return text
    raise InputError(f"{path} is not a text file.")


def parse_json_text(text: str, where: str) -> Any:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, " if "\n" in text.strip() else ""
        raise InputError(
            f"{where} is not valid JSON: {error.msg} at {place}column {error.colno}."
        ) from None
    except (RecursionError, ValueError):
        raise InputError(f"{where} is nested too deeply, or holds a huge number.") from None
    if too_deep(value):
        raise InputError(f"{where} is nested more than {MAX_DEPTH} levels deep.")
    return value


def read_json_object(path: Path) -> Json:
    value = parse_json_text(read_text(path), str(path))
    if not isinstance(value, dict):
        raise InputError(f"{path} must hold one JSON object.")
    return value
