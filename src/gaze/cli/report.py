"""`gaze report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gaze.cli.options import AsJson
from gaze.cli.output import emit, emit_json


def command(
    targets: Annotated[
        list[Path],
        Argument(
            metavar="{TRACE,RUN...}", help="A trace, a run, or runs to compare with the first."
        ),
    ],
    out: Annotated[Path, Option(help="The page to write.")] = Path("report.html"),
    max_episodes: Annotated[
        int | None, Option(min=1, help="List only this many episodes of each run.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a page that opens from disk: an episode, a run, or several runs side by side."""
    from gaze.report.pages.writing import write_report

    page = write_report(*targets, out=out, max_episodes=max_episodes)
    if as_json:
        emit_json({"report": page})
    else:
        emit(str(page))
