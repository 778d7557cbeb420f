"""The outlines that an episode's findings cite, with the scans that they were made on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gaze.agent.trace import Record
from gaze.agent.trace.events import ToolRan
from gaze.core.config import ImageProcessingConfig
from gaze.core.findings import Finding, holder_of, outlines_of
from gaze.core.geometry import Place, Point
from gaze.core.mask import Mask
from gaze.core.schema.coerce import as_number
from gaze.core.util.grouping import grouped
from gaze.exports.job import Job, UnsuitableError, answer_of, answered_trace
from gaze.runs.episodes import StoredEpisode
from gaze.viewer.inputs import ImageInput, patient_of


@dataclass(frozen=True)
class Outlined:
    """The findings, by their numbers, whose outlines were made on one time point of one image."""

    findings: Mapping[int, Finding]
    image: ImageInput
    frame: int
    config: ImageProcessingConfig

    @property
    def masks(self) -> list[Mask]:
        return [each.mask for each in self.findings.values() if each.mask]


def for_a_mask(job: Job, episode: StoredEpisode) -> list[Outlined]:
    """Return an episode's outlines, provided that a mask of them would say what its answer does."""
    answer = answer_of(episode)
    if answer.mask is not None:
        raise UnsuitableError("its mask is another system's file already")
    if not episode.row.case.images:
        raise UnsuitableError("it has no scan")
    boxed = [str(number) for number, each in enumerate(answer.findings, 1) if not each.mask]
    if boxed and len(boxed) == len(answer.findings):
        raise UnsuitableError("none of its findings cites an outline")
    if boxed and not job.outlines_only:
        raise UnsuitableError(
            f"its mask would lack finding {' and '.join(boxed)}, which has only a box; "
            "--outlines-only writes the mask all the same"
        )
    return outlined_in(job, episode)


def outlined_in(job: Job, episode: StoredEpisode) -> list[Outlined]:
    """Group the outlined findings by image. If there are none, the first image has no findings."""
    findings = {n: each for n, each in enumerate(answer_of(episode).findings, 1) if each.mask}
    homes = {number: each.place or Place() for number, each in findings.items()}
    if episode.source is not None:
        homes |= _where_outlined(answered_trace(episode).record)
    elif findings and job.readers:  # With no trace, an outline's voxels tell.
        patient = patient_of(job.images_of(episode)[0])
        for number, mask in ((n, each.mask) for n, each in findings.items() if each.mask):
            alike = homes[number].image, *patient.same_visit_and_space(homes[number].image)
            fitting = (each for each in alike if mask.grid.fits_in(patient[each].grid))
            homes[number] = homes[number]._replace(image=next(fitting, alike[0]))
    groups = grouped(findings, lambda n: (homes[n].image, homes[n].frame or 0)) or {(0, 0): []}
    images, config = job.images_of(episode, [image for image, _ in groups])
    return [
        Outlined({number: findings[number] for number in numbers}, image, frame, config)
        for image, ((_, frame), numbers) in zip(images, groups.items(), strict=True)
    ]


def _where_outlined(record: Record) -> Iterator[tuple[int, Place]]:
    """Yield where a tool made each finding's outline, which may be another image than its box's."""
    for ran in record.all(ToolRan):
        made = outlines_of(ran.metadata, ran.findings or ())
        shown = [panel.grid.place for view in ran.views for panel in record.views[view].panels]
        for number, region in enumerate(record.regions, 1):
            cited = as_number(holder_of(record.answer, region.path).get("outline"))
            if region.mask and cited in made and (made[cited].place or shown):
                yield number, made[cited].place or shown[0]


def sizes_of(outline: Mask | None, pixel_mm: Point | None) -> dict[str, float]:
    """Measure an outline. One that has no position in the patient needs the size of a pixel."""
    if outline is None or not (outline.in_patient or pixel_mm):
        return {}
    long, short = outline.axes(pixel_mm)
    sizes = {"long_axis_mm": round(long, 2), "short_axis_mm": round(short, 2)}
    if outline.shape[0] == 1:
        return sizes | {"area_mm2": round(outline.area(pixel_mm), 2)}
    return sizes | ({"volume_ml": round(ml, 6)} if (ml := outline.outlined_ml) else {})
