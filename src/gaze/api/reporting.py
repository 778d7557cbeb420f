"""The report that is left with a run, or with a grid of them."""

import logging
from pathlib import Path

from gaze.core.errors import InputError
from gaze.pages.writing import write_report

REPORTED_EPISODES = 1000
"""A page is about as large as its trace, so the report that nobody asked for stops at this many."""

_log = logging.getLogger(__name__)


def leave_report(folder: Path, *runs: Path) -> None:
    """Of the run in the folder, or of `runs`. A failure must not hide the scores, now safe."""
    try:
        write_report(*runs or [folder], out=folder / "report.html", max_episodes=REPORTED_EPISODES)
    except (InputError, OSError) as error:
        _log.warning("The report was not written: %s", error)
