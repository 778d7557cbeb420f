"""The cache keeps replies in memory and on disk, and shares those still being fetched.

On disk the first reply stored for a request is never replaced. A process that fetched another
at the same time uses the stored one, so every arm of an experiment sees the same literature.
"""

import asyncio
import math
import threading
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeAlias

from cachetools import TTLCache

from gaze.core.config import CacheConfig
from gaze.core.errors import InputError
from gaze.literature.database import Format

Fetch: TypeAlias = Callable[[], Awaitable[bytes]]

_FORMAT = Format(
    "search cache", b"GZsc", 1, ("CREATE TABLE replies (request TEXT PRIMARY KEY, reply BLOB)",)
)


class Cache:
    def __init__(self, config: CacheConfig, folder: Path | None) -> None:
        self._config = config
        self._path = folder and folder / "literature.sqlite"
        self._memory: TTLCache[str, bytes] = TTLCache(
            config.max_cache_size, config.cache_duration_seconds
        )
        self._lock = threading.Lock()
        self._pending: dict[tuple[asyncio.AbstractEventLoop, str], asyncio.Task[bytes]] = {}
        if folder and folder.exists() and not folder.is_dir():
            raise InputError(f"cache_dir must be a folder, and {folder} is not.")
        if self._path and _has_content(self._path):
            _FORMAT.check(self._path)

    async def get(self, request: str, fetch: Fetch) -> bytes:
        """Return the reply to a request, calling `fetch` unless it is stored or on its way."""
        with self._lock:
            if (known := self._memory.get(request)) is not None:
                return known
        key = (asyncio.get_running_loop(), request)
        if (task := self._pending.get(key)) is None:

            def forget(task: asyncio.Task[bytes]) -> None:
                del self._pending[key]
                if not task.cancelled():
                    task.exception()  # Otherwise asyncio logs an error that nobody retrieved.

            task = self._pending[key] = asyncio.create_task(self._load(request, fetch))
            task.add_done_callback(forget)
        return await asyncio.shield(task)  # One caller's cancellation must not fail the others.

    async def aclose(self) -> None:
        loop = asyncio.get_running_loop()
        tasks = [task for (owner, _), task in list(self._pending.items()) if owner is loop]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _load(self, request: str, fetch: Fetch) -> bytes:
        if self._path is None:
            reply = await fetch()
        elif (stored := await asyncio.to_thread(_read, self._path, request)) is not None:
            reply = stored
        else:
            reply = await asyncio.to_thread(_write, self._path, request, await fetch())
        with self._lock:
            self._memory.expire()
            if (size := len(self._memory)) >= self._config.max_cache_size:
                for _ in range(math.ceil(size * self._config.evict_ratio)):
                    self._memory.popitem()
            self._memory[request] = reply
        return reply


def _has_content(path: Path) -> bool:
    """Return whether the file has been set up. Another process may have only just created it."""
    return path.is_file() and path.stat().st_size > 0


def _read(path: Path, request: str) -> bytes | None:
    if not _has_content(path):
        return None
    with _FORMAT.open(path) as db:
        row = db.execute("SELECT reply FROM replies WHERE request = ?", (request,)).fetchone()
    return bytes(row[0]) if row else None


def _write(path: Path, request: str, reply: bytes) -> bytes:
    """Store a reply unless there is one already, and return the one that is stored."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make cache_dir {path.parent}: {error.strerror}.") from error
    with _FORMAT.open(path, write=True) as db:
        db.execute("INSERT OR IGNORE INTO replies VALUES (?, ?)", (request, reply))
    return _read(path, request) or reply
