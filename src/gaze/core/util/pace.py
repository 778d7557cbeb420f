"""This module spaces out a process's requests to one server, from any thread or event loop.

Requests start in the order they came, at least the caller's interval apart. When the server says
429, all wait as long as it asks, and then start a gap apart. The gap shrinks with every success
until it is gone. It doubles while refusals follow one another, but a lone one adds only a quarter:
shared providers refuse some requests at any pace, and those must not slow a run much.
"""

import asyncio
import threading
import time
from weakref import WeakValueDictionary

_FIRST_GAP = 0.004
_LONGEST_GAP = 5.0
_RECOVERY = 0.9


class Pace:
    def __init__(self) -> None:
        self.successes = 0
        self._gap = 0.0
        self._next_start = 0.0
        self._last_start = float("-inf")
        self._lock = threading.Lock()
        self._slowed_at = 0.0
        self._successes_when_slowed = 0
        self._queues = WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Lock]()

    async def wait(self, interval: float = 0) -> float:
        """Wait until a request may start, and return that time."""
        if self._queues or self._claim(interval) > 0:  # Most requests need no queue.
            async with self._queues.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
                while (delay := self._claim(interval)) > 0:  # noqa: ASYNC110
                    await asyncio.sleep(delay)
        return time.monotonic()

    def _claim(self, interval: float) -> float:
        """Take the next start if it is due, and return the seconds that are left until it is."""
        with self._lock:
            now = time.monotonic()
            if (delay := max(self._next_start, self._last_start + interval) - now) <= 0:
                self._last_start, self._next_start = now, now + self._gap
            return delay

    def slow_down(self, started: float, pause: float) -> None:
        now = time.monotonic()
        if started >= self._slowed_at:  # Requests already in flight say nothing of the new gap.
            growth = 2 if self.successes == self._successes_when_slowed else 1.25
            self._gap = min(max(growth * self._gap, _FIRST_GAP), _LONGEST_GAP)
            self._slowed_at, self._successes_when_slowed = now, self.successes
        self._next_start = max(self._next_start, now + pause)

    def speed_up(self) -> None:
        self.successes += 1
        self._gap = self._gap * _RECOVERY if self._gap > _FIRST_GAP / 4 else 0.0


_paces: dict[tuple[str | None, ...], Pace] = {}


def pace_of(*key: str | None) -> Pace:
    return _paces.get(key) or _paces.setdefault(key, Pace())
