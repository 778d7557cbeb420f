"""What every format is given: the episodes to write, and where to write them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from gaze.agent.trace import Trace
from gaze.agent.trace.events import Answered
from gaze.core.config import ImageProcessingConfig
from gaze.core.description import ImageDescription
from gaze.core.errors import InputError
from gaze.core.types import Display
from gaze.core.util.values import Json
from gaze.runs.episodes import StoredEpisode
from gaze.runs.run import Run
from gaze.scoring.prediction import Prediction
from gaze.viewer.inputs import ImageInput, reopen_images

_Made = TypeVar("_Made")


class UnsuitableError(Exception):
    """A format cannot hold one episode, for the reason given. The others are still exported."""


@dataclass(frozen=True)
class Job:
    episodes: Sequence[StoredEpisode]
    out: Path
    images: Path | None
    """The folder to which the scans have moved, if they have."""
    model: str | None
    arm: str | None
    run: Run | None
    skipped: list[Json] = field(default_factory=list)

    def each(self, convert: Callable[[StoredEpisode], _Made]) -> Iterator[_Made]:
        """Convert one episode at a time, and list in `skipped` those that are unsuitable."""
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

    def reopen(
        self, described: Sequence[ImageDescription], config: ImageProcessingConfig
    ) -> list[ImageInput]:
        """Read the images that a trace describes again."""
        if (images := reopen_images(described, self.images, config, Display())) is None:
            paths = ", ".join(dict.fromkeys(str(each.path) for each in described))
            raise InputError(f"A scan has moved from {paths}. Name its new folder with --images.")
        return images


def answer_of(episode: StoredEpisode) -> Prediction:
    if episode.row.prediction is None:
        raise UnsuitableError(f"it has no answer ({episode.row.cause})")
    return episode.row.prediction


def answered_trace(episode: StoredEpisode) -> Trace:
    """Return an episode's trace, which must hold the same answer as the run's results."""
    answer, trace = answer_of(episode), episode.trace()
    if not isinstance(trace.record.outcome, Answered):
        raise InputError(f"{episode.path} stops before the answer that the run's results hold.")
    if tuple(each.box for each in trace.record.findings) != answer.boxes:
        raise InputError(f"{episode.path} does not match the run's results.")
    return trace
