"""The driver and a worker exchange these messages."""

from __future__ import annotations

import pickle
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from gaze.core.errors import GazeError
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
