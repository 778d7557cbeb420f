"""One episode as a measurement report (TID 1500) that no person has verified.

Each box is a planar measurement group. A last group holds the answer, so a normal scan has one too.
"""

import io
import re
from collections.abc import Sequence
from typing import Any

from highdicom import UID, sr
from pydicom.dataelem import DataElement
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import EnhancedCTImageStorage

from gaze.agent.trace import Trace
from gaze.agent.trace.chain import hash_of
from gaze.core.findings import Finding
from gaze.core.util.values import json_text
from gaze.exports.job import UnsuitableError
from gaze.exports.stored import PlacedBox, Scan
from gaze.runs.episodes import StoredEpisode

_DEVICE = sr.CodedConcept("121007", "DCM", "Device")
_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")
_COMMENT = Code("121106", "DCM", "Comment")
_IMPRESSION = Code("121073", "DCM", "Impression")
_CERTAINTY = Code("111012", "DCM", "Certainty of Finding")
_SIDES = Code("103355008", "SCT", "Width"), Code("121207", "DCM", "Height")
_DEPTH, _VOLUME = Code("131197000", "SCT", "Depth"), Code("118565006", "SCT", "Volume")
_LATERALITY = Code("272741003", "SCT", "Laterality")
_PATIENT_SIDES = {
    "left": Code("7771000", "SCT", "Left"),
    "right": Code("24028007", "SCT", "Right"),
    "midline": Code("399488007", "SCT", "Midline"),
}
_ML = Code("ml", "UCUM", "ml")
_MM, _PERCENT = Code("mm", "UCUM", "mm"), Code("%", "UCUM", "Percent")

_GAZE_UID = "2.25.106070460070738943446924857158580603330"
_WARNING = "Written by a model, for research. No person has verified it. Not for clinical use."
_UIDS = ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID")
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)
_NOT_TEXT = re.compile(r"[\x00-\x08\x0b\x0e-\x1f\x7f\ud800-\udfff]")


def encoded_report(episode: StoredEpisode, trace: Trace, scans: Sequence[Scan | None]) -> bytes:
    headers = checked_headers(scans)
    # highdicom fails on images of a retired or private class, so it is shown one that it knows.
    classes = {header.SOPInstanceUID: header.SOPClassUID for header in headers}
    for header in headers:
        header.SOPClassUID = EnhancedCTImageStorage

    def restore_class(item: Dataset, element: DataElement) -> None:
        if element.keyword == "ReferencedSOPInstanceUID" and element.value in classes:
            item.ReferencedSOPClassUID = classes[element.value]

    document, encoded = _document(episode, trace, scans, headers), io.BytesIO()
    document.walk(restore_class)
    document.save_as(encoded, enforce_file_format=True)
    return encoded.getvalue()


def _document(
    episode: StoredEpisode, trace: Trace, scans: Sequence[Scan | None], headers: Sequence[Dataset]
) -> Dataset:
    record, start = trace.record, trace.record.start
    model = _text(start.settings.model_name if start.settings else "")
    algorithm = sr.AlgorithmIdentification("GAZE", start.gaze, [f"model={model}"])
    groups: list[Any] = []
    in_3d = False
    for number, (region, finding) in enumerate(
        zip(record.regions, record.findings, strict=True), 1
    ):
        if (scan := scans[region.image]) is None:
            raise UnsuitableError(f"a box lies on image {region.image}, which is not DICOM")
        outline = scan.outline(region)
        in_3d |= outline.reformatted
        groups.append(_finding(number, finding, outline, algorithm))
    groups.append(_answer(episode, trace, algorithm))
    device = sr.DeviceObserverIdentifyingAttributes(_GAZE_UID, "GAZE", model_name=model)
    context = sr.ObservationContext(observer_device_context=sr.ObserverContext(_DEVICE, device))
    document = (sr.Comprehensive3DSR if in_3d else sr.ComprehensiveSR)(
        evidence=list(map(reference_to, headers)),
        content=sr.MeasurementReport(context, _PROCEDURE, groups)[0],
        series_instance_uid=UID(),
        series_number=9000,
        sop_instance_uid=UID(),
        instance_number=1,
        manufacturer="GAZE",
        series_description="GAZE: unverified, not for clinical use",
        is_verified=False,
    )
    document.SpecificCharacterSet = "ISO_IR 192"
    document.copy_patient_and_study_information(headers[0])
    return document


def checked_headers(scans: Sequence[Scan | None]) -> list[Dataset]:
    """Every instance that was read, if a report can refer to each without doubt."""
    files = {
        (scan.path, frame.file.name): frame.file
        for scan in filter(None, scans)
        for row in scan.layout
        for frame in row
    }
    headers = [file.header for file in files.values()]
    if missing := [name for name in _UIDS if not all(each.get(name) for each in headers)]:
        raise UnsuitableError(f"one of its DICOM files has no {missing[0]}")
    if len({each.SOPInstanceUID for each in headers}) < len(headers):
        raise UnsuitableError("two of its DICOM files have the same SOPInstanceUID")
    if len({str(each.get("PatientID") or "") for each in headers}) > 1:
        raise UnsuitableError("its images have different patient ids")
    return headers


def reference_to(header: Dataset) -> Dataset:
    """highdicom refuses the sloppy names and dates of real files, so those are copied later."""
    reference = Dataset()
    for name in (*_UIDS, *_MAY_BE_EMPTY):
        setattr(reference, name, header.get(name) if name in _UIDS else None)
    return reference


def _finding(
    number: int, said: Finding, outline: PlacedBox, algorithm: sr.AlgorithmIdentification
) -> sr.PlanarROIMeasurementsAndQualitativeEvaluations:
    label, confidence = said.label, said.score
    name = f"Finding {number}" + (f": {_text(label)}" if label else "")
    sides = zip(_SIDES, outline.size_mm or (), strict=False)
    measurements = [sr.Measurement(side, length, _MM) for side, length in sides]
    if (extent := said.extent) and extent.mm and extent.first_slice != extent.last_slice:
        measurements.append(sr.Measurement(_DEPTH, extent.mm[2], _MM))
    if said.mask and said.mask.volume_ml:
        measurements.append(sr.Measurement(_VOLUME, round(said.mask.volume_ml, 3), _ML))
    side = _PATIENT_SIDES[extent.side] if extent and extent.side else None
    if confidence is not None and 0 <= confidence <= 1:
        measurements.append(sr.Measurement(_CERTAINTY, round(100.0 * confidence, 2), _PERCENT))
    return sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(UID(), name),
        referenced_region=_region(outline),
        algorithm_id=algorithm,
        measurements=measurements,
        qualitative_evaluations=[sr.QualitativeEvaluation(_LATERALITY, side)] if side else None,
    )


def _region(outline: PlacedBox) -> sr.ImageRegion | sr.ImageRegion3D:
    file = outline.frame.file
    if outline.reformatted:
        if not (space := file.header.get("FrameOfReferenceUID")):
            raise UnsuitableError(
                "a box lies on a reformatted plane, and the files have no FrameOfReferenceUID "
                "to place it in"
            )
        return sr.ImageRegion3D("POLYGON", outline.points, space)
    frames = [outline.frame.index + 1] if file.frame_count > 1 else None
    image = sr.SourceImageForRegion(file.header.SOPClassUID, file.header.SOPInstanceUID, frames)
    return sr.ImageRegion("POLYLINE", outline.points, image)


def _answer(
    episode: StoredEpisode, trace: Trace, algorithm: sr.AlgorithmIdentification
) -> sr.MeasurementsAndQualitativeEvaluations:
    said = episode.row.prediction
    assert said is not None
    notes = [
        (_COMMENT, _WARNING),
        (_IMPRESSION, said.caption),
        (_IMPRESSION, "; ".join(said.diagnoses)),
        (_COMMENT, f"Answer: {json_text(said.raw)}"),
        (_COMMENT, f"SHA-256 of the trace's last line: {hash_of(trace.lines[-1])}"),
    ]
    tracking = sr.TrackingIdentifier(UID(), "Answer")
    group = sr.MeasurementsAndQualitativeEvaluations(tracking, algorithm_id=algorithm)
    for name, text in notes:
        if text and text.strip():
            group[0].ContentSequence.append(sr.TextContentItem(name, _text(text), "CONTAINS"))
    return group


def _text(text: str) -> str:
    return _NOT_TEXT.sub("\ufffd", text)
