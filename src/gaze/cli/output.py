"""Results go to standard output, and everything else to standard error."""

import json
import re
import sys
from collections.abc import Sequence
from typing import Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def _printable(text: str) -> str:
    """Escape control characters, so that text from a model or a file cannot drive the terminal."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def say(text: str) -> None:
    """Print progress, a warning or an error on standard error."""
    print(_printable(text), file=sys.stderr, flush=True)


def warn_of(images: Sequence[Sequence[str]]) -> None:
    """Print each image's warnings, with its number if there are several images."""
    for number, warnings in enumerate(images):
        which = f" (image {number})" if len(images) > 1 else ""
        for warning in warnings:
            say(f"Warning{which}: {warning}")


def emit(text: str) -> None:
    """Print a result on standard output, escaping what its encoding cannot hold."""
    encoding = sys.stdout.encoding or "utf-8"
    print(_printable(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def emit_json(value: Any, *, for_people: bool = False) -> None:
    from gaze.core.util.values import dumps, loads

    plain = loads(dumps(value))
    emit(json.dumps(plain, indent=2 if for_people else None, ensure_ascii=not for_people))


def emit_result(value: Any, text: str, as_json: bool) -> None:
    """Print `value` if --json was given, and otherwise `text`."""
    if as_json:
        emit_json(value)
    else:
        emit(text)
