"""Choose whether a run's cases run in this process, in local workers or on a Ray cluster."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from gaze.core.errors import InputError
from gaze.runs.plan import Plan
from gaze.runs.workers.cluster import ActorLink, capacity_of, joined
from gaze.runs.workers.local import ProcessLink
from gaze.runs.workers.pool import Pool
from gaze.runs.workers.worker import Link

Executor: TypeAlias = Plan | Pool
"""Its `run` runs a case, here or in a worker, and returns the outcome once the trace is written."""
IN_FLIGHT = 8
"""Each process runs this many episodes at once, unless `concurrency` is given."""
MAX_WORKERS = 1024


@dataclass(frozen=True)
class Placement:
    """Where episodes run. It cannot change an answer, so a run may resume somewhere else."""

    concurrency: int | None = None
    workers: int | None = None
    ray: str | None = None
    gpus_per_worker: float = 0

    def __post_init__(self) -> None:
        if self.concurrency is not None and self.concurrency < 1:
            raise InputError("concurrency must be at least 1.")
        if self.workers is not None and not 1 <= self.workers <= MAX_WORKERS:
            raise InputError(f"workers must be from 1 to {MAX_WORKERS}.")
        if not self.gpus_per_worker >= 0 or (self.gpus_per_worker and not self.ray):
            raise InputError("gpus_per_worker is a positive number, and needs a Ray cluster.")

    @asynccontextmanager
    async def executor(self, plan: Plan, jobs: int) -> AsyncIterator[tuple[Executor, int]]:
        """Yield an executor for this many episodes, and the number to run at once."""
        if not jobs or (self.ray is None and (self.workers or 1) == 1):
            yield plan, self.concurrency or IN_FLIGHT
            return
        async with AsyncExitStack() as stack:
            size = min(self.workers or MAX_WORKERS, self.concurrency or jobs, jobs)
            connect: Callable[[], Awaitable[Link]] = partial(ProcessLink.open, size)
            if self.ray is not None:
                ray = stack.enter_context(joined(self.ray))
                connect = partial(ActorLink.open, ray, self.gpus_per_worker)
                size = min(size, capacity_of(ray, self.gpus_per_worker))
            concurrency = min(self.concurrency or IN_FLIGHT * size, jobs)
            pool = await stack.enter_async_context(aclosing(Pool(plan, connect, size, concurrency)))
            yield pool, concurrency
