"""Requests to one search service: paced, bounded in size and time, and retried.

A request waits its turn twice. The first wait keeps idle connections from piling up. The second
comes just before the bytes leave, because a slow handshake or a busy event loop would otherwise
bunch requests that set out evenly.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from gaze._util.http import Sessions, proxy_for
from gaze._util.values import shorten
from gaze.config import SearchConfig
from gaze.retrieval.hits import BadReplyError, SearchError
from gaze.retrieval.text import plain
from gaze.version import __version__

if TYPE_CHECKING:
    from aiohttp import ClientResponse, ClientSession
    from tenacity import RetryCallState

T = TypeVar("T")

_REPLY_BYTES = 32 * 2**20
_LONGEST_WAIT = 30.0
# The service counts arrivals, and the network does not keep the gaps exact.
_QUEUE_MARGIN, _SEND_MARGIN = 1.12, 1.1


class _TransientError(Exception):
    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class Client:
    def __init__(
        self, name: str, url: str, interval: float, config: SearchConfig, secret: str = ""
    ) -> None:
        self._name, self._url, self._config, self._secret = name, urlsplit(url), config, secret
        self._interval = interval
        self._sessions = Sessions()
        self._queues: WeakKeyDictionary[ClientSession, asyncio.Lock] = WeakKeyDictionary()

    async def get(
        self,
        url: str,
        query: Mapping[str, str],
        parse: Callable[[bytes], T],
        max_bytes: int = _REPLY_BYTES,
    ) -> T:
        """The parsed reply. One that `parse` refuses with `ValueError` is asked for again."""
        from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt

        async def attempt() -> T:
            body = await self._download(url, query, max_bytes)
            try:
                return await asyncio.to_thread(parse, body)
            except ValueError as error:
                cause = error if isinstance(error, BadReplyError) else "it is not valid JSON"
                raise _TransientError(f"its reply is unusable ({cause})") from None

        retrying = AsyncRetrying(
            retry=retry_if_exception_type(_TransientError),
            stop=stop_after_attempt(self._config.max_retries + 1),
            wait=self._backoff,
            reraise=True,
        )
        try:
            return await retrying(attempt)
        except _TransientError as error:
            raise self._outage(str(error)) from None

    async def aclose(self) -> None:
        await self._sessions.aclose()

    async def _download(self, url: str, query: Mapping[str, str], max_bytes: int) -> bytes:
        from aiohttp import ClientError, ClientTimeout

        from gaze.retrieval.pacing import wait_turn

        session = await self._session()
        async with self._queues[session]:  # first come, first served
            await wait_turn(f"queue {self._url.netloc}", self._interval * _QUEUE_MARGIN)
        try:
            async with session.get(
                url,
                params=query,
                headers={"User-Agent": f"gaze/{__version__}"},
                timeout=ClientTimeout(total=self._config.timeout_seconds),
                proxy=proxy_for(url),
                allow_redirects=False,  # one could take the key, or a picture's request, elsewhere
            ) as reply:
                return await self._body(reply, max_bytes)
        except TimeoutError:
            raise _TransientError("it timed out") from None
        except (ClientError, OSError) as error:  # their messages may quote the URL, with its key
            raise _TransientError(f"the connection failed ({type(error).__name__})") from None

    async def _body(self, reply: ClientResponse, max_bytes: int) -> bytes:
        # The body of a refusal is never read: NCBI's names the caller's key or address.
        if reply.status in (408, 429) or reply.status >= 500:
            after = reply.headers.get("Retry-After", "")
            wait = float(after) if after.isdecimal() else 0
            raise _TransientError(f"it answered HTTP {reply.status}", wait)
        if reply.status != 200:
            hint = "; check NCBI_API_KEY" if self._secret and reply.status == 400 else ""
            raise self._outage(f"it answered HTTP {reply.status}{hint}")
        body = bytearray()
        async for chunk in reply.content.iter_chunked(2**16):
            body += chunk
            if len(body) > max_bytes:
                raise self._outage(f"its reply is over {max_bytes:,} bytes")
        return bytes(body)

    def _backoff(self, state: RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        asked = error.retry_after if isinstance(error, _TransientError) else 0
        doubled = self._config.rate_limit_delay_seconds * 2.0 ** min(state.attempt_number - 1, 16)
        return min(max(asked, doubled), _LONGEST_WAIT)

    def _outage(self, cause: str) -> SearchError:
        cause = cause.replace(self._secret, "[key]") if self._secret else cause
        return SearchError(f"{self._name} is unavailable: {shorten(plain(cause), 200)}.")

    async def _session(self) -> ClientSession:
        from aiohttp import TraceConfig

        if (session := await self._sessions.get()) not in self._queues:
            pacing = TraceConfig()
            pacing.on_request_headers_sent.append(self._before_sending)
            pacing.freeze()
            session.trace_configs.append(pacing)
            self._queues[session] = asyncio.Lock()
        return session

    async def _before_sending(self, *_request: object) -> None:
        from gaze.retrieval.pacing import wait_turn

        await wait_turn(f"send {self._url.netloc}", self._interval * _SEND_MARGIN)
