"""The client sends requests to one server, paces them and retries those that may yet succeed."""

import asyncio
import random
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from typing import TypeVar

import aiohttp

from gaze.core.errors import (
    APIError,
    ContextOverflowError,
    FatalAPIError,
    FilteredError,
    ModelSetupError,
)
from gaze.core.util.http import MAX_REPLY_BYTES, Sessions, TooLargeError, body_of, fetch, proxy_for
from gaze.core.util.pace import pace_of
from gaze.core.util.values import Json, dumps, shorten
from gaze.models.http.dialects import DIALECTS, Dialect, chat
from gaze.models.http.endpoint import Endpoint
from gaze.models.http.faults import FaultError, Kind, read_body
from gaze.models.profiles import Profile

T = TypeVar("T")

LONGEST_WAIT = 300.0
"""A server that asks for a longer wait, in seconds, has run out of quota for now."""

_LINES = "application/x-ndjson"
"""In a stream of this type, which Ollama sends, each line is an event."""

_LONGEST_BACKOFF = 30.0
_RATE_LIMIT_RETRY_FACTOR = 4
"""While other requests succeed, a rate-limited one gets this many times its usual retries."""

_ERRORS = {
    Kind.OVERFLOW: ContextOverflowError,
    Kind.FATAL: FatalAPIError,
    Kind.FILTERED: FilteredError,
}
_FAILURES = (FaultError, TooLargeError, aiohttp.ClientError, TimeoutError, OSError)


class ModelClient:
    def __init__(self, endpoint: Endpoint, model_name: str | None) -> None:
        if endpoint.missing:
            raise ModelSetupError(endpoint.missing, model_name)
        self.base_url = endpoint.url
        self._endpoint, self._model_name = endpoint, model_name
        proxy = proxy_for(endpoint.url)
        if proxy and not proxy.lower().startswith(("http://", "https://")):
            message = "The proxy variables must name an http:// or https:// proxy."
            raise ModelSetupError(message, model_name)
        self._sessions = Sessions()
        self._has_answered = False

    async def call(
        self,
        path: str,
        body: Json | None,
        profile: Profile,
        read: Callable[[Json], T],
        faults: list[FaultError] | None = None,
    ) -> tuple[T, list[str]]:
        """Return what `read` makes of the reply, and a note of each fault that was retried.

        Every fault is added to `faults`, which must be empty, even if the call fails.
        """

        async def attempt() -> T:
            async with await self._send(path, body, profile) as response:
                data = await _json_of(response)
            try:
                return read(data)
            except FaultError as fault:
                fault.reply = data
                raise

        return await self._with_retries(attempt, profile, [] if faults is None else faults)

    async def stream(self, path: str, body: Json, profile: Profile) -> AsyncGenerator[str, None]:
        """Yield the pieces of a reply's text. Once they have begun, a fault is not retried."""
        dialect = DIALECTS[profile.api]

        async def attempt() -> aiohttp.ClientResponse | Json:
            response = await self._send(path, body, profile)
            if response.status == 200 and response.content_type in ("text/event-stream", _LINES):
                return response
            async with response:
                return dialect.decode(await _json_of(response))

        response, _ = await self._with_retries(attempt, profile, [])
        if isinstance(response, dict):  # a server that cannot stream sends all at once
            yield chat.streamed(response)[0]
            return
        try:
            async with response:
                async for text in _texts_of(response, dialect):
                    yield text
        except _FAILURES as error:
            raise self._error(self._as_fault(error, profile), 1) from None

    async def aclose(self) -> None:
        await self._sessions.aclose()

    async def _send(self, path: str, body: Json | None, profile: Profile) -> aiohttp.ClientResponse:
        endpoint, key = self._endpoint, self._endpoint.key
        if key and profile.name == "azure" and profile.api in ("chat", "responses"):
            headers = endpoint.azure_headers(key)
        else:
            headers = DIALECTS[profile.api].headers(key, body or {})
        headers["Content-Type"] = "application/json"
        url = endpoint.address(path, str((body or {}).get("model")))
        data = None if body is None else dumps(body)
        response = await fetch(self._sessions, url, profile.timeout, data=data, headers=headers)
        self._has_answered = True
        return response

    async def _with_retries(
        self, attempt: Callable[[], Awaitable[T]], profile: Profile, faults: list[FaultError]
    ) -> tuple[T, list[str]]:
        pace = pace_of(self.base_url, self._model_name)
        spent, served, backoff = 0, pace.successes, profile.first_delay
        most_retries = _RATE_LIMIT_RETRY_FACTOR * (profile.attempts - 1)
        while True:
            started = await pace.wait()
            try:
                result = await attempt()
            except _FAILURES as error:
                faults.append(fault := self._as_fault(error, profile))
            else:
                pace.speed_up()
                return result, [f"retried after {self._quote(each, 200)}" for each in faults]
            if fault.kind is Kind.RATE:
                pace.slow_down(started, fault.wait or 0)
            # A 429 does not use up an attempt if other requests have succeeded meanwhile.
            spent += fault.kind is not Kind.RATE or pace.successes == served
            if not fault.can_retry or spent >= profile.attempts or len(faults) > most_retries:
                raise self._error(fault, len(faults))
            served, backoff = pace.successes, min(backoff, _LONGEST_BACKOFF)
            await asyncio.sleep((fault.wait or 0) + random.uniform(0, backoff))
            backoff *= 2

    def _as_fault(self, error: BaseException, profile: Profile) -> FaultError:
        if isinstance(error, FaultError):
            if (error.wait or 0) <= LONGEST_WAIT or not error.can_retry:
                return error
            message = f"{error} The server asks for a wait of {error.wait:.0f} s."
            return FaultError(Kind.FATAL, message, error.status)
        if isinstance(error, TooLargeError):
            return FaultError(Kind.REFUSED, str(error))
        if isinstance(error, aiohttp.ClientHttpProxyError):
            kind = Kind.FATAL if error.status in (401, 403, 407) else Kind.PASSING
            return FaultError(kind, f"the proxy answered HTTP {error.status}")
        if _unreachable(error) and not self._has_answered:
            return FaultError(Kind.FATAL, f"{error}. Is the server running at that address?")
        cause = f"a broken connection ({type(error).__name__})"
        cause = f"a time-out of {profile.timeout:g} s" if isinstance(error, TimeoutError) else cause
        return FaultError(Kind.PASSING, cause, unanswered=not _unreachable(error))

    def _error(self, fault: FaultError, attempts: int) -> APIError:
        tries = f" after {attempts} attempts" if attempts > 1 else ""
        quoted = self._quote(fault, 700)
        if fault.status == 401 and not self._endpoint.key:
            quoted += " (No key was sent. Give this server's own as api_key= or GAZE_API_KEY.)"
        kind = _ERRORS.get(fault.kind, APIError)
        return kind(f"{self.base_url} failed{tries}: {quoted}", self._model_name, fault.status)

    def _quote(self, fault: FaultError, limit: int) -> str:
        return shorten(self._endpoint.redact(str(fault)), limit)


def _unreachable(error: BaseException) -> bool:
    """Return whether no server is listening. One that resets the connection is listening."""
    if isinstance(error, aiohttp.ClientConnectorError):
        return not isinstance(error.__cause__, ConnectionResetError)
    return isinstance(error, aiohttp.ConnectionTimeoutError)


async def _texts_of(response: aiohttp.ClientResponse, dialect: Dialect) -> AsyncIterator[str]:
    finished, start = False, b"data:" if response.content_type == _LINES else b""
    async for line in _lines_of(response):
        field, _, data = map(bytes.strip, (start + line).partition(b":"))
        if field != b"data" or not data:
            continue
        if data == b"[DONE]":
            return
        text, ends = dialect.streamed(read_body(200, {}, data))
        finished = finished or ends
        yield text
    if not finished:
        raise FaultError(Kind.PASSING, "the stream stopped before the end of the reply", 200)


async def _lines_of(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    """Yield a reply's lines. aiohttp's reader refuses one as long as a large thought signature."""
    rest = bytearray()
    async for chunk in response.content.iter_any():
        rest += chunk
        *lines, rest = rest.split(b"\n") if b"\n" in chunk else [rest]
        if len(rest) > MAX_REPLY_BYTES:
            raise TooLargeError(MAX_REPLY_BYTES)
        for line in lines:
            yield bytes(line)
    yield bytes(rest)


async def _json_of(response: aiohttp.ClientResponse) -> Json:
    return read_body(response.status, response.headers, await body_of(response, MAX_REPLY_BYTES))
