"""This layout finds DICOM series with a SEG or an RTSTRUCT, in any nesting of folders.

A mask belongs to the series that it cites. Where anonymisation has broken that link, it belongs to
the nearest series in its frame of reference or, failing that, in its study.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gaze.core.util.grouping import grouped
from gaze.core.util.values import Json
from gaze.datasets.layouts.listing import Listing, examples, mask_cell, shared_depth
from gaze.datasets.layouts.names import is_scan, labels_for, sequence_in, stem
from gaze.scans.masks.label_names import Label
from gaze.scans.readers.checks import reading
from gaze.scans.readers.dicom_index import DicomEntry, read_entry, series_keys
from gaze.scans.readers.dicom_studies import studies_in
from gaze.scans.readers.parts import Part

_MASKS = ("SEG", "RTSTRUCT")
_MODALITIES = {"CT": "CT", "MR": "MR", "PT": "PET", "US": "US", "MG": "mammogram", "NM": "NM"}
_OTHER_FILES = (".json", ".txt", ".csv", ".xml", ".md", ".raw", ".npy", ".npz", ".zip")


@dataclass(frozen=True)
class _ScanSeries:
    first: DicomEntry
    uids: frozenset[str]
    path: Path
    """Its folder or, if it is one file, that file."""
    study: int


_Studies = dict[Path, set[tuple[str, int]]]
"""The patients, and the numbers of the studies at or below each path."""


def find(top: Path, files: Sequence[Path]) -> Listing:
    listing = Listing()
    entries = entries_of(files)
    if not (masks := [entry for entry in entries if entry.modality in _MASKS]):
        return listing
    listing.taken.update(entry.path for entry in entries)
    numbered = enumerate(studies_in(entry for entry in entries if entry.is_scan))
    series = [each for number, study in numbered for each in _series(study, number)]
    studies: _Studies = defaultdict(set)
    for each in series:
        for path in (each.path, *each.path.parents):
            studies[path].add((each.first.patient, each.study))
    for mask in masks:
        _add(mask, series, studies, top, listing)
    used = {image for row in listing.rows for image in row["images"]}
    if unused := [each.path for each in series if str(_image_of(each, studies)) not in used]:
        listing.left_out["as series that no mask cites"] = [_within(path, top) for path in unused]
    repeated = grouped(listing.rows, lambda row: tuple(row["images"])).values()
    listing.rows = list(map(_joined, repeated))
    if several := [row["id"] for row in listing.rows if not isinstance(row["mask"], str)]:
        listing.notes.append(f"A series' several masks count together: {examples(several)}.")
    return listing


def _joined(rows: list[Json]) -> Json:
    """Give a series all its masks, as each may hold one lesion. Masks of only organs add none."""
    kinds = ({Label(name).kind for name in row.get("classes", ())} for row in rows)
    rows = [row for row, own in zip(rows, kinds, strict=True) if own != {"other"}] or rows[:1]
    classes = list(dict.fromkeys(name for row in rows for name in row.get("classes", ())))
    masks = {"mask": mask_cell([row["mask"] for row in rows])}
    return rows[0] | masks | ({"classes": classes} if classes else {})


def _series(study: list[DicomEntry], number: int) -> Iterator[_ScanSeries]:
    """Yield the series of a study. One that is in several patients' folders counts in each."""
    keys = dict(zip(study, series_keys(study), strict=True))
    for members in grouped(study, keys.__getitem__).values():
        folders = list(grouped(members, lambda entry: entry.path.parent).values())
        names = {tuple(entry.path.name for entry in each) for each in folders}
        for files in folders if len(names) == 1 and len(folders[0]) > 1 else [members]:
            path = Path(os.path.commonpath([entry.name for entry in files]))
            yield _ScanSeries(files[0], frozenset(entry.series for entry in files), path, number)


def _add(
    mask: DicomEntry, series: list[_ScanSeries], studies: _Studies, top: Path, listing: Listing
) -> None:
    cited, spaces, structures = _references(mask.path)
    own = [each for each in series if each.first.patient == mask.patient]
    candidates = (
        [each for each in own if each.uids & cited]
        or [each for each in series if each.uids & cited]
        or [each for each in own if each.first.space in {*spaces, mask.space} - {""}]
        or [each for each in own if mask.study and each.first.study == mask.study]
    )
    if not candidates:
        listing.left_out["as masks whose series is not here"].append(_within(mask.path, top))
        return
    depth = max(shared_depth(each.path, mask.path) for each in candidates)
    nearest = [each for each in candidates if shared_depth(each.path, mask.path) == depth]
    images = {
        _image_of(each, studies): each.first
        for each in nearest
        if not any(other.path in each.path.parents for other in nearest)
    }
    folder = Path(*mask.path.parts[:depth])
    # An anonymiser may have given every patient the same ID, and then the folders tell them apart.
    in_path = mask.patient in (*mask.path.parts, stem(mask.path))
    name = mask.patient if in_path or _has_several_patients(studies[folder]) else ""
    group = mask.patient if in_path or _has_several_patients(studies[top]) else ""
    labels = labels_for([_label(entry) for entry in images.values()])
    columns = {"group": group or None, "classes": structures or None}
    listing.add(name or folder.name, list(images), labels, mask.path, **columns)


def _image_of(series: _ScanSeries, studies: _Studies) -> Path:
    """Return a series' file or folder or, if other studies lie there too, its own study's part."""
    if len(studies[series.path]) == 1:
        return series.path
    return Part.holding(series.path, series.first.path.relative_to(series.path)).path


def _has_several_patients(studies: set[tuple[str, int]]) -> bool:
    first = next(iter(studies))[0]
    return any(patient != first for patient, _ in studies)


def _label(entry: DicomEntry) -> str:
    """Never the series' own description, which may say what it shows."""
    sequence = sequence_in(entry.description) if entry.modality == "MR" else None
    return sequence or _MODALITIES.get(entry.modality, "scan")


def _within(path: Path, top: Path) -> str:
    return str(path.relative_to(top))


def entries_of(files: Iterable[Path]) -> list[DicomEntry]:
    """Return an entry for each DICOM file. One whose name says that it is not is never opened."""
    suffixes = ((path, path.suffix.lower()) for path in files)
    likely = (p for p, end in suffixes if end == ".dcm" or not (end in _OTHER_FILES or is_scan(p)))
    return list(filter(None, map(read_entry, likely)))


def _references(path: Path) -> tuple[set[str], set[str], list[str]]:
    """Return the series and frames of reference that a mask cites, and its structures' names."""
    import pydicom

    with reading(str(path)):
        tags = pydicom.dcmread(path, force=True, stop_before_pixels=True, defer_size=2**20)
        frames = _items([tags], "ReferencedFrameOfReferenceSequence")
        cited = _items(_items(frames, "RTReferencedStudySequence"), "RTReferencedSeriesSequence")
        cited += _items([tags], "ReferencedSeriesSequence")
        regions = _items([tags], "StructureSetROISequence")
        spaces = {str(each.get("FrameOfReferenceUID")) for each in frames}
        spaces |= {str(each.get("ReferencedFrameOfReferenceUID")) for each in regions}
        names = [str(each.get("ROIName", "")) for each in regions]
        segments = [each for each in _items([tags], "SegmentSequence") if each.get("SegmentNumber")]
        names += [str(each.get("SegmentLabel", "")) for each in segments]
        return {str(each.get("SeriesInstanceUID")) for each in cited}, spaces, names


def _items(holders: Iterable[Any], sequence: str) -> list[Any]:
    return [item for holder in holders for item in holder.get(sequence) or ()]
