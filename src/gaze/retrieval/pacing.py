"""One rate limiter for each host, shared by every thread and event loop of the process."""

from __future__ import annotations

import asyncio
import math
import threading
import time

from pyrate_limiter import InMemoryBucket, Rate, RateItem

_buckets: dict[str, InMemoryBucket] = {}
_lock = threading.Lock()


async def wait_turn(name: str, interval: float) -> None:
    """Return no sooner than `interval` seconds after the last turn of this name was taken."""
    while interval and (delay := _take(name, Rate(1, math.ceil(interval * 1000)))):  # noqa: ASYNC110
        await asyncio.sleep(delay)


def _take(name: str, rate: Rate) -> float:
    with _lock:
        if (bucket := _buckets.get(name)) is None:
            bucket = _buckets[name] = InMemoryBucket([rate])
        bucket.rates = [rate]  # callers share a host's history, but may differ in their allowance
        now = RateItem(name, time.monotonic_ns() // 1_000_000)
        bucket.leak(now.timestamp)
        if bucket.put(now):
            return 0
        milliseconds = bucket.waiting(now)
        assert isinstance(milliseconds, int)  # only remote buckets answer asynchronously
        return max(milliseconds, 1) / 1000
