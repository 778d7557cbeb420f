"""The driver's side."""

from __future__ import annotations

import asyncio
import math
import os
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import cloudpickle

from gaze.evaluation.case import Case
from gaze.evaluation.episodes import Plan, record_failure
from gaze.evaluation.workers.messages import Done, Line, Link, Run, Search, Start, WorkerLostError
from gaze.exceptions import InputError
from gaze.retrieval import Literature
from gaze.trace.recorder import FileSink, Sink
from gaze.values import Json

_TRIES = 3
"""A case that loses this many workers is probably what kills them."""
_FORWARDED = ("OPENAI_", "OPENROUTER_", "GEMINI_", "ANTHROPIC_", "LMSTUDIO_", "GAZE_", "HF_TOKEN")


@dataclass
class _Seat:
    """One worker, and the jobs that it has in hand."""

    link: Link
    jobs: dict[int, tuple[Sink, asyncio.Future[Json]]] = field(default_factory=dict)
    ready: bool = False


class Pool:
    """Keeps `size` workers, and replaces any that is lost. Its cases are then run again."""

    def __init__(
        self, plan: Plan, connect: Callable[[], Awaitable[Link]], size: int, concurrency: int
    ) -> None:
        try:
            pickled = cloudpickle.dumps(plan)
        except Exception as error:  # whatever users' objects raise
            raise InputError(
                f"The benchmark and options must pickle for workers: {error}"
            ) from None
        variables = {k: v for k, v in os.environ.items() if k.startswith(_FORWARDED)}
        self._start = Start(pickled, str(Path.cwd()), variables)
        self._connect, self._size, self._share = connect, size, math.ceil(concurrency / size)
        self._literature = Literature(plan.config.search, plan.config.cache)
        self._free = asyncio.Queue[_Seat | Exception]()
        self._tasks = set[asyncio.Task[None]]()
        self._numbers = count(1)

    async def run(self, case: Case, repeat: int, path: Path) -> Json:
        for _ in range(0 if self._tasks else self._size):
            self._spawn(self._keep_a_worker())
        for _ in range(_TRIES):
            seat, job = await self._free_seat(), next(self._numbers)
            outcome: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
            seat.jobs[job] = FileSink(path), outcome
            seat.link.send(Run(job, case, repeat))
            try:
                return await outcome
            except WorkerLostError as error:
                lost = error
            finally:
                del seat.jobs[job]
                self._free.put_nowait(seat)
        return record_failure(case, repeat, "error", f"{lost} It was tried {_TRIES} times.", path)

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._literature.aclose()

    def _spawn(self, work: Any) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _free_seat(self) -> _Seat:
        while True:
            if isinstance(seat := await self._free.get(), Exception):
                self._free.put_nowait(seat)
                raise seat
            if seat.ready:
                return seat

    async def _keep_a_worker(self) -> None:
        false_starts = 0
        try:
            while True:
                async with aclosing(await self._connect()) as link:
                    seat = _Seat(link)
                    try:
                        await self._serve(seat)
                    except WorkerLostError as error:
                        false_starts = 0 if seat.ready else false_starts + 1
                        self._lose(seat, error)
                        if false_starts == _TRIES:
                            raise
        except Exception as error:
            self._free.put_nowait(error)

    async def _serve(self, seat: _Seat) -> None:
        seat.link.send(self._start)
        while True:
            for message in await seat.link.receive():
                match message:
                    case Done(job=0, error=BaseException() as error):
                        raise error
                    case Done(job=0):
                        seat.ready = True
                        for _ in range(self._share):
                            self._free.put_nowait(seat)
                    case Search():
                        self._spawn(self._search(seat.link, message))
                    case Line() | Done() if message.job in seat.jobs:
                        _deliver(message, *seat.jobs[message.job])

    async def _search(self, link: Link, search: Search) -> None:
        method = getattr(self._literature.excluding(search.excluding), search.method)
        try:
            link.send(Done(search.job, await method(*search.arguments)))
        except Exception as error:
            link.send(Done.raising(search.job, error))

    @staticmethod
    def _lose(seat: _Seat, error: WorkerLostError) -> None:
        seat.ready = False
        for _, outcome in seat.jobs.values():
            if not outcome.done():
                outcome.set_exception(error)


def _deliver(message: Line | Done, write: Sink, outcome: asyncio.Future[Json]) -> None:
    if outcome.done():
        return
    if isinstance(message, Line):
        try:
            write(message.data)
        except OSError as error:
            outcome.set_exception(error)
    elif message.error:
        outcome.set_exception(message.error)
    else:
        outcome.set_result(message.value)
