"""Each layout turns the files of a data set, as it was published, into rows of a cases file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gaze.core.errors import InputError
from gaze.core.util.atomic_write import FileKind, write_files
from gaze.core.util.grouping import grouped
from gaze.core.util.values import Json, dumps
from gaze.datasets.layouts import bids, brats, chest_reports, coco, dicom, nnunet, pairs, yolo
from gaze.datasets.layouts.listing import Listing, files_in, mask_cell, masks_in, shared_depth

_LAYOUTS = (
    ("MIMIC-CXR", chest_reports.find_mimic, "files/p10/p10000032/s50414267/ with its report"),
    ("Open-i", chest_reports.find_openi, "CXR1_1_IM-0001-3001.png and ecgen-radiology/1.xml"),
    ("nnU-Net", nnunet.find_nnunet, "imagesTr/CASE_0000.nii.gz and labelsTr/CASE.nii.gz"),
    ("Decathlon", nnunet.find_decathlon, "imagesTr/CASE.nii.gz and labelsTr/CASE.nii.gz"),
    ("BIDS", bids.find, "sub-*/ with masks in derivatives/"),
    ("BraTS", brats.find, "CASE_flair.nii.gz or CASE-t2f.nii.gz, beside CASE_seg.nii.gz"),
    ("DICOM", dicom.find, "series with a SEG or an RTSTRUCT"),
    ("COCO", coco.find, "a JSON file of images and annotations"),
    ("YOLO", yolo.find, "images/NAME.jpg and labels/NAME.txt"),
    ("image and mask pairs", pairs.find, "NAME.png and NAME_mask.png, or images/ and masks/"),
)
"""The most specific layout comes first, and later ones do not see the files that it took."""


@dataclass(frozen=True)
class FoundCases:
    layout: str
    rows: list[Json]
    """These are rows of a cases file, with absolute paths."""
    note: str | None
    """This says what was left out, or should be checked."""


def find_layout(folder: Path | str) -> FoundCases:
    """Find the cases in a data set's folder, one above it, a patient's folder or a COCO file."""
    given = Path(folder).expanduser().resolve()
    if not given.exists():
        raise FileNotFoundError(f"{folder}: no such file or folder.")
    top, files = (given, files_in(given)) if given.is_dir() else (given.parent, [given])
    listings: dict[str, Listing] = {}
    for name, find, _ in _LAYOUTS:
        listings[name] = listing = find(top, files)
        if listing.rows or listing.left_out:
            files = [path for path in files if path not in listing.taken]
    best = max(listings, key=lambda name: len(listings[name].rows))
    if not listings[best].rows:
        raise InputError(_unknown(given, listings))
    notes = listings[best].sentences()
    if others := [name for name, listing in listings.items() if listing.rows and name != best]:
        notes.append(f"Also here, and left out: {', '.join(others)}. Name that folder to use it.")
    return FoundCases(best, with_unique_ids(listings[best].rows), " ".join(notes) or None)


def _unknown(folder: Path, listings: dict[str, Listing]) -> str:
    near = [f"As {name}: {' '.join(m.sentences())}" for name, m in listings.items() if m.left_out]
    known = [f"  {name}: {example}" for name, _, example in _LAYOUTS]
    opening = f"{folder} holds no images with their truth in a known layout."
    closing = "For any other, write a cases file and name that. `gaze batch` needs no truth."
    return "\n".join([opening, *near, "The known layouts are:", *known, closing])


def with_unique_ids(rows: list[Json]) -> list[Json]:
    """Prefix each id that recurs, as in train/ and val/, with the folder that tells them apart."""
    sharing = grouped(rows, lambda row: row["id"])
    used = {name for name, alike in sharing.items() if len(alike) == 1}
    for name, alike in sharing.items():
        folders = [Path(row["images"][0]).parent for row in alike if len(alike) > 1]
        shared = shared_depth(*folders)
        for row, folder in zip(alike, folders, strict=False):
            base = row["id"] = "_".join([*folder.parts[shared : shared + 1], name])
            number = 1
            while row["id"] in used:
                row["id"] = f"{base}_{(number := number + 1)}"
            used.add(row["id"])
    return rows


def write_cases(rows: Sequence[Json], path: Path) -> None:
    """Write the rows. Files below the cases file get relative paths, so they can move with it."""
    if path.suffix.lower() != ".jsonl":
        raise InputError(f"The cases are written as JSON Lines, so {path} must end in .jsonl.")
    folder = path.parent.resolve()

    def shortened(name: str) -> str:
        return Path(name).relative_to(folder).as_posix() if folder in Path(name).parents else name

    def line(row: Json) -> bytes:
        paths: Json = {"images": [shortened(name) for name in row["images"]]}
        if masks := masks_in(row):
            paths["mask"] = mask_cell(list(map(shortened, masks)))
        return dumps(row | paths) + b"\n"

    write_files([(path, FileKind("a file of found cases"), map(line, rows))])
