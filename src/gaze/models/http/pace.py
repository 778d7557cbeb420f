"""One pace for all the requests that a process sends to a model on a server.

There is no limit until the server says 429. Then everyone waits as long as it asks, and
requests start a gap apart, in the order they came. The gap shrinks with every success until it is
gone. It doubles while refusals follow one another, but a lone one adds only a quarter: shared
providers refuse some requests at any pace, and those must not bring a run to a crawl.
"""

from __future__ import annotations

import asyncio
import time
from functools import cache
from weakref import WeakValueDictionary

_FIRST_GAP = 0.004
_LONGEST_GAP = 5.0
_RECOVERY = 0.9


class Pace:
    def __init__(self) -> None:
        self.successes = 0
        self._gap = 0.0
        self._next_start = 0.0
        self._slowed_at = 0.0
        self._successes_when_slowed = 0
        self._queues = WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Lock]()

    async def wait(self) -> float:
        """Return, when a request may start, the time."""
        async with self._queues.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            while (now := time.monotonic()) < self._next_start:  # noqa: ASYNC110 (spans loops)
                await asyncio.sleep(self._next_start - now)
            self._next_start = now + self._gap
        return now

    def slow_down(self, started: float, pause: float) -> None:
        now = time.monotonic()
        if started >= self._slowed_at:  # requests already in flight say nothing of the new gap
            growth = 2 if self.successes == self._successes_when_slowed else 1.25
            self._gap = min(max(growth * self._gap, _FIRST_GAP), _LONGEST_GAP)
            self._slowed_at, self._successes_when_slowed = now, self.successes
        self._next_start = max(self._next_start, now + pause)

    def speed_up(self) -> None:
        self.successes += 1
        self._gap = self._gap * _RECOVERY if self._gap > _FIRST_GAP / 4 else 0.0


@cache
def pace_of(_url: str, _model: str | None) -> Pace:
    return Pace()
