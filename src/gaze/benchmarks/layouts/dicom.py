"""DICOM series with a SEG or an RTSTRUCT, in any nesting of folders.

A mask belongs to the series that it cites. Where anonymisation has broken that link, it belongs to
the nearest series in its frame of reference or, failing that, in its study.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gaze.benchmarks.layouts.listing import Listing, examples, grouped, shared_depth
from gaze.benchmarks.layouts.names import is_scan, labels_for, sequence_in, stem
from gaze.imaging.readers.checks import format_of, reading

_MASKS = ("SEG", "RTSTRUCT")
_NO_SCANS = ("", "RTDOSE", "RTPLAN", "RTRECORD", "SR", "KO", "PR", "DOC", "REG", "RWV", "FID")
_MODALITIES = {"CT": "CT", "MR": "MR", "PT": "PET", "US": "US", "MG": "mammogram", "NM": "NM"}
_FRAME_OF_REFERENCE = 0x00200052
_OTHER_FILES = (".json", ".txt", ".csv", ".xml", ".md", ".raw", ".npy", ".npz", ".zip")


@dataclass(frozen=True, slots=True)
class DicomHeader:
    path: Path
    modality: str
    patient: str
    study: str
    series: str
    space: str
    description: str


@dataclass(frozen=True)
class _ScanSeries:
    first: DicomHeader
    path: Path
    """Its folder or, if it is one file, that file."""


_Studies = dict[Path, set[tuple[str, str]]]
"""The patients and studies at or below each path."""


def find(top: Path, files: Sequence[Path]) -> Listing:
    listing = Listing()
    headers = [header for path in files if (header := read_header(path))]
    if not (masks := [header for header in headers if header.modality in _MASKS]):
        return listing
    listing.taken.update(header.path for header in headers)
    scans = filter(is_image, headers)
    series = [
        _ScanSeries(each[0], Path(os.path.commonpath([header.path for header in each])))
        for each in _copies(list(scans))
    ]
    studies: _Studies = defaultdict(set)
    for each in series:
        for path in (each.path, *each.path.parents):
            studies[path].add((each.first.patient, each.first.study))
    for mask in masks:
        _add(mask, series, studies, top, listing)
    used = {image for row in listing.rows for image in row["images"]}
    if unused := [each.path for each in series if str(each.path) not in used]:
        listing.left_out["as series that no mask cites"] = [_within(path, top) for path in unused]
    repeated = grouped(listing.rows, lambda row: tuple(row["images"])).values()
    if twice := [rows[0]["id"] for rows in repeated if len(rows) > 1]:
        listing.notes.append(f"A series with several masks has a row for each: {examples(twice)}.")
    return listing


def is_image(header: DicomHeader) -> bool:
    return header.modality not in (*_MASKS, *_NO_SCANS)


def _copies(scans: list[DicomHeader]) -> Iterator[list[DicomHeader]]:
    """The files of each series. One that is in several patients' folders counts in each."""
    for members in grouped(scans, lambda header: header.series).values():
        folders = list(grouped(members, lambda header: header.path.parent).values())
        names = {tuple(header.path.name for header in each) for each in folders}
        yield from folders if len(names) == 1 and len(folders[0]) > 1 else [members]


def _add(
    mask: DicomHeader, series: list[_ScanSeries], studies: _Studies, top: Path, listing: Listing
) -> None:
    cited, spaces, structures = _references(mask.path)
    own = [each for each in series if each.first.patient == mask.patient]
    candidates = (
        [each for each in series if each.first.series in cited]
        or [each for each in own if each.first.space in {*spaces, mask.space} - {""}]
        or [each for each in own if mask.study and each.first.study == mask.study]
    )
    if not candidates:
        listing.left_out["as masks whose series is not here"].append(_within(mask.path, top))
        return
    depth = max(shared_depth(each.path, mask.path) for each in candidates)
    nearest = [each for each in candidates if shared_depth(each.path, mask.path) == depth]
    images = {
        each.path: each.first
        for each in nearest
        if not any(other.path in each.path.parents for other in nearest)
    }
    # A folder is read whole, so another study in it would be shown too.
    if any(len(studies[path]) > 1 for path in images):
        reason = "as their series shares its folder with another study"
        listing.left_out[reason].append(_within(mask.path, top))
        return
    if len(structures) > 1:
        listed = examples(structures)
        listing.notes[:1] = [f"Every structure counts as lesion unless you choose some: {listed}."]
    folder = Path(*mask.path.parts[:depth])
    # An anonymiser may have given every patient the same ID, and then the folders tell them apart.
    in_path = mask.patient in (*mask.path.parts, stem(mask.path))
    name = mask.patient if in_path or _has_several_patients(studies[folder]) else ""
    group = mask.patient if in_path or _has_several_patients(studies[top]) else ""
    labels = labels_for([_label(header) for header in images.values()])
    columns = {"group": group or None, "classes": structures or None}
    listing.add(name or folder.name, list(images), labels, mask.path, **columns)


def _has_several_patients(studies: set[tuple[str, str]]) -> bool:
    first = next(iter(studies))[0]
    return any(patient != first for patient, _ in studies)


def _label(header: DicomHeader) -> str:
    """Never the series' own description, which may say what it shows."""
    sequence = sequence_in(header.description) if header.modality == "MR" else None
    return sequence or _MODALITIES.get(header.modality, "scan")


def _within(path: Path, top: Path) -> str:
    return str(path.relative_to(top))


def read_header(path: Path) -> DicomHeader | None:
    suffix = path.suffix.lower()
    if suffix in _OTHER_FILES or (suffix != ".dcm" and is_scan(path)):
        return None
    with reading(str(path)), path.open("rb") as file:
        if format_of(file.read(512)) != "dicom":
            return None
        from pydicom.filereader import read_partial

        file.seek(0)
        tags = read_partial(file, lambda tag, *_: tag > _FRAME_OF_REFERENCE, force=True)
        keywords = ["Modality", "PatientID", "StudyInstanceUID", "SeriesInstanceUID"]
        keywords += ["FrameOfReferenceUID", "SeriesDescription"]
        return DicomHeader(path, *(str(tags.get(keyword) or "").strip() for keyword in keywords))


def _references(path: Path) -> tuple[set[str], set[str], list[str]]:
    """The series and frames of reference that a mask cites, and the names of its structures."""
    import pydicom

    with reading(str(path)):
        tags: Any = pydicom.dcmread(path, force=True, stop_before_pixels=True, defer_size=2**20)
        frames = tags.get("ReferencedFrameOfReferenceSequence") or ()
        studies = [
            each for frame in frames for each in frame.get("RTReferencedStudySequence") or ()
        ]
        cited = [
            each for study in studies for each in study.get("RTReferencedSeriesSequence") or ()
        ]
        cited += tags.get("ReferencedSeriesSequence") or ()
        regions = tags.get("StructureSetROISequence") or ()
        spaces = {str(each.get("FrameOfReferenceUID")) for each in frames}
        spaces |= {str(each.get("ReferencedFrameOfReferenceUID")) for each in regions}
        names = [str(each.get("ROIName", "")) for each in regions]
        segments = [each for each in tags.get("SegmentSequence") or () if each.get("SegmentNumber")]
        names += [str(each.get("SegmentLabel", "")) for each in segments]
        return {str(each.get("SeriesInstanceUID")) for each in cited}, spaces, names
