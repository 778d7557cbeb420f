"""What every format is given."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from gaze.agent.trace import Trace
from gaze.agent.trace.events import Answered
from gaze.core.errors import InputError
from gaze.core.util.values import Json
from gaze.runs.episodes import StoredEpisode

_Made = TypeVar("_Made")


class UnsuitableError(Exception):
    """Why a format cannot hold one episode. The others are still exported."""


@dataclass(frozen=True)
class Job:
    episodes: Sequence[StoredEpisode]
    out: Path
    images: Path | None
    model: str | None
    arm: str | None
    skipped: list[Json] = field(default_factory=list)

    def each_answered(self, convert: Callable[[StoredEpisode, Trace], _Made]) -> Iterator[_Made]:
        """Convert one trace at a time."""
        return self.each(lambda episode: convert(episode, answered_trace(episode)))

    def each(self, convert: Callable[[StoredEpisode], _Made]) -> Iterator[_Made]:
        """Notes the episodes that must be left out."""
        for episode in self.episodes:
            try:
                yield convert(episode)
            except UnsuitableError as reason:
                row = episode.row
                self.skipped.append(
                    {"id": row.case.id, "repeat": row.repeat, "reason": str(reason)}
                )
        if len(self.skipped) == len(self.episodes):
            first = self.skipped[0]
            others = f", nor can the other {len(self.skipped) - 1}" if self.skipped[1:] else ""
            raise InputError(f"{first['id']} cannot be exported{others}: {first['reason']}.")


def answered_trace(episode: StoredEpisode) -> Trace:
    if episode.row.prediction is None:
        raise UnsuitableError(f"it has no answer ({episode.row.cause})")
    if not isinstance((trace := episode.trace()).record.outcome, Answered):
        raise InputError(f"{episode.path} stops before the answer that the run's results hold.")
    if [each.box for each in trace.record.findings] != list(episode.row.prediction.boxes):
        raise InputError(f"{episode.path} does not match the run's results.")
    return trace
