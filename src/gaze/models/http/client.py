"""Requests to one server, tried again for as long as that may help."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from typing import TypeVar

import aiohttp
import tenacity

from gaze._util.http import Sessions, proxy_for
from gaze._util.values import Json, dumps, shorten
from gaze.exceptions import APIError, ContextOverflowError, FatalAPIError, ModelSetupError
from gaze.models.http.endpoint import Endpoint
from gaze.models.http.faults import FaultError, Kind, read_body
from gaze.models.http.pace import pace_of
from gaze.models.http.replies import choice_in, first_choice
from gaze.models.profiles import Profile
from gaze.version import __version__

T = TypeVar("T")

MAX_REPLY_BYTES = 32 * 2**20
LONGEST_WAIT = 300.0
"""A server that asks for a longer wait, in seconds, has run out of quota for now."""

_CONNECT_TIMEOUT = 30.0
_PATIENCE = 4
"""How many times its attempts a request may make against a rate limit that lets others pass."""

_ERRORS = {Kind.OVERFLOW: ContextOverflowError, Kind.FATAL: FatalAPIError}
_TRANSPORT_ERRORS = (aiohttp.ClientError, TimeoutError, OSError)


class Client:
    def __init__(self, endpoint: Endpoint, model_name: str | None) -> None:
        if endpoint.missing:
            raise ModelSetupError(endpoint.missing, model_name)
        self.base_url = endpoint.url
        self._endpoint, self._model_name = endpoint, model_name
        self._proxy = proxy_for(endpoint.url)
        if self._proxy and not self._proxy.lower().startswith(("http://", "https://")):
            message = "The proxy variables must name an http:// or https:// proxy."
            raise ModelSetupError(message, model_name)
        self._sessions = Sessions()
        self._has_answered = False

    async def call(
        self, path: str, body: Json | None, profile: Profile, read: Callable[[Json], T]
    ) -> tuple[T, list[str]]:
        """What `read` makes of the reply, and the faults that were retried to get it."""

        async def attempt() -> T:
            async with await self._send(path, body, profile) as response:
                return read(await _body_of(response))

        return await self._persist(attempt, profile)

    async def events(self, path: str, body: Json, profile: Profile) -> AsyncGenerator[Json, None]:
        """A stream of server-sent events. Once it has begun, a fault is not retried."""

        async def attempt() -> aiohttp.ClientResponse | Json:
            response = await self._send(path, body, profile)
            if response.status == 200 and response.content_type == "text/event-stream":
                return response
            async with response:
                return {"choices": [first_choice(await _body_of(response))]}

        response, _ = await self._persist(attempt, profile)
        if isinstance(response, dict):  # a server that cannot stream sends all at once
            yield response
            return
        try:
            async with response:
                async for event in _events_of(response):
                    yield event
        except (FaultError, *_TRANSPORT_ERRORS) as error:
            raise self._error(self._as_fault(error, profile), 1) from None

    async def aclose(self) -> None:
        await self._sessions.aclose()

    async def _send(self, path: str, body: Json | None, profile: Profile) -> aiohttp.ClientResponse:
        headers = {"Content-Type": "application/json", "User-Agent": f"gaze/{__version__}"}
        if self._endpoint.key:
            headers["Authorization"] = f"Bearer {self._endpoint.key}"
        session = await self._sessions.get()
        response = await session.request(
            "GET" if body is None else "POST",
            f"{self.base_url}/{path}",
            data=None if body is None else dumps(body),
            headers=headers,
            proxy=self._proxy,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(total=profile.timeout, sock_connect=_CONNECT_TIMEOUT),
        )
        self._has_answered = True
        return response

    async def _persist(
        self, attempt: Callable[[], Awaitable[T]], profile: Profile
    ) -> tuple[T, list[str]]:
        pace, faults = pace_of(self.base_url, self._model_name), list[FaultError]()
        jitter = tenacity.wait_random_exponential(profile.first_delay, max=30)
        spent, served, most_retries = 0, pace.successes, _PATIENCE * (profile.attempts - 1)

        async def paced() -> T:
            nonlocal spent, served
            started = await pace.wait()
            try:
                result = await attempt()
            except (FaultError, *_TRANSPORT_ERRORS) as error:
                faults.append(fault := self._as_fault(error, profile))
                if fault.kind is Kind.RATE:
                    pace.slow_down(started, fault.wait or 0)
                # Losing a race for a server that is serving others says little against it.
                spent += fault.kind is not Kind.RATE or pace.successes == served
                served = pace.successes
                raise fault from None
            pace.speed_up()
            return result

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(_may_pass),
            stop=lambda _: spent >= profile.attempts or len(faults) > most_retries,
            wait=lambda state: (faults[-1].wait or 0) + jitter(state),
            reraise=True,
        )
        try:
            result: T = await retrying(paced)
        except FaultError as fault:
            raise self._error(fault, len(faults)) from None
        return result, [
            f"retried after {shorten(self._endpoint.redact(str(f)), 200)}" for f in faults
        ]

    def _as_fault(self, error: BaseException, profile: Profile) -> FaultError:
        if isinstance(error, FaultError):
            if (error.wait or 0) <= LONGEST_WAIT or not _may_pass(error):
                return error
            return FaultError(Kind.FATAL, f"{error} It asks for {error.wait:.0f} s.", error.status)
        if isinstance(error, aiohttp.ClientHttpProxyError):
            kind = Kind.FATAL if error.status in (401, 403, 407) else Kind.PASSING
            return FaultError(kind, f"the proxy answered HTTP {error.status}")
        if _unreachable(error) and not self._has_answered:
            return FaultError(Kind.FATAL, f"{error}. Is the server running at that address?")
        if isinstance(error, TimeoutError):
            return FaultError(Kind.PASSING, f"a time-out of {profile.timeout:g} s")
        return FaultError(Kind.PASSING, f"a broken connection ({type(error).__name__})")

    def _error(self, fault: FaultError, attempts: int) -> APIError:
        tries = f" after {attempts} attempts" if attempts > 1 else ""
        quoted = shorten(self._endpoint.redact(str(fault)), 700)
        if fault.status == 401 and not self._endpoint.key:
            quoted += " (No key was sent. Give this server's own as api_key= or GAZE_API_KEY.)"
        kind = _ERRORS.get(fault.kind, APIError)
        return kind(f"{self.base_url} failed{tries}: {quoted}", self._model_name, fault.status)


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, FaultError) and error.kind in (Kind.PASSING, Kind.RATE)


def _unreachable(error: BaseException) -> bool:
    """Whether nothing took the connection. Something that drops it is at least there."""
    if isinstance(error, aiohttp.ClientConnectorError):
        return not isinstance(error.__cause__, ConnectionResetError)
    return isinstance(error, aiohttp.ConnectionTimeoutError)


async def _events_of(response: aiohttp.ClientResponse) -> AsyncIterator[Json]:
    finished = False
    async for line in _lines_of(response):
        field, _, data = map(bytes.strip, line.partition(b":"))
        if field != b"data" or not data:
            continue
        if data == b"[DONE]":
            return
        yield (event := read_body(200, {}, data))
        finished = finished or bool(choice_in(event).get("finish_reason"))
    if not finished:
        raise FaultError(Kind.PASSING, "the stream stopped before the end of the reply", 200)


async def _lines_of(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    """aiohttp's own reader refuses a line as long as a large thought signature."""
    rest = b""
    async for chunk in response.content.iter_any():
        *lines, rest = (rest + chunk).split(b"\n")
        _check_size(len(rest), response)
        for line in lines:
            yield line
    yield rest


def _check_size(size: int, response: aiohttp.ClientResponse) -> None:
    if size > MAX_REPLY_BYTES:
        message = f"its reply is over the limit of {MAX_REPLY_BYTES:,} bytes"
        raise FaultError(Kind.REFUSED, message, response.status)


async def _body_of(response: aiohttp.ClientResponse) -> Json:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        _check_size(len(body), response)
    return read_body(response.status, response.headers, bytes(body))
