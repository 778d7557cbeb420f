"""Reading users' text files, however they were saved."""

from __future__ import annotations

import codecs
import json
import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

from gaze._util.values import MAX_DEPTH, Json, shorten, too_deep
from gaze.exceptions import InputError

MAX_TEXT_BYTES = 2**30
_OPENING_FENCE = re.compile(r"(\s*)```\w*[ \t]*(?=[\r\n])")
_JSON_HABITS = (
    (("//", "/*", "#"), "JSON has no comments"),
    (tuple("'\u2018\u201c"), 'text needs straight double quotes (")'),
    (("True", "False", "None"), "JSON writes true, false and null"),
    (("\N{NO-BREAK SPACE}",), "a no-break space stands for a space"),
)


def input_path(text: str) -> Path:
    """A path from the command line. An unset shell variable must not mean this whole folder."""
    if not text:
        raise InputError("A path is empty.")
    if text.startswith(("http://", "https://")):
        raise InputError(f"{text} is a URL. Download it, and name the file.")
    return Path(text).resolve()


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
        if (nul := text.find("\0")) >= 0:
            line = text.count("\n", 0, nul) + 1
            raise InputError(f"{path} is not a text file: line {line} has a NUL character.")
        return _unfenced(text)
    raise InputError(f"{path} is not a text file, or not in UTF-8. Save it as UTF-8.")


def parse_json_text(text: str, where: str) -> Any:
    try:
        value = json.loads(text, object_pairs_hook=partial(_without_repeats, where))
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, " if "\n" in text.strip() else ""
        raise InputError(
            f"{where} is not valid JSON: {json_fault(error)} at {place}column {error.colno}."
        ) from None
    except InputError:
        raise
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


def json_fault(error: ValueError) -> str:
    """What is wrong, as the habit that caused it where the parser only says what it expected."""
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    text, at = error.doc, error.pos
    # The parser points to the bracket after the comma or, from Python 3.13, to the comma.
    if any(found.start() <= at < found.end() for found in re.finditer(r",\s*[\]}]", text)):
        return "no comma may follow the last item"
    habits = (habit for starts, habit in _JSON_HABITS if text.startswith(starts, at))
    return next(habits, error.msg.removesuffix(" at"))


def _unfenced(text: str) -> str:
    """Text without the Markdown fence that a paste leaves around it. Lines keep their numbers."""
    if (fence := _OPENING_FENCE.match(text)) and text.rstrip().endswith("\n```"):
        return fence[1] + text[fence.end() :].rstrip().removesuffix("```")
    return text


def _without_repeats(where: str, pairs: list[tuple[str, Any]]) -> Json:
    if len(members := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"{where} has the key {shorten(key, 60)!r} twice in one object.")
    return members
