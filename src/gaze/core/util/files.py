"""This module reads users' text and JSON files, and says plainly what is wrong with a bad one."""

import json
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from gaze.core.errors import InputError
from gaze.core.util.values import MAX_DEPTH, Json, decode_shallow, loads, shorten

MAX_TEXT_BYTES = 2**30
_OPENING_FENCE = re.compile(r"(\s*)```\w*[ \t]*(?=[\r\n])")
_JSON_MISTAKES = (
    (("//", "/*", "#"), "JSON has no comments"),
    (tuple("'\u2018\u201c"), 'text needs straight double quotes (")'),
    (("True", "False", "None"), "JSON writes true, false and null"),
    (("\N{NO-BREAK SPACE}",), "a no-break space stands for a space"),
)


def input_path(text: str) -> Path:
    """Resolve a path that a user gave. An empty one, as from an unset variable, is refused."""
    if not text:
        raise InputError("A path is empty.")
    if text.startswith(("http://", "https://")):
        raise InputError(f"{text} is a URL. Download it, and name the file.")
    return Path(text).resolve()


def cache_folder() -> Path:
    if chosen := os.environ.get("GAZE_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    usual = {"darwin": "Library/Caches", "win32": "AppData/Local"}.get(sys.platform, ".cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / usual) / "gaze"


def read_text(path: Path) -> str:
    """Return the text of a Unicode file.

    Code pages such as Windows-1252 are refused. A few accented letters do not tell one code page
    from another, so every way of guessing misreads some files without a word.
    """
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_TEXT_BYTES:,} bytes.")
    data = path.read_bytes()
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path} is not UTF-8 or UTF-16 text (see line {line}). "
            'Save it as UTF-8. In Excel, choose the file type "CSV UTF-8".'
        ) from None
    if (nul := text.find("\0")) >= 0:
        line = text.count("\n", 0, nul) + 1
        raise InputError(f"{path} is not a text file: line {line} has a NUL character.")
    if not text.strip():
        raise InputError(f"{path} is empty.")
    return _unfenced(text)


def json_lines(
    lines: Iterable[bytes | str], on_bad: Callable[[int, str], object]
) -> Iterator[tuple[int, Any]]:
    """Yield the number, counted from 1, and the value of each line that is not blank.

    For a line that is not JSON, `on_bad` is given its number and the cause. It may raise, or
    return to skip the line.
    """
    for number, line in enumerate(lines, 1):
        try:
            # Files that were joined end to end keep their byte-order marks.
            if text := (line.lstrip("\ufeff") if isinstance(line, str) else line).strip():
                yield number, loads(text)
        except ValueError as error:
            on_bad(number, _json_mistake(error))


def parse_json_text(text: str, where: str) -> Any:
    """Parse JSON that a user wrote. A repeated key or very deep nesting is refused too."""
    try:
        return decode_shallow(_DECODER, text)
    except RecursionError:
        cause = f"it is nested too deeply, over {MAX_DEPTH} levels"
    except ValueError as error:
        cause = _json_mistake(error)
        if isinstance(error, json.JSONDecodeError):
            line = f"line {error.lineno}, " if "\n" in text else ""
            cause += f" at {line}column {error.colno}"
    raise InputError(f"{where} is not valid JSON: {cause}.")


def read_json_object(path: Path) -> Json:
    value = parse_json_text(read_text(path), str(path))
    if not isinstance(value, dict):
        raise InputError(f"{path} must hold one JSON object.")
    return value


def _json_mistake(error: ValueError) -> str:
    """Explain a common mistake in plain words, or else return the parser's own message."""
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    text, at = error.doc, error.pos
    # The parser points to the bracket after the comma or, from Python 3.13, to the comma.
    if any(found.start() <= at < found.end() for found in re.finditer(r",\s*[\]}]", text)):
        return "no comma may follow the last item"
    if error.msg == "Extra data" and text.startswith(("{", "["), at):
        return "rows must be in one list or on one line each, and a second value starts"
    causes = (cause for starts, cause in _JSON_MISTAKES if text.startswith(starts, at))
    return next(causes, error.msg.removesuffix(" at"))


def _unfenced(text: str) -> str:
    """Remove the Markdown fence that pasting leaves around a text, and keep its line numbers."""
    if (fence := _OPENING_FENCE.match(text)) and text.rstrip().endswith("\n```"):
        return fence[1] + text[fence.end() :].rstrip().removesuffix("```")
    return text


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    if len(members := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"it has the key {shorten(key, 60)!r} twice in one object")
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)
