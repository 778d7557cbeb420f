"""HTTP connections that follow the event loop and honour the proxy variables."""

from __future__ import annotations

import asyncio
import ipaddress
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

if TYPE_CHECKING:
    import aiohttp

_UNCLOSED: set[aiohttp.ClientSession] = set()
"""Keeps a dropped session from the collector, where it would complain, until it has been closed."""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names for a URL. Loopback never goes through one."""
    parts = urlsplit(url)
    if is_loopback(parts.hostname or ""):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


class Sessions:
    """One aiohttp session for each event loop, made at first use.

    Each is held by a suspended async generator. A loop finalises those as it shuts down, so a
    program that calls `asyncio.run` twice, or never closes its processor, leaks nothing.
    """

    def __init__(self) -> None:
        self._open: dict[Any, tuple[aiohttp.ClientSession, AsyncGenerator[Any, None]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Sessions, ()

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

        connector = aiohttp.TCPConnector(limit=0)
        session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        _UNCLOSED.add(session)
        try:
            yield session
        finally:
            self._open.pop(loop, None)
            _UNCLOSED.discard(session)
            await session.close()
