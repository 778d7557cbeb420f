"""Sort DICOM files into studies, by what they say of themselves and not by where they lie.

No one tag can be trusted. Anonymisers give every patient one ID or one study UID, or give every
slice a UID of its own. So files are one study only if nothing about them says otherwise.
"""

import os
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from pathlib import PurePath

import numpy as np

from gaze.core.errors import InputError
from gaze.core.space import are_equal
from gaze.core.util.grouping import first_fit, grouped
from gaze.scans.identity import are_other_patients, check_identities, patients_named
from gaze.scans.readers.dicom_index import DicomEntry

_FEWEST_SLICES = 3


def studies_in(entries: Iterable[DicomEntry]) -> list[list[DicomEntry]]:
    """Return the files of each study. No study holds two patients."""
    keys = _study_keys(list(entries))
    alike = grouped(keys, lambda entry: (entry.identity.id, keys[entry])).values()
    return [study for files in alike for own in _by_patient(files) for study in _by_copy(own)]


def check_one_patient(entries: Sequence[DicomEntry]) -> None:
    """Refuse the files of one folder or zip unless they are known to be one patient's."""
    check_identities((each.name, each.identity) for each in entries)
    is_anonymous = any(each.is_anonymous for each in {entry.identity for entry in entries})
    if is_anonymous and len(studies := studies_in(entries)) > 1:
        raise InputError(
            f"it holds {len(studies):,} anonymous studies, such as those of {studies[0][0].name} "
            f"and {studies[1][0].name}, and nothing says that they are of one patient. `gaze "
            "batch` reads each on its own. If they are of one person, name each study's folder."
        )


def _study_keys(entries: Sequence[DicomEntry]) -> dict[DicomEntry, Hashable]:
    """Return each file's study UID, or what stands for it where the UID is missing or useless."""
    keys: dict[DicomEntry, Hashable] = {each: each.study or each.path.parent for each in entries}
    uses = Counter(each.study for each in entries)
    lone = [each for each in entries if each.study and uses[each.study] == 1 and each.is_slice]
    for slices in grouped(lone, lambda e: (e.identity, e.path.parent, e.description)).values():
        if _form_a_volume(slices):
            keys |= dict.fromkeys(slices, slices[0].study)
    return keys


def _form_a_volume(slices: Sequence[DicomEntry]) -> bool:
    """Return whether slices lie evenly along a line, which those of several patients do not."""
    if len(slices) < _FEWEST_SLICES:
        return False
    points = np.array([each.position for each in slices])
    distances = np.linalg.norm(points - points[0], axis=1)
    steps = np.diff(np.sort(np.linalg.norm(points - points[distances.argmax()], axis=1)))
    return bool(steps.min() > 0 and are_equal(steps))


def _by_patient(entries: Sequence[DicomEntry]) -> list[list[DicomEntry]]:
    """Split files that claim to be one study wherever they describe different people."""
    runs = grouped(entries, lambda e: (e.identity, e.occasion, e.path.parent)).values()
    patients = first_fit(runs, lambda run, own: not any(_differ(run[0], each[0]) for each in own))
    return [[entry for alike in patient for entry in alike] for patient in patients]


def _differ(one: DicomEntry, other: DicomEntry) -> bool:
    if one.identity.difference_from(other.identity):
        return True
    if not one.identity.is_anonymous:
        return False
    pairs = zip(one.occasion, other.occasion, strict=True)
    folders = (patients_named(str(each.path.parent)) for each in (one, other))
    return any(a and b and a != b for a, b in pairs) or are_other_patients(*folders)


def _by_copy(entries: list[DicomEntry]) -> list[list[DicomEntry]]:
    """Split an anonymous study by folder if several of its folders claim to hold the same image."""
    if not entries[0].identity.is_anonymous:
        return [entries]
    for claims in grouped(entries, lambda entry: (entry.series, entry.instance)).values():
        if claims[0].series and len(folders := {each.path.parent for each in claims}) > 1:
            depth = len(PurePath(os.path.commonpath(list(folders))).parts)
            break
    else:
        return [entries]
    parts = grouped(entries, lambda entry: entry.path.parent.parts[: depth + 1])
    return [study for part in parts.values() for study in _by_copy(part)]
