from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gaze.cli.options import AsJson
from gaze.cli.output import emit_result


def command(
    targets: Annotated[
        list[Path],
        Argument(metavar="{TRACE,RUN...}", help="A trace, a run, or several runs to compare."),
    ],
    out: Annotated[Path, Option(help="The page to write.")] = Path("report.html"),
    max_episodes: Annotated[
        int | None, Option(min=1, help="List only this many episodes of each run.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write an HTML page about an episode, a run, or several runs compared with the first."""
    from gaze.pages.writing import write_report

    page = write_report(*targets, out=out, max_episodes=max_episodes)
    emit_result({"report": page}, str(page), as_json)
