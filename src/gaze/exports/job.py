"""What every format is given: the episodes that were chosen, and where to write them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

from gaze.agent.lesions import with_outline_depth
from gaze.agent.trace import Trace
from gaze.agent.trace.chain import read_ends
from gaze.agent.trace.events import Answered, Outcome, Start
from gaze.core.config import ImageProcessingConfig, get_config
from gaze.core.errors import InputError
from gaze.core.findings import findings_in, holder_of
from gaze.core.types import Display
from gaze.core.util.values import Json
from gaze.runs.episodes import StoredEpisode
from gaze.runs.run import Run
from gaze.scoring.metrics import spec_of
from gaze.scoring.prediction import Prediction
from gaze.viewer.inputs import ImageInput, load_images
from gaze.viewer.recorded import reopen_images

Encoder: TypeAlias = Callable[["Job", StoredEpisode], list[bytes]]
"""This gives an episode's files or lines, or raises `UnsuitableError`."""


class UnsuitableError(Exception):
    """A format cannot hold one episode, for the reason given. The others are still exported."""


@dataclass(frozen=True)
class Job:
    episodes: Sequence[StoredEpisode]
    format: str
    out: Path
    images: Path | None
    """The folder to which the scans have moved, if they have."""
    model: str | None
    arm: str | None
    run: Run | None
    outlines_only: bool = False
    identifiers: bool = False
    skipped: list[Json] = field(default_factory=list)
    earlier: list[Path] = field(default_factory=list)
    """An earlier export may have left these. Those that this one does not write are removed."""

    @property
    def readers(self) -> str | None:
        """The people whose answers these are, if they come from a reader study."""
        origin = self.run.stored.origin if self.run else None
        return self.model if origin and origin.kind == "readers" else None

    def each(self, encode: Encoder) -> Iterator[tuple[StoredEpisode, list[bytes]]]:
        """Encode one episode at a time, and list in `skipped` those that are unsuitable."""
        for episode in self.episodes:
            try:
                yield episode, encode(self, episode)
            except UnsuitableError as reason:
                name = {"id": episode.row.case.id, "repeat": episode.row.repeat}
                self.skipped.append(name | {"reason": str(reason)})
        if len(self.skipped) == len(self.episodes):
            first = self.skipped[0]
            others = f", nor can the other {len(self.skipped) - 1}" if self.skipped[1:] else ""
            raise InputError(f"{first['id']} cannot be exported{others}: {first['reason']}.")

    def images_of(
        self, episode: StoredEpisode, numbers: Sequence[int] | None = None
    ) -> tuple[list[ImageInput], ImageProcessingConfig]:
        """Read an episode's images again, or those of some numbers, with the settings of then."""
        if episode.source is None:  # With no trace, only the case says where the images are.
            case, config = episode.row.case, get_config().image
            paths = [Path(each).resolve() for each in case.images]
            images = load_images(paths, case.labels or None, config, Display())
            return [images[at] for at in numbers or range(len(images))], config
        start = episode.trace().record.start
        config = start.settings.image_config if start.settings else get_config().image
        described = [start.images[at] for at in numbers or range(len(start.images))]
        if any(each.path is None for each in described):
            raise InputError(f"{episode.row.case.id} cannot be exported: its scan is not a file.")
        if (reopened := reopen_images(described, self.images, config, Display())) is None:
            moved = ", ".join(dict.fromkeys(str(each.path) for each in described))
            raise InputError(f"A scan has moved from {moved}. Name its new folder with --images.")
        return reopened, config


def scoring_at_least(
    episodes: Sequence[StoredEpisode], least: float, metric: str | None
) -> tuple[str, list[StoredEpisode]]:
    """Return the metric that was used, and the episodes that score `least` or more on it."""
    if not 0 <= least <= 1:
        raise InputError(f"--min-score runs from 0 to 1, so it cannot be {least}.")
    offered = [name for name in score_names(episodes) if not spec_of(name).lower_is_better]
    if not offered:
        raise InputError("--min-score needs scores, which only a run of cases with truth has.")
    metric = metric or next((name for name in offered if spec_of(name).headline), offered[0])
    if metric not in offered:
        raise InputError(f"--metric must be one of {', '.join(offered)}, not {metric!r}.")
    scored = [each for each in episodes if metric in each.scores]
    if (best := max(each.scores[metric] for each in scored)) < least:
        raise InputError(f"No episode has a {metric} of {least:g} or more: the best is {best:g}.")
    return metric, [each for each in scored if each.scores[metric] >= least]


def score_names(episodes: Sequence[StoredEpisode]) -> list[str]:
    return list(dict.fromkeys(name for episode in episodes for name in episode.scores))


def ends_of(episode: StoredEpisode) -> tuple[Start, Outcome | None]:
    """Return the start and the outcome of a trace. In a run, the lines between are not read."""
    if not episode.in_run:
        record = episode.trace().record
        return record.start, record.outcome
    return (episode.path and read_ends(episode.path)) or (Start(), None)


def with_outline_depths(episode: StoredEpisode) -> StoredEpisode:
    """Give findings the depth of their outlines, which earlier releases did not record."""
    if not (said := episode.row.prediction) or not any(each.mask for each in said.findings):
        return episode
    start, outcome = ends_of(episode)
    if not isinstance(outcome, Answered) or said.boxes != tuple(r.box for r in outcome.regions):
        return episode
    answer, images = outcome.answer, start.images
    regions = [
        with_outline_depth(each, images[each.image], holder_of(answer, each.path))
        for each in outcome.regions
    ]
    said = replace(said, findings=findings_in(answer, regions, images))
    return replace(episode, row=replace(episode.row, prediction=said))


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
