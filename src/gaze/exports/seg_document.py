"""Outlines as a binary DICOM Segmentation, with a segment for each finding.

highdicom refuses much that real files hold, so it is shown a plain single-frame image in place of
each slice. The references are then pointed at the real instances and frames.
"""

import io
import re
from collections.abc import Mapping, Sequence

import numpy as np
from highdicom import UID, AlgorithmIdentificationSequence, seg
from pydicom.dataelem import DataElement
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code
from pydicom.uid import SecondaryCaptureImageStorage
from pydicom.valuerep import DSfloat

from gaze.exports.destination import MADE_BY
from gaze.exports.job import UnsuitableError
from gaze.exports.outlined import Outlined
from gaze.exports.sr_document import checked_headers, reference_to
from gaze.exports.stored import Scan, scan_of
from gaze.scans.readers.dicom_tags import Frame
from gaze.version import __version__

_ABNORMAL = Code("49755003", "SCT", "Morphologically abnormal structure")
_LESION = Code("52988006", "SCT", "Lesion")
_AI = Code("123110", "DCM", "Artificial Intelligence")
_NOT_IN_A_LABEL = re.compile(r"[\\\x00-\x1f\x7f\ud800-\udfff]")
_LABEL_BYTES = 64


def encoded_segmentation(outlined: Outlined, model: str | None) -> bytes:
    if (scan := scan_of(outlined.image, outlined.config)) is None:
        raise UnsuitableError("its scan is not a DICOM file; --format nifti takes any")
    header = checked_headers([scan])[0]
    masks = [outlined.voxels(finding) for _, finding in outlined.findings]
    masks = masks or [np.zeros(scan.source.voxels.shape[1:4], bool)]
    used = np.flatnonzero(np.any([mask.any(axis=(1, 2)) for mask in masks], axis=0))
    span = slice(used[0], used[-1] + 1) if used.size else slice(0, 1)
    time = next((each.place.frame or 0 for _, each in outlined.findings if each.place), 0)
    frames = {UID(): frame for frame in scan.layout[time][span]}
    names = [f"{n}: {each.label or 'finding'}" for n, each in outlined.findings] or ["No finding"]
    algorithm = AlgorithmIdentificationSequence("GAZE", _AI, __version__)
    document = seg.Segmentation(
        source_images=[_plain_image(uid, frame, scan) for uid, frame in frames.items()],
        pixel_array=np.stack([mask[span] for mask in masks], axis=-1),
        segmentation_type="BINARY",
        segment_descriptions=[
            seg.SegmentDescription(at, _label(name), _ABNORMAL, _LESION, "AUTOMATIC", algorithm)
            for at, name in enumerate(names, 1)
        ],
        series_instance_uid=UID(),
        series_number=9001,
        sop_instance_uid=UID(),
        instance_number=1,
        manufacturer="GAZE",
        manufacturer_model_name=_label(model or "GAZE"),
        software_versions=__version__,
        device_serial_number="none",
        series_description="GAZE: unverified, not for clinical use",
        omit_empty_frames=bool(used.size),
    )
    _point_at(frames, document)
    document.SpecificCharacterSet = "ISO_IR 192"
    document.copy_patient_and_study_information(header)
    document.file_meta.ImplementationVersionName = MADE_BY
    document.save_as(encoded := io.BytesIO(), enforce_file_format=True)
    return encoded.getvalue()


def _plain_image(uid: str, frame: Frame, scan: Scan) -> Dataset:
    header, grid = frame.file.header, scan.source.position
    image = reference_to(header)
    image.SOPClassUID, image.SOPInstanceUID, image.Modality = (
        SecondaryCaptureImageStorage,
        uid,
        header.Modality,
    )
    image.Rows, image.Columns = scan.source.voxels.shape[2:4]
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
    step = grid.step if grid.is_even else None
    image.SliceThickness = DSfloat(thickness or step or 1, auto_format=True)
    if step:
        image.SpacingBetweenSlices = DSfloat(step, auto_format=True)
    return image


def _point_at(frames: Mapping[UID, Frame], document: Dataset) -> None:
    def restore(item: Dataset, element: DataElement) -> None:
        if element.keyword == "ReferencedSOPInstanceUID" and (frame := frames.get(element.value)):
            header = frame.file.header
            item.ReferencedSOPClassUID = header.SOPClassUID
            item.ReferencedSOPInstanceUID = header.SOPInstanceUID
            if frame.file.frame_count > 1:
                item.ReferencedFrameNumber = frame.index + 1

    document.walk(restore)
    for series in document.ReferencedSeriesSequence:
        once = {each.ReferencedSOPInstanceUID: each for each in series.ReferencedInstanceSequence}
        for each in once.values():
            each.pop("ReferencedFrameNumber", None)
        series.ReferencedInstanceSequence = list(once.values())


def _decimals(values: Sequence[float]) -> list[DSfloat]:
    return [DSfloat(value, auto_format=True) for value in values]


def _label(text: str) -> str:
    return _NOT_IN_A_LABEL.sub(" ", text).encode()[:_LABEL_BYTES].decode(errors="ignore")
