"""A worker runs the cases that the driver sends, and sends back the lines of their traces."""

from __future__ import annotations

import asyncio
import os
import pickle
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Protocol, Self, TypeAlias

from gaze.agent.trace.events import Outcome
from gaze.core.config import SearchConfig
from gaze.core.errors import GazeError
from gaze.core.util.process import configure_process
from gaze.literature import Literature
from gaze.runs.plan import Plan
from gaze.scoring.case import Case


@dataclass(frozen=True)
class Configure:
    """The driver's first message. The plan is pickled apart, as it may need `folder` to load."""

    plan: bytes
    folder: str
    variables: dict[str, str]


@dataclass(frozen=True)
class RunCase:
    job: int
    case: Case
    repeat: int


@dataclass(frozen=True)
class Line:
    """The next line of a job's trace."""

    job: int
    data: bytes


@dataclass(frozen=True)
class Search:
    """A worker's call to a method of the driver's `Literature`."""

    job: int
    excluding: tuple[str, ...]
    method: str
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class Done:
    """The end of a `RunCase` or a `Search`, or of `Configure`, which is job 0."""

    job: int
    value: Any = None
    error: BaseException | None = None

    @classmethod
    def raising(cls, job: int, error: BaseException) -> Done:
        try:
            return cls(job, error=pickle.loads(pickle.dumps(error)))
        except Exception:  # A user's exception may not survive pickling.
            return cls(job, error=GazeError(f"{type(error).__name__}: {error}"))


WorkerMessage: TypeAlias = Configure | RunCase | Line | Search | Done


class WorkerLostError(GazeError):
    """A worker's process or machine has gone."""


class Link(Protocol):
    """The driver's end of a connection to one worker."""

    def send(self, message: WorkerMessage) -> None: ...

    async def receive(self) -> list[WorkerMessage]:
        """Return the worker's next messages in order, or raise `WorkerLostError` if it is gone."""

    async def aclose(self) -> None:
        """End the worker."""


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

    async def _run(self, run: RunCase) -> Outcome:
        return await self._plan.run(
            run.case, run.repeat, lambda line: self._outbox.put_nowait(Line(run.job, line))
        )

    async def _ask(self, excluding: tuple[str, ...], method: str, *arguments: Any) -> Any:
        job = next(self._numbers)
        answer = self._searches[job] = asyncio.get_running_loop().create_future()
        self._outbox.put_nowait(Search(job, excluding, method, arguments))
        done = await asyncio.shield(answer)
        if done.error:
            raise done.error
        return done.value


@dataclass(eq=False)
class RemoteLiterature(Literature):
    """A worker's stand-in for `Literature`, which asks the driver to make each search."""

    config: SearchConfig
    ask: Callable[..., Awaitable[Any]]
    excluded: tuple[str, ...] = ()

    def excluding(self, ids: Iterable[str]) -> Self:
        return replace(self, excluded=(*self.excluded, *ids))

    async def search_articles(
        self, query: str, search_type: Any = "general", limit: int = 5
    ) -> Any:
        return await self.ask(self.excluded, "search_articles", query, search_type, limit)

    async def search_images(
        self, query: str, modality: Any = "any", body_part: Any = "any", limit: int = 5
    ) -> Any:
        return await self.ask(self.excluded, "search_images", query, modality, body_part, limit)

    async def fetch_picture(self, hit: Any) -> Any:
        return await self.ask(self.excluded, "fetch_picture", hit)

    async def aclose(self) -> None:
        pass
