"""Choose a run's cases, and check them before the first request."""

import hashlib
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import compress, zip_longest
from pathlib import Path

from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import InputError
from gaze.core.util.values import dumps
from gaze.datasets.layouts.listing import examples
from gaze.datasets.tables import listing
from gaze.scans.choosing import (
    ONLY_EARLIER,
    WantedSeries,
    chosen_part,
    lost_visits,
    none_fits,
    wanted_series,
)
from gaze.scans.identity import Identity, check_identities, check_names
from gaze.scans.readers import read_path
from gaze.scans.readers.checks import format_of, reading
from gaze.scans.readers.dicom_studies import check_one_patient
from gaze.scans.readers.parts import Part
from gaze.scoring.case import Case
from gaze.scoring.metrics import normalise_diagnosis


def select(loaded: Iterable[Case], max_samples: int | None = None, seed: int = 0) -> list[Case]:
    """Return the cases, or a seeded sample. The first few would be biased in sorted data."""
    cases = list(loaded)
    if not cases:
        raise InputError("The benchmark has no cases.")
    case_id, count = Counter(case.id for case in cases).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} cases have the id {case_id!r}.")
    names = {each: normalise_diagnosis(each) for each in {case.diagnosis for case in cases} if each}
    counts = Counter(names[case.diagnosis] for case in cases if case.diagnosis)
    if max_samples is not None and max_samples < len(cases):
        chosen = random.Random(seed).sample(range(len(cases)), max_samples)
        cases = [cases[at] for at in sorted(chosen)]
    return [replace(c, examples=counts[names[c.diagnosis]]) if c.diagnosis else c for c in cases]


def with_series(cases: Sequence[Case], series: WantedSeries) -> tuple[list[Case], str]:
    """Return the cases that have a wanted series, without their others, and a note of the rest."""
    wanted, kept, lacking, shortened = wanted_series(series), [], [], []
    for case in cases:
        if len(case.labels or case.images) != len(case.images):
            raise InputError(f"--series cannot choose among the channels of {case.images[0]}.")
        labelled = zip_longest(case.images, case.labels, fillvalue="")
        parts = [chosen_part(Path(image), label, wanted) for image, label in labelled]
        images = [str(part) for part in parts if part]
        lost = lost_visits(list(map(Path, case.images)), parts, case.visits)
        if not images or lost == "latest":  # A prior must not be read in place of the study.
            lacking.append(case.id)
        elif case.has_placed_boxes and tuple(images) != case.images:
            raise InputError(
                f"The true boxes of case {case.id} are on numbered images, which --series would "
                "renumber. Give only the wanted images in the cases file."
            )
        else:
            labels, visits = list(compress(case.labels, parts)), list(compress(case.visits, parts))
            kept.append(replace(case, images=images, labels=labels, visits=visits))
            shortened += [case.id] if lost else []
    if cases and not kept:
        paths = list(map(Path, cases[-1].images))
        raise InputError(ONLY_EARLIER) if images else none_fits(wanted, paths)
    notes = [f"Only the series {', '.join(wanted)} are read."]
    for what, ids in (
        ("Left out, as they have no such series", lacking),
        ("Read without a prior or another visit that has no such series", shortened),
    ):
        notes += [f"{what}: {len(ids):,} ({examples(ids)})."] if ids else []
    return kept, " ".join(notes)


def note_on_sample(note: str | None, chosen: int, total: int) -> str | None:
    """Return a benchmark's note, which describes all its cases, for a run of some of them."""
    if chosen >= total:
        return note
    sample = f"A sample of {chosen:,} of the {total:,} cases, so not the whole set's scores."
    return f"{sample} Of the whole set: {note}" if note else sample


def check_images(cases: Sequence[Case], config: ImageProcessingConfig, decode: bool) -> None:
    """Refuse missing or unreadable images, and two patients in one case, naming each case.

    `decode` reads every image in full.
    """
    identities_at, problems = cache(partial(_identities_at, config=config, decode=decode)), []
    for case in cases:
        try:
            known = [(image, each) for image in case.images for each in identities_at(image)]
            check_identities(known)
            identified = {image for image, each in known if not each.is_anonymous}
            check_names(image for image in case.images if image not in identified)
        except (InputError, OSError) as error:
            problems.append(f"case {case.id}: {error}")
    if problems:
        raise InputError(listing(f"Cannot read the images of {len(problems):,} case", problems))


def _identities_at(image: str, config: ImageProcessingConfig, decode: bool) -> set[Identity]:
    part = Part.at(image)
    if decode or not _looks_readable(part.whole):
        read_path(Path(image), config)
    scans = [entry for entry in part.entries(config) if entry.is_scan]
    with reading(image):
        check_one_patient(scans)
    return {entry.identity for entry in scans}


def fingerprint(cases: Sequence[Case]) -> str:
    """Return a digest of the cases that does not depend on where their files are."""
    digest = hashlib.sha256()
    for case in cases:
        values = case.to_json() | {"images": [Path(each).name for each in case.images]}
        values.pop("mask", None)  # `truth_id` already stands for the mask's voxels.
        values.pop("columns", None)  # They change no answer, so a finished run may gain one.
        digest.update(dumps(values))
    return digest.hexdigest()


def image_hashes(cases: Sequence[Case]) -> dict[str, str]:
    """Return a hash of each image's bytes, since different scans often share a name and size."""
    hash_of = cache(_hash_of)  # The studies of one zip or folder share its hash.
    return {image: hash_of(Part.at(image).whole) for case in cases for image in case.images}


def _hash_of(image: Path) -> str:
    """Hash a file or a folder. Hidden files are left out, as browsing a folder can add one."""
    digest = hashlib.sha256()
    for path in sorted(image.rglob("[!.]*")) if image.is_dir() else [image]:
        if path.is_file():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _looks_readable(path: Path) -> bool:
    if not path.is_file():
        return path.is_dir()
    with path.open("rb") as file:
        return format_of(file.read(512)) is not None
