"""Scans with no truth: which files of a folder or a zip are read together, as one case."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gaze.core.config import get_config
from gaze.core.errors import InputError
from gaze.core.util.grouping import grouped
from gaze.datasets.layouts import FoundCases, names, with_unique_ids
from gaze.datasets.layouts.dicom import entries_of
from gaze.datasets.layouts.listing import Listing, files_in, natural
from gaze.scans.readers import read_path
from gaze.scans.readers.dicom_index import DicomEntry
from gaze.scans.readers.dicom_studies import studies_in
from gaze.scans.readers.parts import Part
from gaze.scans.together import is_label_map

_CHANNEL = re.compile(r"(.+)_0\d{3}")
_LAST_WORD = re.compile(r"(?:(.*)[-_. ])?([^\W_]+)")
_NOT_TO_BE_SHOWN = names.MASK_WORDS | names.DERIVED_WORDS | {"labelstr", "labelsts", "derivatives"}
_TRUTH_WORDS = _NOT_TO_BE_SHOWN | names.LESION_WORDS | set(names.FILE_WORDS["planning"])
_MASKS_ARE_SMALLER = 5
_MASKS = "as masks or previews"


def find_scans(inputs: Sequence[Path]) -> FoundCases:
    """Each scan is a case, and so is each DICOM study, wherever its files lie."""
    listing, inputs = Listing(), list(dict.fromkeys(inputs))
    if missing := [path for path in inputs if not path.exists()]:
        raise FileNotFoundError(f"{missing[0]}: no such file or folder.")
    named = [path for path in inputs if not path.is_dir()]
    left_out = _masks_among(named) | {e.path for e in entries_of(named) if e.interpretation}
    for path in inputs:
        if path.is_dir():
            _add_folder(path, listing)
        elif path in left_out and len(inputs) > 1:
            listing.left_out[_MASKS].append(path.name)
        elif not _add_zip(path, listing):
            if _is_zip(path) and len(inputs) == 1:
                raise InputError(
                    f"{path} holds no DICOM scan, so nothing says whether its files are of one "
                    "patient or of several. Unpack it to read each file on its own, or give it to "
                    "`gaze analyze` to read its pictures as one stack."
                )
            listing.add(_name_of(path), [path])
    rows = list({tuple(row["images"]): row for row in listing.rows}.values())
    return FoundCases("scans", with_unique_ids(rows), " ".join(listing.sentences()) or None)


def _add_folder(top: Path, listing: Listing) -> None:
    before, files = len(listing.rows), files_in(top)
    entries = entries_of(files)
    _add_studies(top, entries, listing)
    dicom = {entry.path for entry in entries}
    others = [file for file in files if file not in dicom and not _add_zip(file, listing)]
    _add_files(top, [each for each in others if names.is_scan(each) or _is_zip(each)], listing)
    if len(listing.rows) == before:
        raise InputError(" ".join([f"{top} holds no scan.", *listing.sentences()]))
    listing.rows[before:] = sorted(
        listing.rows[before:], key=lambda row: natural(str(Part.at(row["images"][0]).whole))
    )


def _add_zip(path: Path, listing: Listing) -> bool:
    """Add the DICOM studies of a zip, and return whether it has any."""
    entries = Part(path).entries(get_config().image) if _is_zip(path) else ()
    _add_studies(path, entries, listing)
    return any(entry.is_scan for entry in entries)


def _add_studies(top: Path, entries: Sequence[DicomEntry], listing: Listing) -> None:
    """Add each study as its own file or folder if it has one, and else as a part of the whole."""
    if told := [entry.path.name for entry in entries if entry.interpretation]:
        listing.left_out["as they could give the answer away"] += told
    scans = studies_in(entry for entry in entries if entry.is_scan)
    studies = [[top / entry.name for entry in study] for study in scans]
    counts = Counter(at for study in studies for at in {p for f in study for p in f.parents})
    crowded = {folder for folder, count in counts.items() if count > 1}
    for number, study in enumerate(studies, 1):
        place = Path(os.path.commonpath(study))
        whole = place if top.is_dir() else top  # A zip's folders cannot be named.
        own = [at for at in (place, *place.parents) if at not in crowded and top in at.parents]
        if whole not in crowded:
            listing.add(_name_of(own[-1] if own and top.is_dir() else whole), [whole])
        else:
            name = _name_of(own[-1]) if own else f"{_name_of(whole)}_{number}"
            listing.add(name, [Part.holding(whole, study[0].relative_to(whole)).path])


def _add_files(top: Path, files: Sequence[Path], listing: Listing) -> None:
    scans, masks = [], _masks_among(files, top)
    for path in files:
        within = str(path.relative_to(top))
        if path in masks or _NOT_TO_BE_SHOWN.intersection(names.words(within)):
            listing.left_out[_MASKS].append(within)
        else:
            scans.append(path)
    for (folder, name), study in grouped(scans, _study_of).items():
        if len(study) == 1 and name:
            listing.add(_name_of(study[0]), study)
        else:
            last_words = ("".join(names.words(names.stem(each))[-1:]) for each in study)
            labels = names.labels_for(list(map(names.sequence_in, last_words)))
            listing.add(name or folder.name, study, labels)


def _masks_among(files: Sequence[Path], top: Path | None = None) -> set[Path]:
    """Find masks by their names beside their scans' or, where there is only a hint, by content.

    `p1_gtv` beside `p1_flair` is a mask. `p1_rater2` beside it may be one, and so may a lone
    `tumour_7`, or a volume that takes far less room than its neighbour.
    """
    masks = set()
    for beside in grouped(files, lambda path: path.parent).values():
        patients = set(map(_patient_words, beside))
        sizes = {path: path.stat().st_size for path in beside if names.is_volume(path)}
        small = max(sizes.values(), default=0) / _MASKS_ARE_SMALLER
        for path in beside:
            words, within = _patient_words(path), str(path.relative_to(top or path.parent))
            extends_another = any(words[:at] in patients for at in range(len(words)))
            is_named_so = extends_another and words[-1] in _TRUTH_WORDS
            is_small = sizes.get(path, small) < small
            has_hint = extends_another or is_small or _TRUTH_WORDS.intersection(names.words(within))
            if is_named_so or (has_hint and _holds_labels(path)):
                masks.add(path)
    return masks


def _patient_words(path: Path) -> tuple[str, ...]:
    """Return the words of a name, but for a last one that only says what kind of scan it is."""
    words = names.words(_name_of(path))
    kinds = (*names.SEQUENCES, *names.FILE_WORDS["pairs"]["image"])
    return tuple(words[:-1] if words and words[-1] in kinds else words)


def _holds_labels(path: Path) -> bool:
    with suppress(InputError):  # Reading it as a case will say what is wrong.
        return is_label_map(read_path(path, get_config().image)[0])
    return False


def _study_of(path: Path) -> tuple[Path, str]:
    """Volumes that differ only in a last word such as `flair`, or in nnU-Net's channel, are one."""
    stem = _name_of(path)
    if not names.is_volume(path):
        return path.parent, path.name
    if path.parent.name.startswith("images") and (channel := _CHANNEL.fullmatch(stem)):
        return path.parent, channel[1]
    if (split := _LAST_WORD.fullmatch(stem)) and split[2].casefold() in names.SEQUENCES:
        return path.parent, split[1] or ""
    return path.parent, path.name


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def _name_of(path: Path) -> str:
    return path.stem if _is_zip(path) else names.stem(path)


def look_like_a_cohort(paths: Sequence[Path]) -> bool:
    """Whether files that state no patient, and were named as one study, are likelier a cohort."""
    inside = (files_in(path) if path.is_dir() else [path] for path in paths)
    scans = [each for files in inside for each in files if names.is_scan(each)]
    scans = [each for each in scans if each.suffix.lower() != ".dcm"]
    sequences = [names.sequence_in(path.name) for path in scans]
    if None not in sequences and len(set(sequences)) == len(scans):
        return False
    studies = len(set(map(_study_of, scans)))
    numbered = {re.sub(r"\d+", "0", path.name) for path in scans}
    return studies > 4 or (studies > 2 and len(numbered) == 1)
