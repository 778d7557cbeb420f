"""This module sends HTTP requests with limits on size and time, through the user's proxy if any."""

from __future__ import annotations

import asyncio
import ipaddress
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from gaze.version import __version__

if TYPE_CHECKING:
    import aiohttp

MAX_REPLY_BYTES = 32 * 2**20
_CONNECT_SECONDS = 30.0
_UNCLOSED: set[aiohttp.ClientSession] = set()
"""Sessions are held until closed, because aiohttp warns when an open one is garbage-collected."""


class TooLargeError(ValueError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"its reply is over the limit of {limit:,} bytes")


async def fetch(
    sessions: Sessions,
    url: str,
    seconds: float,
    *,
    query: Mapping[str, str] | None = None,
    data: bytes | None = None,
    headers: Mapping[str, str] | None = None,
    redirects: bool = False,
) -> aiohttp.ClientResponse:
    """Send a GET, or POST `data`. Read the reply within `async with`; `seconds` covers that too.

    Redirects are off by default, because one could take a key to another host.
    """
    return await (await sessions.get()).request(
        "GET" if data is None else "POST",
        url,
        params=query,
        data=data,
        headers=headers,
        proxy=proxy_for(url),
        allow_redirects=redirects,
        timeout=_timeout(seconds),
    )


@lru_cache(maxsize=16)
def _timeout(seconds: float) -> aiohttp.ClientTimeout:
    from aiohttp import ClientTimeout

    return ClientTimeout(total=seconds, sock_connect=_CONNECT_SECONDS)


async def body_of(reply: aiohttp.ClientResponse, max_bytes: int) -> bytes:
    body = bytearray()
    async for chunk in reply.content.iter_any():
        body += chunk
        if len(body) > max_bytes:
            raise TooLargeError(max_bytes)
    return bytes(body)


@lru_cache(maxsize=64)
def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def proxy_for(url: str) -> str | None:
    """Return the proxy that the environment names for a URL. Loopback addresses never use one."""
    if is_loopback(url):
        return None
    from urllib.request import getproxies, proxy_bypass

    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


class Sessions:
    """This keeps one aiohttp session for each event loop, and makes it at first use.

    Each is held by a suspended async generator. A loop finalises those as it shuts down, so a
    program that calls `asyncio.run` twice, or never closes its processor, leaks nothing.
    """

    def __init__(self, before_sending: Callable[..., Awaitable[object]] | None = None) -> None:
        self._before_sending = before_sending
        self._open: dict[Any, tuple[aiohttp.ClientSession, AsyncGenerator[Any, None]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Sessions, (self._before_sending,)

    async def get(self) -> aiohttp.ClientSession:
        loop = asyncio.get_running_loop()
        if loop not in self._open:
            holder = self._hold(loop)
            self._open[loop] = await anext(holder), holder
        return self._open[loop][0]

    async def aclose(self) -> None:
        if held := self._open.get(asyncio.get_running_loop()):
            await held[1].aclose()

    async def _hold(self, loop: object) -> AsyncGenerator[aiohttp.ClientSession, None]:
        import aiohttp

        hooks = aiohttp.TraceConfig()
        if self._before_sending:
            hooks.on_request_headers_sent.append(self._before_sending)
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            headers={"User-Agent": f"gaze/{__version__}"},
            cookie_jar=aiohttp.DummyCookieJar(),
            trace_configs=[hooks] if self._before_sending else None,
        )
        _UNCLOSED.add(session)
        try:
            yield session
        finally:
            self._open.pop(loop, None)
            _UNCLOSED.discard(session)
            await session.close()
