"""This module reads a server's error: whether a retry can help, or how the request must change."""

import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

from gaze.core.errors import APIError
from gaze.core.schema.coerce import as_number
from gaze.core.util.data_files import read_data
from gaze.core.util.values import Json, json_text, loads
from gaze.models.profiles import with_nulls

_DATA = read_data(__file__, "faults.toml")
_REFUSALS = (400, 404, 422)
"""OpenRouter says 404 when none of a model's providers takes some part of the request."""
_LEAST_ROOM = 256
"""With room for fewer tokens than this, it is better to drop pictures than to shorten the reply."""


class Kind(Enum):
    PASSING = auto()  # Another try may succeed.
    RATE = auto()  # Another try may succeed once every episode has slowed down.
    OVERFLOW = auto()  # The request is too large for the model.
    FATAL = auto()  # Every other request would fail too.
    REFUSED = auto()  # This request would fail again.
    FILTERED = auto()  # This request broke a rule on content.


@dataclass(eq=False)
class FaultError(Exception):
    """A request failed. The message is kept whole, since a key cut in half cannot be redacted."""

    kind: Kind
    message: str
    status: int | None = None
    wait: float | None = None
    reply: Json = field(default_factory=dict)
    """The body of an HTTP 200 that could not be used. It may say what it cost."""
    unanswered: bool = False
    """Whether the request may have been worked on, although no whole reply came."""

    def __str__(self) -> str:
        return self.message

    @property
    def can_retry(self) -> bool:
        # A 5xx that speaks of the context or an image is an overflow only if it keeps coming.
        doubtful = self.kind is Kind.OVERFLOW and (self.status or 0) >= 500
        return doubtful or self.kind in (Kind.PASSING, Kind.RATE)


def read_body(status: int, headers: Mapping[str, str], body: bytes) -> Json:
    """Return the JSON object of a good reply, and raise `FaultError` for any other."""
    try:
        data = loads(body)
    except ValueError:
        data = None
    if isinstance(data, list) and data:  # Gemini wraps its errors in an array
        data = data[0]
    error = _error_in(data) if isinstance(data, dict) else None
    if status == 200 and isinstance(data, dict) and not error:
        return data
    if 300 <= status < 400:
        message = "GAZE never follows a redirect. Use the final address as the base URL."
        raise FaultError(Kind.FATAL, f"HTTP {status}: {message}", status)
    detail = error or data or body[:20_000].decode(errors="replace") or "an empty body"
    if status == 200 and not error:  # the words may be the model's, so they are not searched
        message = f"HTTP 200 with a broken body: {_quote(detail)}"
        raise FaultError(Kind.PASSING, message, status, unanswered=True)
    code = as_number(detail.get("code")) if isinstance(detail, dict) else None
    meant = int(code) if status == 200 and code and 400 <= code < 600 else status
    whole = detail if isinstance(detail, str) else json_text(detail)
    if isinstance(detail, dict) and detail.get("type") == "exceed_context_size_error":
        meant = 400  # older builds of llama.cpp send this with a 500, but its type is certain
    is_page = whole.lstrip().startswith("<")  # a gateway's page may hold any words at all
    kind = _kind(meant, "" if is_page else whole)
    fault = FaultError(kind, f"HTTP {status}: {_quote(detail)}", meant, _wait(headers, whole))
    if fault.can_retry and headers.get("x-should-retry") == "false":
        fault.kind = Kind.REFUSED
    fault.reply = data if status == 200 and isinstance(data, dict) else {}
    raise fault


def changes_for(error: APIError) -> Iterator[Json]:
    """Yield the changes to the profile that this error may call for, the mildest first."""
    for change in _DATA["changes"] if error.status_code in _REFUSALS else ():
        applies = not change.get("if_unsupported") or _says(str(error), "unsupported")
        if applies and re.search(change["says"], str(error), re.IGNORECASE | re.DOTALL):
            yield with_nulls(change["set"])


def asks_for_responses(error: APIError) -> bool:
    """Return whether the server's words, which follow its address, name the Responses API."""
    return error.status_code in _REFUSALS and "v1/responses" in str(error).partition("failed")[2]


def lower_limit(error: APIError, max_tokens: int) -> int | None:
    """Return the `max_tokens` that there is room for, if that is why the server refused."""
    counts = {
        name: int(found[found.lastindex or 0])
        for name, pattern in _DATA["token_counts"].items()
        if (found := re.search(pattern, str(error)))
    }
    left = counts["context"] - counts["prompt"] - 1 if {"context", "prompt"} <= {*counts} else 0
    room = counts.get("longest_reply", left)
    return room if error.status_code in _REFUSALS and _LEAST_ROOM <= room < max_tokens else None


def _says(text: str, wording: str) -> bool:
    """Return whether an error's text holds one of the phrases that `faults.toml` lists."""
    return bool(re.search("|".join(_DATA["wordings"][wording]), text, re.IGNORECASE))


def _error_in(data: Json) -> Any:
    choices = data.get("choices")
    first = choices[0] if isinstance(choices, list) and choices else None
    if isinstance(first, dict) and (first.get("error") or first.get("finish_reason") == "error"):
        return first.get("error") or "the provider failed while generating"
    if data.get("type") == "response.failed" and isinstance(data.get("response"), dict):
        return data["response"].get("error") or "the response failed"
    is_error = "error" in (data.get("object"), data.get("type"))
    return data.get("error") or (data if is_error else None)


def _quote(detail: Any) -> str:
    if not isinstance(detail, dict) or not detail.get("message"):
        return " ".join((detail if isinstance(detail, str) else json_text(detail)).split())
    metadata = detail.get("metadata")
    upstream = metadata.get("raw") if isinstance(metadata, dict) else None
    return f"{detail['message']} ({upstream})" if upstream else str(detail["message"])


def _kind(status: int, text: str) -> Kind:
    if status == 402 or _says(text, "no_credit") or _says(text, "started_wrongly"):
        return Kind.FATAL
    if status == 429 or (status == 200 and _says(text, "rate_limit")):
        return Kind.OVERFLOW if _says(text, "over_allowance") else Kind.RATE
    if status == 413 or _says(text, "overflow"):
        return Kind.OVERFLOW
    if status < 500 and (_says(text, "filtered") or (status == 403 and _says(text, "moderated"))):
        return Kind.FILTERED
    if status == 200 and _says(text, "bad_request"):
        return Kind.REFUSED
    if status in (401, 403, 404, 405, 407) or (status < 500 and _says(text, "wrong_setup")):
        return Kind.FATAL
    return Kind.PASSING if status in (200, 408, 409) or status >= 500 else Kind.REFUSED


def _wait(headers: Mapping[str, str], text: str) -> float | None:
    """Return the seconds that the server asks a client to wait."""
    if (milliseconds := as_number(headers.get("retry-after-ms"))) is not None:
        return max(0.0, milliseconds / 1000)
    in_body = re.search(r'"retryDelay":"([\d.]+)s"', text)
    asked = headers.get("retry-after") or (in_body[1] if in_body else "")
    if (seconds := as_number(asked)) is not None:
        return max(0.0, seconds)
    try:
        return max(0.0, parsedate_to_datetime(asked).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None
