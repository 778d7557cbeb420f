"""The outlines that an episode's findings cite, with their scan opened again."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from gaze.core.config import ImageProcessingConfig, get_config
from gaze.core.findings import Finding
from gaze.core.mask import Voxels
from gaze.core.space import VoxelGrid
from gaze.core.types import Display
from gaze.exports.job import Job, UnsuitableError, answer_of, answered_trace
from gaze.runs.episodes import StoredEpisode
from gaze.viewer.inputs import ImageInput, load_images


@dataclass(frozen=True)
class Outlined:
    """The findings that have a mask, by their numbers, and the image of the first of them."""

    findings: Mapping[int, Finding]
    image: ImageInput
    config: ImageProcessingConfig

    def masks_on(self, grid: VoxelGrid) -> Iterator[Voxels]:
        return (each.mask.on(grid) for each in self.findings.values() if each.mask)


def outlined_in(job: Job, episode: StoredEpisode) -> Outlined:
    case, answer = episode.row.case, answer_of(episode)
    findings = {number: each for number, each in enumerate(answer.findings, 1) if each.mask}
    if answer.mask is not None:
        raise UnsuitableError("its mask is another system's file already")
    if answer.findings and not findings:
        raise UnsuitableError("none of its findings cites an outline")
    if len({(each.location.visit, each.location.space) for each in findings.values()}) > 1:
        raise UnsuitableError("its outlines are of several visits or spaces, and a mask is of one")
    if not case.images:
        raise UnsuitableError("it has no scan")
    at = next((each.place.image for each in findings.values() if each.place), 0)
    if episode.source is None:  # With no trace, only the case says where the images are.
        config, paths = get_config().image, [Path(each).resolve() for each in case.images]
        images = load_images(paths, case.labels or None, config, Display())
        return Outlined(findings, images[at], config)
    start = answered_trace(episode).record.start
    assert start.settings is not None
    config, described = start.settings.image_config, start.images[at]
    if described.path is None:
        raise UnsuitableError("its scan is not a file")
    return Outlined(findings, job.reopen([described], config)[0], config)
