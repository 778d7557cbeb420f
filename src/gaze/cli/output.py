"""Results go to standard output, and everything else to standard error."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from typing import Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Text from a model or a file, which must not drive the terminal."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def warn_of(images: Sequence[Sequence[str]]) -> None:
    """Say the warnings of each image."""
    for number, warnings in enumerate(images):
        which = f" (image {number})" if len(images) > 1 else ""
        for warning in warnings:
            say(f"Warning{which}: {warning}")


def emit(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def emit_json(value: Any, *, for_people: bool = False) -> None:
    import json

    from gaze._util.values import dumps, loads

    plain = loads(dumps(value))
    emit(json.dumps(plain, indent=2 if for_people else None, ensure_ascii=not for_people))


def describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror.lower()}."
    return str(error)
