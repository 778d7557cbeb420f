"""Outlines as a binary DICOM Segmentation for each series, with a segment for each finding.

highdicom refuses much that real files hold, so it is shown a plain single-frame image in place of
each slice. The references are then pointed at the real instances and frames.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from highdicom import UID, AlgorithmIdentificationSequence, seg
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import SecondaryCaptureImageStorage
from pydicom.valuerep import DSfloat

from gaze.core.errors import InputError
from gaze.exports import dicom
from gaze.exports.codes import ABNORMAL, finding_code, site_code
from gaze.exports.destination import MADE_BY
from gaze.exports.dicom import Scan, checked_headers, scans_of
from gaze.exports.job import Job, UnsuitableError
from gaze.exports.outlined import Outlined, for_a_mask
from gaze.runs.episodes import StoredEpisode
from gaze.scans.readers.dicom_tags import Frame
from gaze.version import __version__

_LOSSY = ("LossyImageCompression", "LossyImageCompressionRatio", "LossyImageCompressionMethod")
_NOT_IN_A_LABEL = re.compile(r"[\\\x00-\x1f\x7f\ud800-\udfff]")
_LABEL_BYTES = 64


def encoded_segmentations(job: Job, episode: StoredEpisode) -> list[bytes]:
    outlined, key = for_a_mask(job, episode), dicom.answer_key(episode)
    return [segmentation(each, key, job)[1] for each in outlined]


def segmentation(outlined: Outlined, key: str, job: Job) -> tuple[Dataset, bytes]:
    """Return the SEG of one series, and its file. `key` is the episode's `answer_key`."""
    image, findings = outlined.image, outlined.findings
    scan = scans_of([image], outlined.config)[0] if image.source and image.source.modality else None
    if scan is None:
        raise UnsuitableError("its scan is not a DICOM file; --format nifti takes any")
    header, grid = checked_headers([scan])[0], scan.series.grid
    masks = [each.on(grid) for each in outlined.masks] or [np.zeros(grid.shape, bool)]
    if findings and not all(each.any() for each in masks):
        raise InputError(f"{scan.path} is not the scan that the model saw: its geometry differs.")
    used = np.flatnonzero(np.any([mask.any(axis=(1, 2)) for mask in masks], axis=0))
    span = slice(used[0], used[-1] + 1) if used.size else slice(0, 1)
    frames = {UID(): frame for frame in scan.layout[outlined.frame][span]}
    segments = []
    for at, (number, finding) in enumerate(findings.items(), 1):
        uid, name = dicom.tracking(key, number, finding)
        label, sites = f"{number}: {finding.label or 'finding'}", [site_code(finding.label, header)]
        more = {"anatomic_regions": sites, "tracking_uid": uid, "tracking_id": name}
        kind = finding_code(finding.label)
        segments.append(_segment(at, label, kind, job, finding.author, **more))
    document = seg.Segmentation(
        source_images=[_plain_image(uid, frame, scan) for uid, frame in frames.items()],
        pixel_array=np.stack([mask[span] for mask in masks], axis=-1),
        segmentation_type="BINARY",
        segment_descriptions=segments or [_segment(1, "No finding", finding_code(None), job)],
        manufacturer_model_name=_label(job.model if job.model and not job.readers else "GAZE"),
        software_versions=__version__,
        device_serial_number="none",
        content_label="GAZE",
        omit_empty_frames=bool(used.size),
        **dicom.new_series(9001, f"{key} {__version__} {header.SOPInstanceUID} {list(findings)}"),
    )
    _restore_references(document, frames)
    _describe_source(document, [frame.file.header for frame in frames.values()])
    document.file_meta.ImplementationVersionName = MADE_BY
    return document, dicom.encoded(document, header)


def _segment(
    number: int, label: str, kind: Code, job: Job, author: str | None = None, **more: Any
) -> seg.SegmentDescription:
    name = _label(f"{author} in GAZE" if author else "GAZE")
    maker = AlgorithmIdentificationSequence(name, codes.DCM.ArtificialIntelligence, __version__)
    how = "MANUAL" if job.arm == "unaided" else "SEMIAUTOMATIC" if job.readers else "AUTOMATIC"
    return seg.SegmentDescription(number, _label(label), ABNORMAL, kind, how, maker, **more)


def _describe_source(document: Dataset, headers: Sequence[Dataset]) -> None:
    """Add what a SEG must say of its images, which the plain ones kept from highdicom."""
    if "FrameOfReferenceUID" not in document:
        document.PatientOrientation = headers[0].get("PatientOrientation")
    if lossy := next((each for each in headers if each.get(_LOSSY[0]) == "01"), None):
        for name in filter(lossy.get, _LOSSY):
            document.add(lossy[name])


def _plain_image(uid: str, frame: Frame, scan: Scan) -> Dataset:
    header, grid = frame.file.header, scan.series.position
    image = dicom.stand_in_for(header)
    image.SOPClassUID, image.SOPInstanceUID = SecondaryCaptureImageStorage, uid
    image.Modality = header.Modality
    image.Rows, image.Columns = scan.series.grid.shape[1:]
    if frame.tile is not None:
        raise UnsuitableError("its slices are tiles of a mosaic; --format nifti can hold them")
    if frame.pixel_mm:
        image.PixelSpacing = _decimals(frame.pixel_mm[::-1])
    space, position, axes = header.get("FrameOfReferenceUID"), frame.position, frame.axes
    if grid is None or not space or position is None or axes is None:
        if len(scan.layout[0]) > 1:
            raise UnsuitableError("its slices have no FrameOfReferenceUID, or no position in it")
        return image
    image.FrameOfReferenceUID = space
    image.ImagePositionPatient = _decimals(position.tolist())
    image.ImageOrientationPatient = _decimals(axes.ravel().tolist())
    thickness = [*frame.numbers("PixelMeasuresSequence", "SliceThickness"), 0][0]
    # Left without a spacing, highdicom would give a lone slice one of 1 mm.
    step = (grid.step or thickness) if grid.is_even else None
    image.SliceThickness = DSfloat(thickness or step or 1, auto_format=True)
    if step:
        image.SpacingBetweenSlices = DSfloat(step, auto_format=True)
    return image


def _restore_references(document: Dataset, frames: Mapping[UID, Frame]) -> None:
    """Point each reference to a plain image at the real instance and frame that it stands for."""
    for item in dicom.references_in(document, frames):
        frame = frames[item.ReferencedSOPInstanceUID]
        item.ReferencedSOPClassUID = frame.file.header.SOPClassUID
        item.ReferencedSOPInstanceUID = frame.file.header.SOPInstanceUID
        if frame.file.frame_count > 1:
            item.ReferencedFrameNumber = frame.index + 1
    # The list of the series' instances must name a file of several frames only once.
    for series in document.ReferencedSeriesSequence:
        once = {each.ReferencedSOPInstanceUID: each for each in series.ReferencedInstanceSequence}
        for each in once.values():
            each.pop("ReferencedFrameNumber", None)
        series.ReferencedInstanceSequence = list(once.values())


def _decimals(values: Sequence[float]) -> list[DSfloat]:
    return [DSfloat(value, auto_format=True) for value in values]


def _label(text: str) -> str:
    return _NOT_IN_A_LABEL.sub(" ", text).encode()[:_LABEL_BYTES].decode(errors="ignore")
