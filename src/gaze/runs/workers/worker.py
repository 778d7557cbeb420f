"""A worker runs the cases that the driver sends, and sends back the lines of their traces."""

import asyncio
import copy
import os
import pickle
from collections.abc import Awaitable, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any, Self

from gaze.core.config import SearchConfig
from gaze.core.errors import GazeError
from gaze.core.util.process import configure_process
from gaze.literature import Literature
from gaze.runs.plan import Plan
from gaze.runs.workers.messages import Configure, Done, Line, RunCase, Search, WorkerMessage


class Worker:
    """Messages go in through `put` and come out through `take`, both on one event loop."""

    def __init__(self) -> None:
        configure_process()  # A worker has a process to itself, locally or as a Ray actor.
        self._outbox = asyncio.Queue[WorkerMessage]()
        self._tasks = set[asyncio.Task[None]]()
        self._searches: dict[int, asyncio.Future[Done]] = {}
        self._numbers = count(1)

    async def put(self, message: WorkerMessage) -> None:
        match message:
            case Configure():
                self._spawn(0, self._start(message))
            case RunCase():
                self._spawn(message.job, self._run(message))
            case Done():
                self._searches.pop(message.job).set_result(message)

    async def take(self) -> list[WorkerMessage]:
        first = await self._outbox.get()
        return [first, *(self._outbox.get_nowait() for _ in range(self._outbox.qsize()))]

    def _spawn(self, job: int, work: Awaitable[Any]) -> None:
        async def report() -> None:
            try:
                self._outbox.put_nowait(Done(job, await work))
            except Exception as error:
                self._outbox.put_nowait(Done.raising(job, error))
            except asyncio.CancelledError:  # Only a user's code can have cancelled it.
                self._outbox.put_nowait(Done(job, error=GazeError("A case was cancelled.")))

        self._tasks.add(task := asyncio.create_task(report()))
        task.add_done_callback(self._tasks.discard)

    async def _start(self, start: Configure) -> None:
        os.environ.update(start.variables)
        with suppress(OSError):  # Another machine may not have this folder.
            os.chdir(start.folder)
        plan: Plan = pickle.loads(start.plan)
        literature = RemoteLiterature(plan.harness.setup.search, self._ask)
        self._plan = replace(plan, harness=replace(plan.harness, literature=literature))

    async def _run(self, run: RunCase) -> Any:
        def send(line: bytes) -> None:
            self._outbox.put_nowait(Line(run.job, line))

        return await self._plan.run(run.case, run.repeat, send)

    async def _ask(self, excluding: tuple[str, ...], method: str, *arguments: Any) -> Any:
        job = next(self._numbers)
        answer = self._searches[job] = asyncio.get_running_loop().create_future()
        self._outbox.put_nowait(Search(job, excluding, method, arguments))
        done = await asyncio.shield(answer)
        if done.error:
            raise done.error
        return done.value


class RemoteLiterature(Literature):
    """A worker's stand-in for `Literature`, which asks the driver to make each search."""

    def __init__(self, config: SearchConfig, ask: Any = None) -> None:
        self.config, self._ask = config, ask
        self._excluding: tuple[str, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteLiterature, (self.config,)

    def excluding(self, ids: Iterable[str]) -> Self:
        guarded = copy.copy(self)
        guarded._excluding = (*self._excluding, *ids)
        return guarded

    async def search_articles(
        self, query: str, search_type: Any = "general", limit: int = 5
    ) -> Any:
        return await self._ask(self._excluding, "search_articles", query, search_type, limit)

    async def search_images(
        self, query: str, modality: Any = "any", body_part: Any = "any", limit: int = 5
    ) -> Any:
        return await self._ask(self._excluding, "search_images", query, modality, body_part, limit)

    async def fetch_picture(self, hit: Any) -> Any:
        return await self._ask(self._excluding, "fetch_picture", hit)

    async def aclose(self) -> None:
        pass
