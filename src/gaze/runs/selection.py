"""Choose a run's cases, and check them before the first request."""

import hashlib
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import InputError
from gaze.core.util.values import dumps
from gaze.scans.readers import read_path
from gaze.scans.readers.checks import format_of
from gaze.scoring.case import Case
from gaze.scoring.metrics import normalise_diagnosis

_MOST_LISTED = 20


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


def check_images(cases: Sequence[Case], config: ImageProcessingConfig, decode: bool) -> None:
    """Refuse missing or unreadable images, naming each case. `decode` reads every one in full."""
    faults = {image: "" for case in cases for image in case.images}
    for image in faults:
        try:
            if decode or not _looks_readable(Path(image)):
                read_path(Path(image), config)
        except (InputError, OSError) as error:
            faults[image] = str(error)
    problems = [f"case {c.id}: {faults[each]}" for c in cases for each in c.images if faults[each]]
    if problems:
        more = [f"and {len(problems) - _MOST_LISTED} more"] if len(problems) > _MOST_LISTED else []
        raise InputError(
            "\n  ".join(["Some images cannot be read:", *problems[:_MOST_LISTED], *more])
        )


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
    return {image: _hash_of(Path(image)) for image in {i for case in cases for i in case.images}}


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
