"""DICOM Structured Reports: a file for each episode that was read from DICOM."""

from pathlib import Path

from gaze.agent.trace import Trace
from gaze.core.errors import InputError, import_extra
from gaze.exports.destination import Files
from gaze.exports.job import Job
from gaze.runs.episodes import StoredEpisode


def files(job: Job) -> Files:
    named_file = job.out.suffix.lower() == ".dcm" or not job.episodes[0].in_run
    one_file = named_file and not job.out.is_dir()
    if len(job.episodes) > 1 and one_file:
        raise InputError(f"Each episode gets a report, so --out must be a folder, not {job.out}.")
    import_extra("highdicom", "sr")
    from gaze.exports.sr_document import encoded_report
    from gaze.exports.stored import reopen_scans

    def report(episode: StoredEpisode, trace: Trace) -> tuple[Path, list[bytes]]:
        name = episode.path.stem if episode.path else "report"
        scans = reopen_scans(trace.record.start, job.images)
        path = job.out if one_file else job.out / f"{name}.dcm"
        return path, [encoded_report(episode, trace, scans)]

    return job.each_answered(report)
