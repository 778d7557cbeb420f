"""Many requests against a rate limit. The server is made up, and neither it nor time is real."""

import asyncio
import json
import random
import selectors
from contextlib import aclosing, nullcontext
from types import SimpleNamespace

import aiohttp
import pytest
from servers import HELLO
from support import completion

import gaze
from gaze.core.util import pace

LATENCY = 0.1


class Skipping(selectors.DefaultSelector):
    """Where a loop would wait, its time jumps."""

    now = 0.0

    def select(self, timeout=None):
        self.now += (timeout or 0) + 1e-9
        return super().select(0)


class Limited:
    """Takes a request every `gap` seconds, and refuses the rest with no `Retry-After`."""

    def __init__(self, clock):
        self.clock, self.gap, self.free_at, self.refusals = clock, 1.0, 0.0, 0

    async def request(self, *_arguments, **_options):
        if refused := self.clock() < self.free_at:
            self.refusals += 1
        else:
            self.free_at = self.clock() + self.gap
        await asyncio.sleep(LATENCY)

        async def chunks():
            yield json.dumps({"error": "Slow down"} if refused else completion("Hi.")).encode()

        content = SimpleNamespace(iter_any=chunks)
        return nullcontext(
            SimpleNamespace(status=429 if refused else 200, headers={}, content=content)
        )

    async def seconds_for(self, count, at_once):
        async def worker():
            async with aclosing(gaze.OpenAIAdapter("a", base_url="http://localhost/v1")) as adapter:
                for _ in range(count // at_once):
                    assert (await adapter.generate_chat(HELLO, 9, 0))[0] == "Hi."

        start = self.clock()
        await asyncio.gather(*(worker() for _ in range(at_once)))
        return self.clock() - start


@pytest.fixture
def runner(monkeypatch):
    selector = Skipping()
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selector)) as runner:
        clock = runner.get_loop().time = lambda: selector.now
        monkeypatch.setattr(pace, "time", SimpleNamespace(monotonic=clock))
        pace._paces.clear()
        yield runner
    pace._paces.clear()


def test_requests_slow_down_together_and_speed_up_again(runner, monkeypatch):
    server = Limited(runner.get_loop().time)
    monkeypatch.setattr(aiohttp.ClientSession, "request", server.request)
    monkeypatch.setattr(random, "uniform", random.Random(0).uniform)

    assert 199 < runner.run(server.seconds_for(200, at_once=20)) < 300
    assert server.refusals < 200
    server.gap = server.free_at = 0
    runner.run(server.seconds_for(100, at_once=20))
    assert runner.run(server.seconds_for(20, at_once=20)) == pytest.approx(LATENCY, abs=1e-3)
