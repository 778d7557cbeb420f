from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gaze.cli.options import AsJson, By
from gaze.cli.output import emit_json, say


def command(
    runs: Annotated[list[Path], Argument(help="Runs. The first is the baseline.")],
    by: By = None,
    metric: Annotated[list[str] | None, Option(help="Show this metric, not the main ones.")] = None,
    table: Annotated[Path | None, Option(help="Write the table: .tex, .md or .csv.")] = None,
    figure: Annotated[Path | None, Option(help="Draw a figure: .pdf, .svg or .png.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare runs case by case, with differences, intervals, p values and tool use."""
    from gaze.cli.tables import print_comparison
    from gaze.pages.paper import compare
    from gaze.scoring.summary import unfinished_cases

    comparison = compare(*runs, by=by or (), metrics=metric or (), table=table, figure=figure)
    if as_json or comparison["runs"]:
        (emit_json if as_json else print_comparison)(comparison)
    for path in filter(None, (table, figure)):
        say(f"Wrote {path}")
    for run in (comparison["baseline"], *comparison["runs"]):
        for note in unfinished_cases(run, run["run"]):
            say(f"gaze: {note} Until then, do not trust these differences.")
