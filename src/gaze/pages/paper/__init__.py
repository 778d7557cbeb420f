"""A comparison of runs, with its table and its figure for a paper."""

from collections.abc import Sequence
from pathlib import Path

from gaze.core.errors import InputError, import_extra
from gaze.core.util.atomic_write import FileKind
from gaze.core.util.values import Json
from gaze.exports.destination import write_all
from gaze.pages.paper.tables import TABLES
from gaze.runs.comparing import compare_runs
from gaze.runs.run import Run
from gaze.scoring.waterfall import waterfall

_FIGURES = (".pdf", ".svg", ".png")


def compare(
    first: Path | str,
    *others: Path | str,
    by: str | Sequence[str] = (),
    metrics: str | Sequence[str] = (),
    table: Path | str | None = None,
    figure: Path | str | None = None,
) -> Json:
    """Compare each further run with the first, case by case and within the columns `by`.

    `table` is a .tex, .md or .csv file to write, and `figure` a .pdf, .svg or .png. They show
    `metrics`, which by default are the headline ones. One run is enough for a waterfall plot.
    """
    if not others and not (figure and waterfall(Run.open(first).rows)):
        no_plot = " No case of this run has a sum of lesions at two visits, for a waterfall plot."
        raise InputError("Name at least two runs to compare." + no_plot * bool(figure))
    for flag, path, suffixes in (("--table", table, TABLES), ("--figure", figure, _FIGURES)):
        if path is not None and _suffix(path) not in suffixes:
            raise InputError(f"{flag} must end in one of {', '.join(suffixes)}; {path} does not.")
    if figure is not None:
        import_extra("matplotlib", "figures")
    runs = [Run.open(each) for each in (first, *others)]
    comparison = compare_runs(runs, by, [metrics] if isinstance(metrics, str) else metrics)
    files = []
    if table is not None:
        files.append((Path(table), [TABLES[_suffix(table)](comparison)]))
    if figure is not None:
        from gaze.pages.paper.plots import encoded_figure

        files.append((Path(figure), [encoded_figure(comparison, runs, _suffix(figure)[1:])]))
    write_all(files, FileKind("a table or a figure of a comparison", "--table or --figure"))
    return comparison


def _suffix(path: Path | str) -> str:
    return Path(path).suffix.lower()
