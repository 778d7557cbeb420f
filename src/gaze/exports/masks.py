"""Predicted masks: a NIfTI file or a DICOM SEG for each episode, named by its case."""

from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from gaze.core.errors import InputError, import_extra
from gaze.exports.destination import Files
from gaze.exports.job import Job
from gaze.exports.outlined import Outlined, outlined_in
from gaze.runs.episodes import StoredEpisode

_NOT_IN_A_NAME = set('%/\\:*?"<>|')


def nifti_files(job: Job) -> Files:
    from gaze.exports.nifti import encoded_nifti

    def encode(episode: StoredEpisode, outlined: Outlined, path: Path) -> bytes:
        # Scoring applies a case's choice of labels to the predicted mask too.
        chosen = (int(each) for each in episode.row.case.mask_labels if str(each).isdecimal())
        return encoded_nifti(outlined, next(chosen, 1), gzipped=path.suffix.lower() == ".gz")

    return _files(job, (".nii.gz", ".nii"), encode)


def seg_files(job: Job) -> Files:
    import_extra("highdicom", "sr")
    from gaze.exports.seg_document import encoded_segmentation

    return _files(job, (".dcm",), lambda _, each, __: encoded_segmentation(each, job.model))


def _files(
    job: Job, suffixes: tuple[str, ...], encode: Callable[[StoredEpisode, Outlined, Path], bytes]
) -> Files:
    one_file = job.out.name.lower().endswith(suffixes) and not job.out.is_dir()
    if len(job.episodes) > 1 and one_file:
        raise InputError(f"Each episode gets a mask, so --out must be a folder, not {job.out}.")

    def mask(episode: StoredEpisode) -> tuple[Path, list[bytes]]:
        row = episode.row
        folder = job.out / f"repeat-{row.repeat + 1}" if row.repeat else job.out
        path = job.out if one_file else folder / f"{_file_name(row.case.id)}{suffixes[0]}"
        return path, [encode(episode, outlined_in(episode, job.images), path)]

    return job.each(mask)


def _file_name(case_id: str) -> str:
    """The id itself, with what a file's name cannot hold written as in a URL."""
    name = "".join(
        quote(each, safe="", errors="replace")
        if each in _NOT_IN_A_NAME or not each.isprintable()
        else each
        for each in case_id
    )
    return f"%2E{name[1:]}" if name.startswith(".") else name
