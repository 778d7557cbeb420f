"""One pace for all the requests that a process sends to a server.

There is no limit until the server says 429. Then everyone waits as long as it asks, and
requests start a gap apart. The gap doubles each time that it proves too short, and shrinks with
every success until it is gone.
"""

from __future__ import annotations

import asyncio
import time
from functools import cache

_FIRST_GAP = 0.02
_LONGEST_GAP = 5.0
_RECOVERY = 0.9


class Pace:
    def __init__(self) -> None:
        self._gap = 0.0
        self._next_start = 0.0
        self._slowed_at = 0.0

    async def wait(self) -> float:
        """Return, when a request may start, the time."""
        while (now := time.monotonic()) < self._next_start:  # noqa: ASYNC110 (spans event loops)
            await asyncio.sleep(self._next_start - now)
        self._next_start = now + self._gap
        return now

    def slow_down(self, started: float, pause: float) -> None:
        now = time.monotonic()
        if started >= self._slowed_at:  # requests already in flight say nothing of the new gap
            self._gap, self._slowed_at = min(max(2 * self._gap, _FIRST_GAP), _LONGEST_GAP), now
        self._next_start = max(self._next_start, now + pause)

    def speed_up(self) -> None:
        self._gap = self._gap * _RECOVERY if self._gap > _FIRST_GAP / 10 else 0.0


@cache
def pace_of(_url: str, _model: str | None) -> Pace:
    return Pace()
