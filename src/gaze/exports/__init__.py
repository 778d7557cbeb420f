"""Writing a trace or a run in the formats that other programs read."""

from collections.abc import Sequence
from pathlib import Path

from gaze.agent.trace import Trace
from gaze.core.errors import InputError
from gaze.core.util.values import Json
from gaze.exports import chat, coco, per_episode, table
from gaze.exports.destination import Files, export_kind, write_all
from gaze.exports.job import Job, scoring_at_least, with_outline_depths
from gaze.runs.episodes import StoredEpisode
from gaze.runs.run import open_target

_FORMATS = {
    "coco": coco.files,
    "csv": table.episode_files,
    "chat": chat.files,
    **dict.fromkeys(("sr", "nifti", "seg"), per_episode.files),
}
_SUFFIXES = {".json": "coco", ".csv": "csv", ".jsonl": "chat", ".dcm": "sr"}
_SUFFIXES |= {".nii": "nifti", ".nii.gz": "nifti"}


def export(
    target: Trace | Path | str,
    out: Path | str | None = None,
    *,
    dicomweb: str | None = None,
    format: str | None = None,
    min_score: float | None = None,
    metric: str | None = None,
    images: Path | str | None = None,
    rows: str = "episodes",
    outlines_only: bool = False,
    identifiers: bool = False,
) -> Json:
    """Write a trace or a run as `coco`, `csv`, `chat`, `sr`, `nifti` or `seg`.

    By default `out`'s suffix says which. A CSV's `rows` are `episodes` or `findings`.
    `min_score` keeps the episodes that score at least so much on `metric`. `images` is a folder
    of scans that have moved. `outlines_only` lets a mask leave out findings that have only a box.
    `identifiers` adds the accession number and the study UID to a CSV. The result has the `files`
    written, the number of episodes `exported`, the number `filtered` out by score, and those
    `skipped`, each with its reason.

    In place of `out`, `dicomweb` is the address of a PACS. Each SR and its SEGs are stored in their
    study there, and the result counts those `stored` and those `already_there`.
    """
    if (out is None) == (dicomweb is None) or (dicomweb and format not in (None, "sr", "seg")):
        raise InputError("Give --out, or else --dicomweb with the format sr or seg.")
    out, format = (out, format) if out is not None else ("", format or "sr")
    name = Path(out).name.lower()
    format = format or next((kind for end, kind in _SUFFIXES.items() if name.endswith(end)), None)
    if format not in _FORMATS:
        cause = f"There is no format {format!r}" if format else f"{out} does not name a format"
        raise InputError(f"{cause}. Give --format as one of {', '.join(_FORMATS)}.")
    if rows not in ("episodes", "findings") or (rows == "findings" and format != "csv"):
        raise InputError("--rows is episodes or, for a CSV, findings.")
    if outlines_only and format not in ("nifti", "seg"):
        raise InputError("--outlines-only is for masks: --format nifti or seg.")
    if identifiers and format != "csv":
        raise InputError("--identifiers is for a CSV.")
    if metric is not None and min_score is None:
        raise InputError("--metric names the score for --min-score: give that too.")
    if images is not None and not Path(images).is_dir():
        raise InputError(f"--images must be a folder, and {images} is not one.")
    opened = open_target(target)
    if isinstance(opened, Trace):
        run, episodes, start = None, [StoredEpisode.alone(opened)], opened.record.start
        model = start.settings.model_name if start.settings else None
        arm = start.case.arm if start.case else None
    else:
        run, episodes = opened, opened.episodes()
        model, arm = opened.settings.model, opened.settings.arm
    kept = episodes
    if min_score is not None:
        metric, kept = scoring_at_least(episodes, min_score, metric)
    kept, folder = list(map(with_outline_depths, kept)), Path(images) if images else None
    job = Job(kept, format, Path(out), folder, model, arm, run, outlines_only, identifiers)
    if dicomweb is None:
        files = (table.finding_files if rows == "findings" else _FORMATS[format])(job)
        done = {"files": _write(files, job, episodes)}
    else:
        done = {"files": [], **per_episode.store(job, dicomweb)}
    return {
        "format": format,
        **done,
        "exported": len(kept) - len(job.skipped),
        "metric": metric,
        "filtered": len(episodes) - len(kept),
        "skipped": job.skipped,
    }


def _write(files: Files, job: Job, episodes: Sequence[StoredEpisode]) -> list[str]:
    cases = [each.row.case for each in episodes]
    inputs = {Path(path).resolve() for case in cases for path in (*case.images, *case.masks)}
    written = write_all(files, kind := export_kind(job.format), inputs)
    # An earlier mask of a case that is now skipped would be taken for a part of this export.
    for stale in set(job.earlier).difference(written):
        if kind.is_at(stale) and stale.resolve() not in inputs:
            stale.unlink()
    return list(map(str, written))
