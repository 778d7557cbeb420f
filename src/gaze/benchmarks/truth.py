"""Reading a case's mask or placed boxes, and comparing predictions with them."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gaze._util.values import dumps
from gaze.config import ImageProcessingConfig
from gaze.description import ImageDescription
from gaze.evaluation.case import BoxPlace, Case, Prediction
from gaze.evaluation.lesions.matching import TrueLesions
from gaze.evaluation.lesions.volumes import components
from gaze.exceptions import InputError
from gaze.findings import Finding, Part
from gaze.geometry import Extent, Rect, area, clip
from gaze.imaging.inputs import ImageInput, describe_images
from gaze.imaging.lesion_pictures import lesion_pictures
from gaze.imaging.masks import read_mask
from gaze.imaging.scan_cache import ScanCache
from gaze.imaging.series import Series
from gaze.imaging.view import Display
from gaze.mask import Mask
from gaze.types import Picture

_PICTURED_LESIONS = 3


@dataclass(frozen=True)
class StudyTruth:
    """All that scoring a case and drawing its page need, without the data set."""

    images: Sequence[ImageDescription]
    mask: Mask | None = None
    boxes: Sequence[Extent] = ()
    pictures: Sequence[Picture] = ()
    """Three planes through each of the largest lesions."""

    def lesions(self, case: Case) -> TrueLesions:
        if self.mask is None:
            return TrueLesions.of_boxes(self.boxes)
        return TrueLesions.of_mask(self.mask, case.min_lesion_ml)

    def matched(self, case: Case, said: Prediction, mask: Mask | None = None) -> Prediction:
        """The prediction with its `match`. Boxes from a file are placed first."""
        if mask is not None:
            return replace(said, match=self.lesions(case).match_mask(mask))
        findings = list(map(self._with_extent, said.findings))
        if case.lesions is None and not (said.places or any(each.mask for each in findings)):
            return said
        for at, place in enumerate(said.places):
            place, extent = _locate(findings[at].box, place, self.images)
            part = Part(place.middle if place else None, findings[at].box)
            findings[at] = replace(findings[at], parts=(part,), extent=extent)
        if case.lesions is not None and any(each.place is None for each in findings):
            raise InputError('a box on a volume needs its slice: {"box": [...], "slice": N}')
        match = self.lesions(case).match_findings(findings)
        return replace(said, findings=tuple(findings), places=(), match=match)

    def _with_extent(self, finding: Finding) -> Finding:
        """The first release gave a finding only its slice."""
        at = finding.place
        if finding.extent or at is None or at.slice is None or at.image >= len(self.images):
            return finding
        extent = self.images[at.image].extent(at.plane, finding.box, at.slice, at.slice)
        return replace(finding, extent=extent)


@dataclass(frozen=True)
class OpenStudy:
    """A case with what its truth files add to it, while its images are in memory."""

    case: Case
    truth: StudyTruth
    images: Sequence[ImageInput]
    config: ImageProcessingConfig

    def with_pictures(self) -> StudyTruth:
        lesions = self.truth.lesions(self.case).lesions if self.case.lesions else ()
        pictures = lesion_pictures(self.images, self.truth.images, lesions[:_PICTURED_LESIONS])
        return replace(self.truth, pictures=pictures)

    def predicted_mask(self, said: Prediction) -> Mask | None:
        if said.mask is None:
            return None
        return read_mask(Path(said.mask), _sources(self.images), self.config, self.case.mask_labels)

    def matched(self, said: Prediction, mask: Mask | None) -> Prediction:
        """As `StudyTruth.matched`. On a single slice a predicted mask gives boxes too."""
        said = self.truth.matched(self.case, said, mask)
        if mask is not None and self.case.lesions is None and not said.boxes:
            return replace(said, boxes=_boxes_on(_sources(self.images)[0], mask, self.case))
        return said


def needs_reading(case: Case) -> bool:
    return case.mask is not None or any(case.places)


def open_study(
    case: Case, config: ImageProcessingConfig, scans: ScanCache, every_image: bool = True
) -> OpenStudy:
    """A mask needs only the first image, which is quicker to read than all."""
    whole = every_image or any(case.places) or len(case.images) == 1
    paths = [Path(each).resolve() for each in case.images[: None if whole else 1]]
    labels = case.labels if whole and case.labels else None
    images = scans.load(paths, labels, config, Display()).images
    if not images:
        raise InputError("a mask or a placed box needs an image")
    described, sources = describe_images(images), _sources(images)
    if case.mask is not None:
        mask = read_mask(Path(case.mask), sources, config, case.mask_labels)
        truth = StudyTruth(described, mask)
        if not described[0].stacks and case.boxes is None:
            case = replace(case, boxes=_boxes_on(sources[0], mask, case))
        is_3d = bool(described[0].stacks)
    else:
        pairs = zip(case.boxes or (), case.places, strict=True)
        places, extents = zip(*(_locate(box, at, described) for box, at in pairs), strict=True)
        is_3d = all(extents)
        truth = StudyTruth(described, boxes=extents if is_3d else ())
        case = replace(case, places=places)
    case = replace(
        case.on_image(described[0].size),
        several_slices=len(described) > 1 or bool(described[0].stacks),
        lesions=truth.lesions(case).sizes_ml if is_3d else None,
        truth_id=hashlib.sha256(dumps([truth.mask, truth.boxes, case.id])).hexdigest()[:24],
    )
    return OpenStudy(case, truth, images, config)


def _sources(images: Sequence[ImageInput]) -> list[Series]:
    return [image.source for image in images if image.source]


def _boxes_on(source: Series, mask: Mask, case: Case) -> list[Rect]:
    """Around each lesion of a mask on a single slice."""
    flat = Mask.of(mask.on(source.grid))
    boxes = []
    for lesion in components(flat, case.min_lesion_ml)[0]:
        x, y = (lesion.grid.corner[:2]).tolist()
        boxes.append((x, y, x + lesion.shape[2], y + lesion.shape[1]))
    return boxes


def _locate(
    box: Rect, place: BoxPlace | None, images: Sequence[ImageDescription]
) -> tuple[BoxPlace | None, Extent | None]:
    """A place with its image as a number and its plane named, and the box's extent there."""
    if place is None:
        return None, None
    names = [str(image.label).casefold() for image in images]
    named = str(place.image).casefold()
    number = names.index(named) if named in names else place.image
    if not (isinstance(number, int) and 0 <= number < len(images)):
        offered = ", ".join(f"{at} {image.label or ''}".strip() for at, image in enumerate(images))
        raise InputError(f"a box names the image {place.image!r}. The images are: {offered}")
    stacks = images[number].stacks
    if place.first_slice is None or place.last_slice is None or not stacks:
        if place.last_slice:
            raise InputError(f"a box names slice {place.last_slice}, but its image is one slice")
        return BoxPlace(number), None
    stack = images[number].plane(place.plane) if place.plane else stacks[0]
    if stack is None:
        planes = ", ".join(str(each.plane) for each in stacks if each.plane) or "none"
        raise InputError(f"a box names the plane {place.plane!r}. Its image has: {planes}")
    if place.last_slice >= stack.count or not area(clip(box, stack.size)):
        size = f"{stack.size[0]}x{stack.size[1]} px, slices 0 to {stack.count - 1}"
        raise InputError(
            f"the box {list(box)} on slice {place.last_slice} is off its image ({size})"
        )
    extent = images[number].extent(stack.plane, box, place.first_slice, place.last_slice)
    return replace(place, image=number, plane=stack.plane), extent
