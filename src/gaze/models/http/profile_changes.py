"""This module reads a server's refusal to learn how the request must change."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gaze._util.values import Json
from gaze.exceptions import APIError
from gaze.models.http.faults import FAULTS, says
from gaze.models.profiles import with_nulls

_REFUSALS = (400, 404, 422)
"""OpenRouter says 404 when none of a model's providers takes some part of the request."""
_LEAST_ROOM = 256
"""With room for fewer tokens than this, it is better to drop pictures than to shorten the reply."""


def changes_for(error: APIError) -> Iterator[Json]:
    """Yield the changes to the profile that this error may call for, the mildest first."""
    for change in FAULTS["changes"] if error.status_code in _REFUSALS else ():
        applies = not change.get("if_unsupported") or says(str(error), "unsupported")
        if applies and re.search(change["says"], str(error), re.IGNORECASE | re.DOTALL):
            yield with_nulls(change["set"])


def asks_for_responses(error: APIError) -> bool:
    return error.status_code in _REFUSALS and "v1/responses" in str(error).partition("failed")[2]


def lower_limit(error: APIError, max_tokens: int) -> int | None:
    """Return the `max_tokens` that there is room for, if that is why the server refused."""
    counts = {
        name: int(found[found.lastindex or 0])
        for name, pattern in FAULTS["token_counts"].items()
        if (found := re.search(pattern, str(error)))
    }
    left = counts["context"] - counts["prompt"] - 1 if {"context", "prompt"} <= {*counts} else 0
    room = counts.get("longest_reply", left)
    return room if error.status_code in _REFUSALS and _LEAST_ROOM <= room < max_tokens else None
