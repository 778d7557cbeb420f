"""The formats that make a file of each episode (SR, SEG and NIfTI), for a folder or a PACS."""

import gzip
import io
from collections import Counter
from collections.abc import Iterator
from itertools import count, takewhile
from pathlib import Path
from urllib.parse import quote

from gaze.core.errors import InputError, PacsError, import_extra
from gaze.core.util.values import Json
from gaze.datasets.tables import listing
from gaze.exports.destination import Files
from gaze.exports.job import Encoder, Job
from gaze.runs.episodes import StoredEpisode
from gaze.scans.dicomweb.pacs import Pacs
from gaze.scans.dicomweb.searching import RefusedError, reading_replies

_NOT_IN_A_NAME = set('%/\\:*?"<>|')


def files(job: Job) -> Files:
    """Yield each episode's files, and note in the job those that an earlier export left."""
    is_report = job.format == "sr"
    suffixes = (".nii.gz", ".nii") if job.format == "nifti" else (".dcm",)
    names_a_file = job.out.name.lower().endswith(suffixes)
    one_file = (names_a_file or (is_report and not job.run)) and not job.out.is_dir()
    if one_file and len(job.episodes) > 1:
        noun = "report" if is_report else "mask"
        raise InputError(f"Each episode gets a {noun}, so --out must be a folder, not {job.out}.")

    def path_of(episode: StoredEpisode) -> Path:
        row, name = episode.row, _file_name(episode.row.case.id)
        if one_file:
            return job.out
        if is_report:
            return job.out / f"{episode.path.stem if episode.path else name}.dcm"
        folder = job.out / f"repeat-{row.repeat + 1}" if row.repeat else job.out
        return folder / f"{name}{suffixes[0]}"

    for episode in job.episodes:
        job.earlier.extend(takewhile(Path.exists, _names(path_of(episode))))
    for episode, contents in job.each(_encoder(job.format, "sr")):
        for path, data in zip(_names(path_of(episode)), contents, strict=False):
            yield path, [gzip.compress(data, 6, mtime=0) if path.suffix.lower() == ".gz" else data]


def _encoder(format: str, extra: str) -> Encoder:
    """Import a format's writer. `extra` is the one to install if highdicom is missing."""
    if format == "nifti":
        from gaze.exports.nifti import encoded_nifti

        return encoded_nifti
    import_extra("highdicom", extra)
    from gaze.exports.seg_document import encoded_segmentations
    from gaze.exports.sr_document import encoded_report

    return encoded_report if format == "sr" else encoded_segmentations


def _names(first: Path) -> Iterator[Path]:
    """Yield the name of an episode's file, and then those of any further SEGs that go with it."""
    yield first
    yield from (first.with_name(f"{first.stem}.seg-{number}.dcm") for number in count(1))


def _file_name(case_id: str) -> str:
    """Return the id, with the characters that a file's name cannot hold escaped as in a URL."""
    name = "".join(
        quote(each, safe="", errors="replace")
        if each in _NOT_IN_A_NAME or not each.isprintable()
        else each
        for each in case_id
    )
    return f"%2E{name[1:]}" if name.startswith(".") else name


def store(job: Job, url: str) -> Json:
    """Store each episode's SR and SEGs in the studies that they are about."""
    pacs, counts, refused = Pacs(url), Counter(stored=0, already_there=0), []
    for episode, documents in job.each(_encoder(job.format, "dicomweb")):
        try:
            for file in reversed(documents):  # A report is sent after the SEGs that it refers to.
                counts["stored" if _send(pacs, file) else "already_there"] += 1
        except RefusedError as error:
            refused.append(f"{episode.row.case.id}: {error}")
    if refused:
        told = listing(f"The PACS did not take the results of {len(refused):,} episode", refused)
        raise PacsError(
            f"{told}\nIt has {counts.total():,} file(s). Export again to send the rest."
        )
    return dict(counts)


@reading_replies()
def _send(pacs: Pacs, file: bytes) -> bool:
    """Store a document unless it is there already, and return whether it was sent."""
    from pydicom import dcmread

    document = dcmread(io.BytesIO(file))
    study, uid = document.StudyInstanceUID, document.SOPInstanceUID
    source = {"StudyInstanceUID": study, "PatientID": str(document.PatientID or "").strip()}
    if not pacs.search.matching(source):  # Storing it would make a study with no images.
        raise RefusedError("its study is not there, or is another patient's.")
    if pacs.search.has(study, uid):
        return False
    receipt = pacs.search.client.store_instances([document], study)
    if failed := receipt.get("FailedSOPSequence"):
        code = failed[0].get("FailureReason") or 0
        raise RefusedError(f"it refused the {document.Modality}, with the reason {code:04X}.")
    taken = receipt.get("ReferencedSOPSequence", ())
    if uid not in [each.ReferencedSOPInstanceUID for each in taken]:
        raise RefusedError(f"it did not confirm that it has the {document.Modality}.")
    return True
