"""Classifying a server's errors by whether a retry can help."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

from gaze._util.values import Json, json_text, loads
from gaze.schema.coerce import as_number

_OVERFLOW = re.compile(
    r"context.(length|size|window|limit)|maximum context|prompt (is )?too long|context overflow"
    r"|input token count.*exceeds|maximum model length|too many images|at most \d+ image"
    r"|too much media|failed to process image",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(
    r"insufficient.(quota|credit)|credit balance|billing_hard|per-?day|specified API usage limit",
    re.IGNORECASE,
)
_NO_ENTRY = re.compile(
    r"(invalid|incorrect).{0,3}api.key|api.key (is )?(not valid|invalid)|model_not_found"
    r"|not a valid model|invalid model|unknown model|model.{0,80}(not found|does not exist)"
    r"|unexpected endpoint",
    re.IGNORECASE,
)
_STARTED_WRONGLY = re.compile(r"requires --jinja|image input is not supported")
"""llama.cpp says these with a 500, though they last until it is restarted."""


class Kind(Enum):
    PASSING = auto()
    """Worth another try."""
    RATE = auto()
    """Worth another try, once every episode has slowed down."""
    OVERFLOW = auto()
    FATAL = auto()
    """Every other request would fail too."""
    REFUSED = auto()
    """This request would fail again."""


class FaultError(Exception):
    """Its message is not shortened yet, because a key that was cut could not be redacted."""

    def __init__(
        self, kind: Kind, message: str, status: int | None = None, wait: float | None = None
    ) -> None:
        super().__init__(message)
        self.kind, self.status, self.wait = kind, status, wait


def read_body(status: int, headers: Mapping[str, str], body: bytes) -> Json:
    """The JSON object of a good reply. Raises `FaultError` for any other."""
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
        message = "a redirect, which is never followed. Use the final address as the base URL."
        raise FaultError(Kind.FATAL, f"HTTP {status}: {message}", status)
    detail = error or data or body[:20_000].decode(errors="replace") or "an empty body"
    if status == 200 and not error:  # its words may be the model's, so they say nothing of the kind
        raise FaultError(Kind.PASSING, f"HTTP 200 with a broken body: {_quote(detail)}", status)
    code = as_number(detail.get("code")) if isinstance(detail, dict) else None
    meant = int(code) if status == 200 and code and 400 <= code < 600 else status
    whole = detail if isinstance(detail, str) else json_text(detail)
    if isinstance(detail, dict) and detail.get("type") == "exceed_context_size_error":
        meant = 400  # older builds of llama.cpp send this with a 500, but its type is certain
    message = f"HTTP {status}: {_quote(detail)}"
    is_page = whole.lstrip().startswith("<")  # a gateway's page, which may hold any words at all
    raise FaultError(_kind(meant, "" if is_page else whole), message, meant, _wait(headers, whole))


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
    if status == 402 or _NO_CREDIT.search(text) or _STARTED_WRONGLY.search(text):
        return Kind.FATAL
    if status == 429:  # one request can be larger than a whole minute's allowance
        return Kind.OVERFLOW if "Request too large" in text else Kind.RATE
    if status == 413 or _OVERFLOW.search(text):
        return Kind.OVERFLOW
    if status == 403 and re.search("moderation|flagged", text, re.IGNORECASE):
        return Kind.REFUSED
    if status in (401, 403, 404, 405, 407) or (status < 500 and _NO_ENTRY.search(text)):
        return Kind.FATAL
    return Kind.PASSING if status in (200, 408, 409) or status >= 500 else Kind.REFUSED


def _wait(headers: Mapping[str, str], text: str) -> float | None:
    """The seconds that the server asks a client to wait."""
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
