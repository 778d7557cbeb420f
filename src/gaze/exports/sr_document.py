"""One episode as a measurement report (TID 1500) that no person has verified.

Each box is a planar group (TID 1410). A finding with depth or an outline also gets a volumetric
group (TID 1411) under the same tracking UID. A last group holds the answer, so a normal scan has
one too.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from highdicom import SOPClass, sr
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import EnhancedCTImageStorage

from gaze.agent.trace.events import Start
from gaze.core.findings import Finding
from gaze.core.geometry import Affine, Panel, Place, Region
from gaze.core.util.values import json_text
from gaze.exports import dicom
from gaze.exports.codes import ABNORMAL, finding_code, site_code
from gaze.exports.dicom import Scan, as_text
from gaze.exports.job import Job, UnsuitableError, answer_of, answered_trace
from gaze.exports.outlined import outlined_in, sizes_of
from gaze.exports.seg_document import segmentation
from gaze.exports.sr_shapes import flat_shape, solid_shape
from gaze.runs.episodes import StoredEpisode
from gaze.scoring.prediction import Prediction
from gaze.version import __version__
from gaze.viewer.inputs import ImageInput, patient_of
from gaze.viewer.recorded import describe_images

_MM = codes.UCUM.Millimeter
_MEASURES = {
    "width_mm": (codes.SCT.Width, _MM),
    "height_mm": (codes.DCM.Height, _MM),
    "depth_mm": (codes.SCT.Depth, _MM),
    "long_axis_mm": (codes.SCT.LongAxis, _MM),
    "short_axis_mm": (codes.SCT.ShortAxis, _MM),
    "area_mm2": (codes.SCT.Area, Code("mm2", "UCUM", "mm2")),
    "volume_ml": (codes.SCT.Volume, Code("ml", "UCUM", "ml")),
    "certainty": (codes.DCM.CertaintyOfFinding, codes.UCUM.Percent),
}
_SIDES = {
    "left": {"laterality": codes.SCT.Left},
    "right": {"laterality": codes.SCT.Right},
    "midline": {"topographical_modifier": Code("399488007", "SCT", "Midline")},
}
_GAZE_UID = "2.25.106070460070738943446924857158580603330"
_WARNING = "Written by a model, for research. No person has verified it. Not for clinical use."
_BY_READERS = "The answer of {} in a reader study, for research. Not for clinical use."


def encoded_report(job: Job, episode: StoredEpisode) -> list[bytes]:
    """Return the report's file, and then that of each SEG to which it refers."""
    answer, key = answer_of(episode), dicom.answer_key(episode)
    if job.readers:  # Their answers have no trace.
        images = job.images_of(episode)[0]
        start = Start(images=describe_images(images, patient_of(images)))
        regions = [_region_of(each, images) for each in answer.findings]
    else:
        record = answered_trace(episode).record
        start, regions = record.start, list(record.regions)
    if not (numbers := [at for at, each in enumerate(start.images) if each.path and each.modality]):
        raise UnsuitableError("its scan is not a DICOM file, or has no Modality")
    scans = dict(zip(numbers, dicom.scans_of(*job.images_of(episode, numbers)), strict=True))
    if not (headers := dicom.checked_headers(scans.values())):
        raise UnsuitableError("its scan is not a DICOM file")
    # A report belongs to the latest visit's study. Any others are there to be compared with.
    latest = max(filter(scans.get, scans), key=lambda number: start.images[number].visit)
    study = dicom.checked_headers([scans[latest]])[0]
    segments, segs, files = dict[int, sr.ReferencedSegment](), [], []
    for outlined in outlined_in(job, episode) if any(each.mask for each in regions) else ():
        with suppress(UnsuitableError):  # Its outlines are still measured.
            seg, file = segmentation(outlined, key, job)
            segments |= {n: _reference(seg, at) for at, n in enumerate(outlined.findings, 1)}
            segs.append(seg)
            files.append(file)
    # highdicom fails on images of a retired or private class, so it is shown one that it knows.
    classes = {header.SOPInstanceUID: header.SOPClassUID for header in headers}
    for header in headers:
        header.SOPClassUID = EnhancedCTImageStorage
    report = _Report(start, regions, job.readers, key, scans, segments)
    document = report.document(answer, [*headers, *segs])
    for item in dicom.references_in(document, classes):
        item.ReferencedSOPClassUID = classes[item.ReferencedSOPInstanceUID]
    return [dicom.encoded(document, study), *files]


def _region_of(finding: Finding, images: Sequence[ImageInput]) -> Region:
    place = finding.place or Place()
    grid = replace(patient_of(images)[place.image].slice_grid(place), image=place.image)
    region = Panel((0, 0, *grid.size), Affine(), grid).region(finding.box, 0)
    return replace(region, mask=finding.mask)


def _reference(seg: Dataset, number: int) -> sr.ReferencedSegment:
    series = sr.SourceSeriesForSegmentation(seg.ReferencedSeriesSequence[0].SeriesInstanceUID)
    return sr.ReferencedSegment(seg.SOPClassUID, seg.SOPInstanceUID, number, source_series=series)


@dataclass(frozen=True)
class _Report:
    start: Start
    regions: Sequence[Region]
    readers: str | None
    key: str
    scans: Mapping[int, Scan | None]
    segments: Mapping[int, sr.ReferencedSegment]
    """The segment of each finding that has one, by the finding's number."""

    def document(self, answer: Prediction, evidence: list[Dataset]) -> SOPClass:
        start = self.start
        model = as_text(start.settings.model_name if start.settings else "")
        made_by = f"readers={self.readers}" if self.readers else f"model={model}"

        def algorithm(author: str | None = None) -> sr.AlgorithmIdentification:
            outlined_by = [f"outline={as_text(author)}"] if author else []
            return sr.AlgorithmIdentification("GAZE", start.gaze, [made_by, *outlined_by])

        pairs = enumerate(zip(self.regions, answer.findings, strict=True), 1)
        groups = [
            each for n, (r, f) in pairs for each in self._groups(n, r, f, algorithm(f.author))
        ]
        groups.append(self._answer_group(answer, algorithm()))
        device = sr.DeviceObserverIdentifyingAttributes(_GAZE_UID, "GAZE", model_name=model or None)
        observer = sr.ObserverContext(codes.DCM.Device, device)
        context = sr.ObservationContext(observer_device_context=observer)
        content = sr.MeasurementReport(context, codes.SCT.ImagingProcedure, groups)[0]
        in_3d = any(each.value == "SCOORD3D" for each in content.iterall() if each.VR == "CS")
        origin = f"{self.key} {__version__} {[each.SOPInstanceUID for each in evidence]}"
        return (sr.Comprehensive3DSR if in_3d else sr.ComprehensiveSR)(
            evidence=list(map(dicom.stand_in_for, evidence)),
            content=content,
            is_verified=False,
            **dicom.new_series(9000, origin),
        )

    def _groups(
        self, number: int, region: Region, finding: Finding, algorithm: sr.AlgorithmIdentification
    ) -> Iterator[Any]:
        if (scan := self.scans.get(region.image)) is None:
            raise UnsuitableError(f"a box lies on image {region.image}, which is not DICOM")
        (shape, size_mm), extent = flat_shape(region, scan), finding.extent
        site = site_code(finding.label, scan.layout[0][0].file.header)
        side = _SIDES[extent.side] if extent and extent.side else {}
        uid, name = dicom.tracking(self.key, number, finding)
        shared: dict[str, Any] = {
            "tracking_identifier": sr.TrackingIdentifier(uid, name),
            "finding_category": ABNORMAL,
            "finding_type": finding_code(finding.label),
            "finding_sites": [sr.FindingSite(site, **side)],
            "algorithm_id": algorithm,
        }
        of_box = dict(zip(("width_mm", "height_mm"), size_mm or (), strict=False))
        if finding.score is not None and 0 <= finding.score <= 1:
            of_box["certainty"] = round(100.0 * finding.score, 2)
        of_whole, solid = sizes_of(finding.mask, scan.series.pixel_mm), None
        if extent and extent.first_slice != extent.last_slice:
            of_whole |= {"depth_mm": extent.mm[2]} if extent.mm else {}
            solid = solid_shape(region, extent, scan)
        if number in self.segments:
            solid = {"referenced_segment": self.segments[number]}
        yield sr.PlanarROIMeasurementsAndQualitativeEvaluations(
            referenced_region=shape,
            measurements=_measurements(of_box if solid else of_box | of_whole),
            **shared,
        )
        if solid:
            yield sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
                measurements=_measurements(of_whole), **solid, **shared
            )

    def _answer_group(self, answer: Prediction, algorithm: sr.AlgorithmIdentification) -> Any:
        comment, impression = codes.DCM.Comment, codes.DCM.Impression
        notes = [
            (comment, _BY_READERS.format(self.readers) if self.readers else _WARNING),
            (impression, answer.caption),
            (impression, answer.report),
            (impression, "; ".join(answer.diagnoses)),
            (comment, f"Answer: {json_text(answer.raw)}"),
            (comment, None if self.readers else f"SHA-256 of the trace's last line: {self.key}"),
        ]
        tracking = sr.TrackingIdentifier(dicom.uid_of(self.key, "answer"), "Answer")
        group = sr.MeasurementsAndQualitativeEvaluations(tracking, algorithm_id=algorithm)
        for name, text in notes:
            if text and text.strip():
                group[0].ContentSequence.append(sr.TextContentItem(name, as_text(text), "CONTAINS"))
        return group


def _measurements(sizes: Mapping[str, float]) -> list[sr.Measurement]:
    return [sr.Measurement(_MEASURES[name][0], v, _MEASURES[name][1]) for name, v in sizes.items()]
