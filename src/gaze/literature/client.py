"""Requests to one search service, which are paced, retried, and limited in size and time.

A request is paced twice. The first wait keeps idle connections from piling up. The second comes
just before the bytes are sent, because a slow handshake or a busy event loop would otherwise
bunch requests that started evenly.
"""

import asyncio
from collections.abc import Callable, Mapping
from typing import TypeVar
from urllib.parse import urlsplit

from gaze.core.config import SearchConfig
from gaze.core.util.http import MAX_REPLY_BYTES, Sessions, TooLargeError, body_of, fetch
from gaze.core.util.pace import pace_of
from gaze.core.util.values import shorten
from gaze.literature.hits import BadReplyError, SearchError
from gaze.literature.text import plain

T = TypeVar("T")

_LONGEST_WAIT = 30.0
# The gaps are widened, because the service counts arrivals and the network may bunch them.
_QUEUE_MARGIN, _SEND_MARGIN = 1.12, 1.1


class _TransientError(Exception):
    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class SearchClient:
    def __init__(
        self, name: str, url: str, gap: float, config: SearchConfig, offline: bool, key: str = ""
    ) -> None:
        self._name, self._config, self._offline, self._key = name, config, offline, key
        self._host, self._gap = urlsplit(url).netloc, gap
        self._sessions = Sessions(self._wait_to_send)

    async def get(
        self,
        url: str,
        query: Mapping[str, str],
        parse: Callable[[bytes], T],
        max_bytes: int = MAX_REPLY_BYTES,
    ) -> T:
        """Return the parsed reply, asking again if `parse` refuses it with a `ValueError`."""
        if self._offline:
            raise SearchError("This search is unavailable: it is offline, and not in the cache.")
        retries, backoff = self._config.max_retries, self._config.rate_limit_delay_seconds
        while True:
            try:
                return await _parsed(parse, await self._download(url, query, max_bytes))
            except _TransientError as error:
                if not retries:
                    raise self._outage(str(error)) from None
                await asyncio.sleep(min(max(error.retry_after, backoff), _LONGEST_WAIT))
            retries, backoff = retries - 1, 2 * backoff

    async def aclose(self) -> None:
        await self._sessions.aclose()

    async def _download(self, url: str, query: Mapping[str, str], max_bytes: int) -> bytes:
        from aiohttp import ClientError

        await pace_of("queue", self._host).wait(self._gap * _QUEUE_MARGIN)
        seconds = self._config.timeout_seconds
        try:
            async with await fetch(self._sessions, url, seconds, query=query) as reply:
                # The body of a refusal is never read: NCBI's names the caller's key or address.
                if reply.status == 200:
                    return await body_of(reply, max_bytes)
        except TooLargeError:
            raise self._outage(f"its reply is over {max_bytes:,} bytes") from None
        except TimeoutError:
            raise _TransientError("it timed out") from None
        except (ClientError, OSError) as error:  # Their messages may quote the URL, with its key.
            raise _TransientError(f"the connection failed ({type(error).__name__})") from None
        cause, after = f"it answered HTTP {reply.status}", reply.headers.get("Retry-After", "")
        if reply.status in (408, 429) or reply.status >= 500:
            raise _TransientError(cause, float(after) if after.isdecimal() else 0)
        hint = "; check NCBI_API_KEY" if self._key and reply.status == 400 else ""
        raise self._outage(cause + hint)

    async def _wait_to_send(self, *_request: object) -> None:
        await pace_of("send", self._host).wait(self._gap * _SEND_MARGIN)

    def _outage(self, cause: str) -> SearchError:
        cause = cause.replace(self._key, "[key]") if self._key else cause
        return SearchError(f"{self._name} is unavailable: {shorten(plain(cause), 200)}.")


async def _parsed(parse: Callable[[bytes], T], body: bytes) -> T:
    try:
        return await asyncio.to_thread(parse, body)
    except ValueError as error:
        cause = error if isinstance(error, BadReplyError) else "it is not valid JSON"
        raise _TransientError(f"its reply is unusable ({cause})") from None
