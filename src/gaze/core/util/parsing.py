"""This module finds the JSON in what a model wrote."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from gaze.core.util.values import MAX_DEPTH, Json, decode_shallow

_OBJECT_START = re.compile(r"""\{\s*(?:["'}]|\w+\s*:|$)""")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+(?:"|\\?\Z)|[{}\[\],]', re.DOTALL)
# After the usual tags come those of MedGemma, Magistral and Kimi.
_THOUGHT_START = re.compile(r"<(?i:think(?:ing)?)>|<unused94>|\[THINK\]|◁think▷")
_THOUGHT_END = re.compile(r"</(?i:think(?:ing)?)>|<unused95>|\[/THINK\]|◁/think▷")
_FENCE = re.compile(r"\A\s*```\w*|```\s*\Z")
_SHORTEST_SALVAGE = 20
_MOST_STARTS = 200
"""At most this many broken objects are skipped, as each can cost a reading of the whole text."""


def _finite(literal: str) -> float:
    if not math.isfinite(number := float(literal)):
        raise ValueError(f"{literal} is not a finite number")
    return number


def _unambiguous(pairs: list[tuple[str, Any]]) -> Json:
    found = dict(pairs)
    for key, value in pairs if len(found) < len(pairs) else ():
        if found[key] != value:
            raise ValueError(f"the key {key[:60]!r} appears twice, with different values")
    return found


_DECODER = json.JSONDecoder(
    object_pairs_hook=_unambiguous, parse_float=_finite, parse_constant=_finite, strict=False
)


def parse_json(text: str) -> Any:
    """Parse a model's JSON. Raw newlines in strings pass.

    NaN, deep nesting and a key that is given two values raise `ValueError`.
    """
    try:
        return decode_shallow(_DECODER, text)
    except RecursionError:
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep") from None


def whole_object(text: str) -> Json | None:
    """Return the JSON object that makes up all of `text`, perhaps in a code fence, or `None`."""
    try:
        value = parse_json(_FENCE.sub("", text))
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def split_thoughts(text: str) -> tuple[str, str]:
    """Split a reply into its reasoning and the rest of its text.

    A chat template may have opened the `<think>` tag, and a cut-off reply never closes it.
    """
    if not (_THOUGHT_START.search(text) or _THOUGHT_END.search(text)) or whole_object(text):
        return "", text
    *closed, rest = _THOUGHT_END.split(text)
    spoken, *unclosed = _THOUGHT_START.split(rest)
    return _THOUGHT_START.sub("", "\n".join(closed + unclosed)).strip(), spoken


def object_spans(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each outermost stretch of text that opens like a JSON object, and whether it closes."""
    position = 0
    while start := _OBJECT_START.search(text, position):
        depth = 0
        for token in _TOKEN.finditer(text, start.start()):
            depth += (token[0] == "{") - (token[0] == "}")
            if depth == 0:
                position = token.end()
                yield text[start.start() : position], True
                break
        else:
            yield text[start.start() :], False
            return


def extract_json_from_text(text: str) -> Json | None:
    """Return the first JSON object in a text, closing it if it was cut off, or else `None`.

    This is for users' own lenient parsing. The loop never accepts a cut-off answer.
    """
    try:
        value = parse_json(_FENCE.sub("", text))
    except ValueError:
        for span, closed in object_spans(text):
            if (found := whole_object(span) if closed else _salvage(span)) is not None:
                return found
        return _first_within(text)
    return value if isinstance(value, dict) else None


def _first_within(text: str) -> Json | None:
    """Return the first whole object, even one that lies inside something broken."""
    for start in islice(_OBJECT_START.finditer(text), _MOST_STARTS):
        with suppress(ValueError, RecursionError):
            return whole_object(text[start.start() : _DECODER.raw_decode(text, start.start())[1]])
    return None


def _salvage(span: str) -> Json | None:
    """Close a cut-off object where it stops or, failing that, at its last comma."""
    if len(span) < _SHORTEST_SALVAGE:
        return None
    closers, last_comma = "", (0, "")
    for token in _TOKEN.finditer(span):
        if token[0] in ("{", "["):
            closers = {"{": "}", "[": "]"}[token[0]] + closers[:MAX_DEPTH]
        elif token[0] in ("}", "]"):
            closers = closers[1:]
        elif token[0] == ",":
            last_comma = token.start(), closers
    endings = (span + closers, span + '"' + closers, span[: last_comma[0]] + last_comma[1])
    return next(filter(None, map(whole_object, endings)), None)
