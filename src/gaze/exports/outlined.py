"""The outlines that an episode's findings cite, with their scan opened again."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gaze.core.config import ImageProcessingConfig, get_config
from gaze.core.errors import InputError
from gaze.core.findings import Finding
from gaze.core.mask import Voxels
from gaze.core.types import Display
from gaze.exports.job import UnsuitableError, answered_trace
from gaze.runs.episodes import StoredEpisode
from gaze.viewer.inputs import ImageInput, load_images, reopen_images


@dataclass(frozen=True)
class Outlined:
    """An episode's outlines, and the image that the first of them is on."""

    findings: Sequence[tuple[int, Finding]]
    """Those that have a mask, by number."""
    image: ImageInput
    config: ImageProcessingConfig

    def voxels(self, finding: Finding) -> Voxels:
        assert self.image.source is not None
        assert finding.mask is not None
        return finding.mask.on(self.image.source.grid)


def outlined_in(episode: StoredEpisode, folder: Path | None) -> Outlined:
    case, said = episode.row.case, episode.row.prediction
    if said is None:
        raise UnsuitableError(f"it has no answer ({episode.row.cause})")
    findings = [(number, each) for number, each in enumerate(said.findings, 1) if each.mask]
    if said.mask is not None:
        raise UnsuitableError("its mask is another system's file already")
    if said.findings and not findings:
        raise UnsuitableError("none of its findings cites an outline")
    if not case.images:
        raise UnsuitableError("it has no scan")
    at = next((each.place.image for _, each in findings if each.place), 0)
    if episode.source is None:
        config, paths = get_config().image, [Path(each).resolve() for each in case.images]
        images = load_images(paths, case.labels or None, config, Display())
        return Outlined(findings, images[at], config)
    start = answered_trace(episode).record.start
    assert start.settings is not None
    config, described = start.settings.image_config, start.images[at]
    if described.path is None:
        raise UnsuitableError("its scan is not a file")
    found = reopen_images([described], folder, config, Display())
    if found is None:
        advice = "Name its new folder with --images."
        raise InputError(f"A scan has moved from {described.path}. {advice}")
    return Outlined(findings, found[0], config)
