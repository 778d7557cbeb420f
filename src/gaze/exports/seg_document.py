"""Outlines as a binary DICOM Segmentation, with a segment for each finding.

highdicom refuses much that real files hold, so it is shown a plain single-frame image in place of
each slice. The references are then pointed at the real instances and frames.
"""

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
from gaze.exports.dicom import Scan, checked_headers, encoded, new_series, scans_of, stand_in_for
from gaze.exports.job import Job, UnsuitableError
from gaze.exports.outlined import outlined_in
from gaze.runs.episodes import StoredEpisode
from gaze.scans.readers.dicom_tags import Frame
from gaze.version import __version__

_ABNORMAL = Code("49755003", "SCT", "Morphologically abnormal structure")
_LESION = Code("52988006", "SCT", "Lesion")
_AI = Code("123110", "DCM", "Artificial Intelligence")
_NOT_IN_A_LABEL = re.compile(r"[\\\x00-\x1f\x7f\ud800-\udfff]")
_LABEL_BYTES = 64


def encoded_segmentation(job: Job, episode: StoredEpisode) -> bytes:
    outlined = outlined_in(job, episode)
    image, findings = outlined.image, outlined.findings
    scan = scans_of([image], outlined.config)[0] if image.source and image.source.modality else None
    if scan is None:
        raise UnsuitableError("its scan is not a DICOM file; --format nifti takes any")
    header, grid = checked_headers([scan])[0], scan.series.grid
    masks = list(outlined.masks_on(grid)) or [np.zeros(grid.shape, bool)]
    used = np.flatnonzero(np.any([mask.any(axis=(1, 2)) for mask in masks], axis=0))
    span = slice(used[0], used[-1] + 1) if used.size else slice(0, 1)
    time = next((each.place.frame or 0 for each in findings.values() if each.place), 0)
    frames = {UID(): frame for frame in scan.layout[time][span]}
    names = [f"{n}: {each.label or 'finding'}" for n, each in findings.items()] or ["No finding"]
    algorithm = AlgorithmIdentificationSequence("GAZE", _AI, __version__)
    document = seg.Segmentation(
        source_images=[_plain_image(uid, frame, scan) for uid, frame in frames.items()],
        pixel_array=np.stack([mask[span] for mask in masks], axis=-1),
        segmentation_type="BINARY",
        segment_descriptions=[
            seg.SegmentDescription(at, _label(name), _ABNORMAL, _LESION, "AUTOMATIC", algorithm)
            for at, name in enumerate(names, 1)
        ],
        manufacturer_model_name=_label(job.model or "GAZE"),
        software_versions=__version__,
        device_serial_number="none",
        omit_empty_frames=bool(used.size),
        **new_series(9001),
    )
    _restore_references(document, frames)
    document.file_meta.ImplementationVersionName = MADE_BY
    return encoded(document, header)


def _plain_image(uid: str, frame: Frame, scan: Scan) -> Dataset:
    header, grid = frame.file.header, scan.series.position
    image = stand_in_for(header)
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
    step = grid.step if grid.is_even else None
    image.SliceThickness = DSfloat(thickness or step or 1, auto_format=True)
    if step:
        image.SpacingBetweenSlices = DSfloat(step, auto_format=True)
    return image


def _restore_references(document: Dataset, frames: Mapping[UID, Frame]) -> None:
    """Point each reference to a plain image at the real instance and frame that it stands for."""

    def restore(item: Dataset, element: DataElement) -> None:
        if element.keyword == "ReferencedSOPInstanceUID" and (frame := frames.get(element.value)):
            header = frame.file.header
            item.ReferencedSOPClassUID = header.SOPClassUID
            item.ReferencedSOPInstanceUID = header.SOPInstanceUID
            if frame.file.frame_count > 1:
                item.ReferencedFrameNumber = frame.index + 1

    document.walk(restore)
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
