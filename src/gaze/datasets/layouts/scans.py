"""Scans with no truth: which files of a folder are read together, as one case."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gaze.core.errors import InputError
from gaze.core.util.grouping import grouped
from gaze.datasets.layouts import names
from gaze.datasets.layouts.detection import FoundCases, with_unique_ids
from gaze.datasets.layouts.dicom import entries_of
from gaze.datasets.layouts.listing import Listing, files_in, natural
from gaze.scans.readers.dicom_index import DicomEntry, studies_in

_CHANNEL = re.compile(r"(.+)_0\d{3}")
_LAST_WORD = re.compile(r"(?:(.*)[-_. ])?([^\W_]+)")
_NOT_TO_BE_SHOWN = names.MASK_WORDS | names.DERIVED_WORDS | {"labelstr", "labelsts", "derivatives"}


def find_scans(inputs: Sequence[Path]) -> FoundCases:
    """A file that is named is a case. So is each scan or study in a folder."""
    listing = Listing()
    for path in dict.fromkeys(inputs):
        if not path.exists():
            raise FileNotFoundError(f"{path}: no such file or folder.")
        if not path.is_dir():
            listing.add(_name_of(path), [path])
            continue
        before, files = len(listing.rows), files_in(path)
        entries = entries_of(files)
        _add_studies(path, studies_in(each for each in entries if each.is_scan), listing)
        dicom = {entry.path for entry in entries}
        _add_files(path, [file for file in files if file not in dicom], listing)
        if len(listing.rows) == before:
            raise InputError(" ".join([f"{path} holds no scan.", *listing.sentences()]))
        listing.rows[before:] = sorted(
            listing.rows[before:], key=lambda row: natural(row["images"][0])
        )
    rows = list({tuple(row["images"]): row for row in listing.rows}.values())
    return FoundCases("scans", with_unique_ids(rows), " ".join(listing.sentences()) or None)


def _add_studies(top: Path, studies: Sequence[Sequence[DicomEntry]], listing: Listing) -> None:
    places = [{at for each in study for at in each.path.parents} for study in studies]
    counts = Counter(folder for each in places for folder in each)
    for study in studies:
        paths = [each.path for each in study]
        whole = Path(os.path.commonpath(paths))
        images = [whole] if counts[whole] <= 1 else list(dict.fromkeys(p.parent for p in paths))
        if any(counts[each] > 1 for each in images):
            # A folder is read whole, so the other study would be shown too.
            if len({each.series for each in study}) < len(study):
                raise InputError(
                    f"{paths[0].parent} holds the slices of several studies. "
                    "Give each study a folder of its own."
                )
            images = paths
        own = [at for at in images[0].parents if counts[at] == 1 and top in at.parents]
        listing.add(own[-1].name if own else _name_of(images[0]), images)


def _add_files(top: Path, files: Sequence[Path], listing: Listing) -> None:
    scans = []
    for path in (each for each in files if names.is_scan(each) or each.suffix.lower() == ".zip"):
        if _NOT_TO_BE_SHOWN.isdisjoint(names.words(str(within := path.relative_to(top)))):
            scans.append(path)
        else:
            listing.left_out["as their names say masks or previews"].append(str(within))
    for (folder, name), study in grouped(scans, _study_of).items():
        if len(study) == 1 and name:
            listing.add(_name_of(study[0]), study)
        else:
            labels = names.labels_for([names.sequence_in(_last_word(each)) for each in study])
            listing.add(name or folder.name, study, labels)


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


def _last_word(path: Path) -> str:
    return "".join(names.words(names.stem(path))[-1:])


def _name_of(path: Path) -> str:
    return path.stem if path.suffix.lower() == ".zip" else names.stem(path)


def look_like_a_cohort(paths: Sequence[Path]) -> bool:
    """Whether scans that were named as one study are more likely those of several patients."""
    with suppress(InputError, OSError):  # reading them will say what is wrong
        folders = {path: files_in(path) for path in paths if path.is_dir()}
        samples = {file.parent: file for files in folders.values() for file in files}.values()
        entries = entries_of({*samples, *filter(Path.is_file, paths)})
        if patients := {entry.patient for entry in entries if entry.patient}:
            return len(patients) > 1
        paths = [
            each for path in paths for each in folders.get(path, [path]) if names.is_scan(each)
        ]
    studies = len(set(map(_study_of, paths)))
    sequences = [names.sequence_in(path.name) for path in paths]
    if None not in sequences and len(set(sequences)) == len(paths):
        return False
    numbered = {re.sub(r"\d+", "0", path.name) for path in paths}
    return studies > 4 or (studies > 2 and len(numbered) == 1)
