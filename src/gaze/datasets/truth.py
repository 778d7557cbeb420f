"""This module reads a case's mask or placed boxes, and compares predictions with them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path

from gaze.core.config import ImageProcessingConfig
from gaze.core.description import ImageDescription
from gaze.core.errors import InputError
from gaze.core.findings import Finding, Location
from gaze.core.geometry import Extent
from gaze.core.mask import Mask
from gaze.core.types import Display, Picture
from gaze.core.util.values import dumps
from gaze.datasets.layouts.names import is_volume
from gaze.scans.masks import locate_mask, read_mask
from gaze.scans.patient import Patient, session_in
from gaze.scoring.case import Case
from gaze.scoring.lesions.matching import lesion_masks, match_findings, match_mask
from gaze.scoring.lesions.volumes import components
from gaze.scoring.prediction import Prediction
from gaze.viewer.inputs import ImageInput
from gaze.viewer.lesion_pictures import lesion_pictures
from gaze.viewer.scan_cache import ScanCache

_PICTURED_LESIONS = 3


@dataclass(frozen=True)
class StudyTruth:
    """This holds all that scoring a case and drawing its page need, without the data set."""

    images: Sequence[ImageDescription]
    mask: Mask | None = None
    boxes: Sequence[Extent] = ()
    """The extent of each of the case's boxes, if they all lie in volumes."""
    pictures: Sequence[Picture] = ()
    """Three planes through each of the largest lesions."""
    series: int = 0
    """The number of an image at the visit, and in the space, that the mask was drawn in."""

    def findings(self, case: Case) -> list[Finding]:
        """Return the truth in space: the mask as one finding, or else the boxes with extents."""
        if self.mask is not None:
            return [Finding(Location(series=self.series, mask=self.mask)).among(self.images)]
        pairs = zip(case.findings, self.boxes, strict=False)
        return [Finding(replace(f.location, extent=box)).among(self.images) for f, box in pairs]

    def matched(self, case: Case, said: Prediction, mask: Mask | None = None) -> Prediction:
        """Return the prediction with its `match`, and its findings placed on the images."""
        if mask is not None:
            return replace(said, match=match_mask(mask, self.findings(case), case.min_lesion_ml))
        findings = [each.among(self.images) for each in said.findings]
        if case.lesions is None and not any(each.mask for each in findings):
            return replace(said, findings=findings)
        if case.lesions is not None and any(each.place is None for each in findings):
            raise InputError('a box on a volume needs its slice: {"box": [...], "slice": N}')
        match = match_findings(findings, self.findings(case), case.min_lesion_ml)
        return replace(said, findings=findings, match=match)


@dataclass(frozen=True)
class OpenStudy:
    """A case with what its truth files add to it, while its images are in memory."""

    case: Case
    truth: StudyTruth
    patient: Patient
    config: ImageProcessingConfig

    def with_pictures(self) -> StudyTruth:
        """Return the truth with slices through its largest lesions."""
        truth = self.truth.findings(self.case) if self.case.lesions else ()
        lesions = lesion_masks(truth, self.case.min_lesion_ml)[:_PICTURED_LESIONS]
        series = [each.place.image for each in truth if each.place]
        pictures = lesion_pictures(self.patient, zip(cycle(series), lesions, strict=False))
        return replace(self.truth, pictures=pictures)

    def predicted_mask(self, said: Prediction) -> Mask | None:
        """Read a predicted mask, which is taken to be of the same visit as the true one."""
        if said.mask is None:
            return None
        images = [self.patient[number] for number in self.patient.beside(self.truth.series)]
        return read_mask(Path(said.mask), images, self.config, self.case.mask_labels)

    def matched(self, said: Prediction, mask: Mask | None) -> Prediction:
        """Do as `StudyTruth.matched` does. On a single slice a predicted mask gives boxes too."""
        said = self.truth.matched(self.case, said, mask)
        if mask is None or self.case.lesions is not None or said.findings:
            return said
        return replace(said, findings=_boxes_on(self.patient, self.truth.series, mask, self.case))


def needs_reading(case: Case) -> bool:
    return case.mask is not None or case.has_placed_boxes


def images_of(case: Case) -> list[ImageInput]:
    """Return a case's images with their visits. A link's own name may be what gives the session."""
    visits = case.visits or map(session_in, case.images)
    pairs = zip(case.images, visits, strict=True)
    return [ImageInput(Path(path).resolve(), visit=visit) for path, visit in pairs]


def open_study(
    case: Case, config: ImageProcessingConfig, scans: ScanCache, every_image: bool = True
) -> OpenStudy:
    """Read a case's truth. Without `every_image`, only the first is read if that will do."""
    images, labels = images_of(case), case.labels or None
    if not images:
        raise InputError("a mask or a placed box needs an image")
    # Only by reading DICOM can its visit be known.
    one_visit = all(is_volume(each.path) and each.visit == images[0].visit for each in images)
    if one_visit and images[1:] and not (every_image or case.has_placed_boxes):
        images, labels = images[:1], None
    opened = scans.load(images, labels, config, Display())
    patient, described = opened.patient, opened.described
    if case.mask is not None:
        series, mask = locate_mask(Path(case.mask), patient, config, case.mask_labels)
        truth, is_3d = StudyTruth(described, mask, series=series), bool(described[series].stacks)
        if not is_3d and case.boxes is None:
            case = replace(case, findings=_boxes_on(patient, series, mask, case), localised=True)
    else:
        case = replace(case, findings=[each.among(described) for each in case.findings])
        extents = [each.extent for each in case.findings if each.extent]
        is_3d = len(extents) == len(case.findings)
        truth = StudyTruth(described, boxes=extents if is_3d else ())
    lesions = lesion_masks(truth.findings(case), case.min_lesion_ml) if is_3d else ()
    case = replace(
        case.on_image(described[0].size),
        several_slices=len(described) > 1 or bool(described[0].stacks),
        lesions=[m.volume_ml and round(m.volume_ml, 4) for m in lesions] if is_3d else None,
        truth_id=hashlib.sha256(dumps([truth.mask, truth.boxes, case.id])).hexdigest()[:24],
    )
    return OpenStudy(case, truth, patient, config)


def _boxes_on(patient: Patient, series: int, mask: Mask, case: Case) -> list[Finding]:
    """Return a box around each lesion of a mask on a single slice."""
    # With one visit a box on any of its pictures may find the lesion.
    where = Location(series=series if len(patient.visits) > 1 else None)
    boxes = []
    for lesion in components(Mask.of(mask.on(patient[series].plane().grid)), case.min_lesion_ml)[0]:
        x, y = lesion.grid.corner[:2].tolist()
        boxes.append(Finding(replace(where, box=(x, y, x + lesion.shape[2], y + lesion.shape[1]))))
    return boxes
