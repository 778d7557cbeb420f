"""The driver's pool hands cases to workers, writes their traces and makes their searches."""

import asyncio
import math
import os
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, cast

import cloudpickle

from gaze.agent.trace.events import Outcome
from gaze.agent.trace.recorder import FileSink, Sink
from gaze.core.errors import InputError
from gaze.core.types import Cause
from gaze.core.util.values import loads
from gaze.runs.budget import keep_attempt
from gaze.runs.plan import Plan, record_failure
from gaze.runs.workers.worker import (
    Configure,
    Done,
    Line,
    Link,
    RunCase,
    Search,
    WorkerLostError,
)
from gaze.scoring.case import Case

_TRIES = 3
"""A case's last try has a worker to itself, so it never fails for what a neighbour does."""
_FORWARDED_VARIABLES = (
    *("OPENAI_", "OPENROUTER_", "GEMINI_", "ANTHROPIC_", "LMSTUDIO_", "GAZE_", "HF_TOKEN"),
    *("AZURE_OPENAI_", "GOOGLE_API_KEY", "GOOGLE_GEMINI_"),
)


@dataclass(eq=False)
class _WorkerState:
    """One worker, and the jobs that it is running."""

    link: Link
    jobs: dict[int, tuple[Sink, asyncio.Future[Outcome]]] = field(default_factory=dict)
    alone: bool = False
    """Whether its job is on its last try."""


class Pool:
    """A pool of `size` workers. One that is lost is replaced, and its cases are run again."""

    def __init__(
        self, plan: Plan, connect: Callable[[], Awaitable[Link]], size: int, concurrency: int
    ) -> None:
        harness = plan.harness
        self._listener, self._literature = harness.on_event, harness.literature
        # The driver keeps these two, and each worker makes itself a stand-in for the literature.
        remote = replace(harness, literature=cast("Any", None), on_event=None)
        try:
            pickled = cloudpickle.dumps(replace(plan, harness=remote))
        except Exception as error:  # A user's object may raise anything as it is pickled.
            raise InputError(
                f"The benchmark and options must pickle for workers: {error}"
            ) from None
        variables = {k: v for k, v in os.environ.items() if k.startswith(_FORWARDED_VARIABLES)}
        self._start = Configure(pickled, str(Path.cwd()), variables)
        self._connect, self._size, self._share = connect, size, math.ceil(concurrency / size)
        self._workers = set[_WorkerState]()
        self._queue, self._changed = asyncio.Lock(), asyncio.Event()
        self._failure: Exception | None = None
        self._tasks = set[asyncio.Task[None]]()
        self._numbers = count(1)

    async def run(self, case: Case, repeat: int, path: Path) -> Outcome:
        if not self._tasks:  # The workers start with the first case.
            for _ in range(self._size):
                self._spawn(self._maintain_worker())
        for tries in range(1, _TRIES + 1):
            worker, job = await self._free_worker(alone=tries == _TRIES), next(self._numbers)
            outcome: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
            worker.jobs[job] = self._sink(path), outcome
            try:
                worker.link.send(RunCase(job, case, repeat))
                return await outcome
            except WorkerLostError as error:
                lost = error
                keep_attempt(path)
            finally:
                del worker.jobs[job]
                self._changed.set()
        message = f"{lost} It was tried {_TRIES} times."
        return record_failure(case, repeat, Cause.ERROR, message, path)

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _spawn(self, work: Any) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    def _sink(self, path: Path) -> Sink:
        write, listener = FileSink(path), self._listener

        def record(line: bytes) -> None:
            write(line)
            if listener is not None:
                listener(loads(line))

        return record

    async def _free_worker(self, *, alone: bool) -> _WorkerState:
        """Wait for the least busy worker with room. Cases queue, so a last try is never starved."""
        room = 1 if alone else self._share
        async with self._queue:
            while self._failure is None:
                shared = (worker for worker in self._workers if not (worker.alone and worker.jobs))
                worker = min(shared, key=lambda each: len(each.jobs), default=None)
                if worker and len(worker.jobs) < room:
                    worker.alone = alone
                    return worker
                self._changed.clear()
                await self._changed.wait()
            raise self._failure

    async def _maintain_worker(self) -> None:
        failed_starts = 0
        try:
            while True:
                async with aclosing(await self._connect()) as link:
                    worker = _WorkerState(link)
                    try:
                        await self._serve(worker)
                    except Exception as error:
                        failed_starts = 0 if worker in self._workers else failed_starts + 1
                        self._lose(worker, error)
                        if failed_starts == _TRIES or not isinstance(error, WorkerLostError):
                            raise
        except Exception as error:
            self._failure = error
            self._changed.set()

    async def _serve(self, worker: _WorkerState) -> None:
        worker.link.send(self._start)
        while True:
            for message in await worker.link.receive():
                match message:
                    case Done(job=0, error=BaseException() as error):
                        raise error
                    case Done(job=0):
                        self._workers.add(worker)
                        self._changed.set()
                    case Search():
                        self._spawn(self._search(worker.link, message))
                    case Line() | Done() if message.job in worker.jobs:
                        _deliver(message, *worker.jobs[message.job])

    async def _search(self, link: Link, search: Search) -> None:
        method = getattr(self._literature.excluding(search.excluding), search.method)
        try:
            link.send(Done(search.job, await method(*search.arguments)))
        except Exception as error:
            link.send(Done.raising(search.job, error))

    def _lose(self, worker: _WorkerState, error: Exception) -> None:
        self._workers.discard(worker)
        for _, outcome in worker.jobs.values():
            if not outcome.done():
                outcome.set_exception(error)


def _deliver(message: Line | Done, write: Sink, outcome: asyncio.Future[Outcome]) -> None:
    if outcome.done():
        return
    if isinstance(message, Line):
        try:
            write(message.data)
        except Exception as error:  # The disk may be full, or a listener may raise anything.
            outcome.set_exception(error)
    elif message.error:
        outcome.set_exception(message.error)
    else:
        outcome.set_result(message.value)
