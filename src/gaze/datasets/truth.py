"""This module reads a case's mask or placed boxes, and compares predictions with them."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from itertools import cycle
from pathlib import Path

import numpy as np

from gaze.core.config import ImageProcessingConfig
from gaze.core.description import ImageDescription
from gaze.core.errors import InputError
from gaze.core.findings import Finding, Location
from gaze.core.geometry import Extent, Place, compute_iou
from gaze.core.mask import Mask
from gaze.core.types import Display, Picture
from gaze.core.util.values import dumps
from gaze.datasets.layouts.names import is_volume
from gaze.scans.masks import locate_mask, open_mask, series_named_by
from gaze.scans.masks.challenges import challenge_named, challenge_of
from gaze.scans.masks.choosing import Choice, predicted_labels, true_labels
from gaze.scans.masks.label_names import Numbers
from gaze.scans.patient import Patient
from gaze.scans.readers.checks import reading
from gaze.scans.readers.dicom_index import read_entry
from gaze.scans.readers.parts import exists
from gaze.scans.text.masking import without_text
from gaze.scans.visits import session_in
from gaze.scoring.case import Case
from gaze.scoring.lesions.matching import lesion_masks, match_findings, match_mask
from gaze.scoring.lesions.parts import Definition, components
from gaze.scoring.lesions.result import Match
from gaze.scoring.metrics.change import as_scored
from gaze.scoring.prediction import Prediction
from gaze.viewer.inputs import ImageInput
from gaze.viewer.lesion_pictures import lesion_pictures
from gaze.viewer.scan_cache import ScanCache

_PICTURED_LESIONS = 3
_NEEDS_SLICE = 'box on a volume needs its slice: {"box": [...], "slice": N}'
_log = logging.getLogger(__name__)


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
    ignored: Mask | None = None
    """The voxels that nobody labelled."""

    def definition(self, case: Case) -> Definition:
        rules = challenge_named(case.challenge)
        return Definition(case.min_lesion_ml, rules.above_mm3, rules.dilations, self.ignored)

    def findings(self, case: Case) -> list[Finding]:
        """Return the truth in space: the mask as one finding, or else the boxes with extents."""
        if self.mask is not None:
            return [Finding(Location(series=self.series, mask=self.mask)).placed_on(self.images)]
        pairs = zip(case.findings, self.boxes, strict=False)
        return [Finding(replace(f.location, extent=box)).placed_on(self.images) for f, box in pairs]

    def matched(self, case: Case, said: Prediction, mask: Mask | None = None) -> Prediction:
        """Return the prediction with its `match`, and its findings placed on the images."""
        if mask is not None:
            return replace(said, match=match_mask(mask, self.findings(case), self.definition(case)))
        findings = [each.placed_on(self.images) for each in said.findings]
        findings = as_scored(case, findings, self.images, self.series)
        if case.lesions is not None and any(each.place is None for each in findings):
            raise InputError(f"a {_NEEDS_SLICE}")
        match = None
        if case.lesions is not None or any(each.mask for each in findings):
            match = match_findings(findings, self.findings(case), self.definition(case))
        all_alike = all(map(self.images[0].is_comparable_with, self.images))
        if case.lesions is None and self.mask is not None and not all_alike:
            match = replace(match or Match(), ious=[self._flat_ious(case, f) for f in findings])
        return replace(said, findings=findings, match=match)

    def _flat_ious(self, case: Case, said: Finding) -> list[float]:
        """Return a box's IoU with each true box of a flat mask, or 0 on another visit or space."""
        drawn_on = Location(series=self.series)
        ious = []
        for true in case.findings:
            where = (true.location if true.place else drawn_on).placed_on(self.images)
            counts = said.place is None or said.location.is_comparable_with(where)
            ious.append(compute_iou(said.box, true.box) if counts else 0.0)
        return ious


@dataclass(frozen=True)
class OpenStudy:
    """A case with what its truth files add to it, while its images are in memory."""

    case: Case
    truth: StudyTruth
    patient: Patient
    config: ImageProcessingConfig
    image_paths: Sequence[Path]
    """The path of each series as the case gives it, before any link is followed."""
    choice: Choice | None = None
    """Which labels of the true mask count."""

    def with_pictures(self) -> StudyTruth:
        """Return the truth with slices through its largest lesions."""
        truth = self.truth.findings(self.case) if self.case.lesions else ()
        lesions = lesion_masks(truth, self.truth.definition(self.case))[:_PICTURED_LESIONS]
        series = [each.place.image for each in truth if each.place]
        patient = self.patient
        if lesions and not self.config.keep_burned_in_text:
            patient = replace(patient, series=tuple(map(without_text, patient.series)))
        pictures = lesion_pictures(patient, zip(cycle(series), lesions, strict=False))
        return replace(self.truth, pictures=pictures)

    def predicted_mask(self, said: Prediction, used_by_all: Callable[[], Numbers]) -> Mask | None:
        """Read a predicted mask. One that is plainly of another visit or space finds nothing."""
        if said.mask is None or self.choice is None:
            return None
        numbers = series_named_by(path := Path(said.mask), self.patient, self.image_paths)
        file = open_mask(path, [self.patient[n] for n in numbers], self.config)
        with reading(str(path)):
            wanted = predicted_labels(path, file, self.choice, used_by_all)
        series, mask = locate_mask(path, file, wanted, self.patient, numbers, self.truth.series)
        if series == self.truth.series:
            return mask
        _log.warning("%s is of another visit or space than the true mask.", said.mask)
        return Mask.of(np.zeros((1, 1, 1), np.bool_), mask.grid)

    def matched(self, said: Prediction, mask: Mask | None) -> Prediction:
        """Do as `StudyTruth.matched` does. On a single slice a predicted mask gives boxes too."""
        said = self.truth.matched(self.case, said, mask)
        if mask is None or self.case.lesions is not None or said.findings:
            return said
        return replace(said, findings=_boxes_on(self.patient, self.truth, mask, self.case))


def needs_reading(case: Case) -> bool:
    """Return whether a case has truth in space, or boxes that might lack their slice."""
    if case.mask is not None or case.has_placed_boxes:
        return True
    return bool(case.findings and case.images) and _may_be_stack(Path(case.images[0]))


def _may_be_stack(path: Path) -> bool:
    """Tell from a header that an image is one picture, which spares decoding a set of films."""
    if path.suffix.lower() in (".png", ".jpg", ".jpeg") or not exists(str(path)):
        return False
    with suppress(InputError):  # Whatever is not one DICOM file is opened in full.
        if path.is_file() and (entry := read_entry(path)):
            return entry.may_be_stack
    return True


def numbers_used_by(masks: Iterable[str], config: ImageProcessingConfig) -> Numbers:
    """Return all the numbers in some label maps."""
    numbers = set[int]()
    for name in masks:
        with suppress(InputError, OSError):  # It is refused when its own case is scored.
            file = open_mask(Path(name), (), config)
            numbers |= set() if file.labels else file.present
    return frozenset(numbers)


def images_of(case: Case) -> list[ImageInput]:
    """Return a case's images with their visits. A link's own name may be what gives the session."""
    visits = case.visits or map(session_in, case.images)
    pairs = zip(case.images, visits, strict=True)
    return [ImageInput(Path(path).resolve(), visit=visit) for path, visit in pairs]


def open_study(
    case: Case, config: ImageProcessingConfig, scans: ScanCache, every_image: bool = True
) -> OpenStudy:
    """Read a case's truth. To score only masks, set `every_image` false: one image may suffice."""
    images, labels = images_of(case), case.labels or None
    if not images:
        raise InputError("a mask or a placed box needs an image")
    # Only by reading DICOM can its visit be known.
    one_visit = all(is_volume(each.path) and each.visit == images[0].visit for each in images)
    if one_visit and images[1:] and not (every_image or case.has_placed_boxes):
        images, labels = images[:1], None
    # Registering and searching for text take long, and only pictures of lesions need the search.
    plain = replace(config, keep_burned_in_text=True, registration="none")
    opened = scans.load(images, labels, plain, Display())
    patient, described = opened.patient, opened.described
    as_given = {Path(path).resolve(): Path(path) for path in case.images}
    paths = [as_given[image.path] for image in opened.images]
    choice = None
    if case.mask is not None:
        challenge = case.challenge or challenge_of(Path(case.masks[0]))
        truth, choice = _true_mask(replace(case, challenge=challenge), patient, config, paths)
        truth, is_3d = replace(truth, images=described), bool(described[truth.series].stacks)
        # The challenges define lesions in millimetres and in three dimensions.
        applies = is_3d and patient[truth.series].grid.in_patient
        case = replace(case, challenge=challenge if applies else None)
        if not is_3d and case.boxes is None:
            boxes = _boxes_on(patient, truth, truth.mask, case)
            case = replace(case, findings=boxes, localised=True)
    else:
        case = replace(case, findings=[each.placed_on(described) for each in case.findings])
        for at in (each.place or Place() for each in case.findings):
            if at.slice is None and described[at.image].stacks:
                raise InputError(f"a true {_NEEDS_SLICE}")
        extents = [each.extent for each in case.findings if each.extent]
        is_3d = len(extents) == len(case.findings)
        truth = StudyTruth(described, boxes=extents if is_3d else ())
    lesions = lesion_masks(truth.findings(case), truth.definition(case)) if is_3d else ()
    in_space = [truth.mask, truth.boxes, case.id, *filter(None, [truth.ignored])]
    case = replace(
        case.on_image(described[0].size),
        several_slices=len(described) > 1 or bool(described[0].stacks),
        lesions=[m.volume_ml and round(m.volume_ml, 4) for m in lesions] if is_3d else None,
        truth_id=hashlib.sha256(dumps(in_space)).hexdigest()[:24],
    )
    return OpenStudy(case, truth, patient, config, paths, choice)


def _true_mask(
    case: Case, patient: Patient, config: ImageProcessingConfig, image_paths: Sequence[Path]
) -> tuple[StudyTruth, Choice]:
    """Return the union of a case's masks, and which labels of the first one count."""
    read = []
    for path in map(Path, case.masks):
        numbers = series_named_by(path, patient, image_paths)
        file = open_mask(path, [patient[n] for n in numbers], config)
        with reading(str(path)):
            choice = true_labels(path, file, case.mask_labels, case.challenge)
        series, mask = locate_mask(path, file, choice.numbers, patient, numbers)
        unknown = choice.ignored & file.present
        ignored = locate_mask(path, file, unknown, patient, [series])[1] if unknown else None
        read.append((StudyTruth((), mask, series=series, ignored=ignored), choice))
    (truth, choice), *others = read
    if any(each.series != truth.series for each, _ in others):
        raise InputError("its masks are of different visits or spaces. Make a case of each.")
    if others:
        grid = patient[truth.series].grid
        union = reduce(np.logical_or, (each.mask.on(grid) for each, _ in read if each.mask))
        truth = replace(truth, mask=Mask.of(union, grid))
    return truth, choice


def _boxes_on(patient: Patient, truth: StudyTruth, mask: Mask | None, case: Case) -> list[Finding]:
    """Return a box around each lesion of a mask on a single slice."""
    assert mask is not None
    series, grid = truth.series, patient[truth.series].plane().grid
    voxels = mask.on(grid) & ~truth.ignored.on(grid) if truth.ignored else mask.on(grid)
    # With several visits the boxes name an image, so that pages draw them on the right one.
    where = Location(series=series if len(patient.visits) > 1 else None)
    boxes = []
    for lesion in components(Mask.of(voxels), Definition(case.min_lesion_ml))[0]:
        x, y = lesion.grid.corner[:2].tolist()
        boxes.append(Finding(replace(where, box=(x, y, x + lesion.shape[2], y + lesion.shape[1]))))
    return boxes
