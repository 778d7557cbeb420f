"""`gaze compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from gaze.cli.options import AsJson, By
from gaze.cli.output import emit_json, say


def command(
    runs: Annotated[list[Path], Argument(help="Two or more runs. The first is the baseline.")],
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Compare runs case by case: differences, intervals, p values and tool use."""
    from gaze.cli.tables import print_comparison
    from gaze.runs.comparing import compare

    comparison = compare(*runs, by=by or ())
    (emit_json if as_json else print_comparison)(comparison)
    for run in (comparison["baseline"], *comparison["runs"]):
        if count := run["infrastructure_failures"]:
            say(
                f"gaze: {count} case(s) of {run['run']} failed because of the server or the input, "
                "and score zero. Resume that run before you trust these differences."
            )
