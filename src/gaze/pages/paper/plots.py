"""One figure of a comparison, with a panel for each thing that its runs allow."""

import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gaze.core.util.values import Json, shorten
from gaze.exports.destination import MADE_BY
from gaze.pages.paper.tables import all_runs, one_line
from gaze.runs.run import Run
from gaze.scoring import curves
from gaze.scoring.curves import Curve
from gaze.scoring.metrics import spec_of

_COLOURS = ("#000000", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
"""Okabe and Ito's colours stay distinct for readers who are colour-blind."""
_RESPONSES = {"PD": "#d55e00", "SD": "#e69f00", "PR": "#0072b2", "CR": "#009e73", "NE": "0.6"}
_MARKERS = "os^Dv"
_DASHES = ("-", "--", "-.", ":")
_STYLE = Path(__file__).with_name("figure.mplstyle")
_UNDATED: dict[str, Json] = {
    "png": {"Software": MADE_BY},
    "pdf": {"Creator": MADE_BY, "CreationDate": None},
    "svg": {"Creator": MADE_BY, "Date": None},
}
_WIDTH_INCHES, _ROW_INCHES = 7.2, 2.5
_GUIDE: Json = {"color": "0.7", "linewidth": 0.8, "zorder": 0}
_Panel = Callable[[Axes], None]


@dataclass(frozen=True)
class _Series:
    """A run, with its entry in the comparison and the style in which it is drawn."""

    run: Run
    facts: Json
    style: Json

    @property
    def line(self) -> Json:
        return self.style | {"marker": ""}


def encoded_figure(comparison: Json, runs: Sequence[Run], format: str) -> bytes:
    pairs = enumerate(zip(runs, all_runs(comparison), strict=True))
    series = [_Series(run, facts, _style(at)) for at, (run, facts) in pairs]
    names = comparison["table_metrics"]
    compared = [name for name in names if any(name in run["metrics"] for run in comparison["runs"])]
    # The metrics that run from 0 to 1 share a panel, and each of the others has its own.
    groups = [[name for name in compared if spec_of(name).share]]
    groups += [[name] for name in compared if not spec_of(name).share]
    tall: list[_Panel] = [partial(_differences, series, group) for group in groups if group]
    square: list[_Panel] = [partial(_waterfall, s.facts) for s in series if "waterfall" in s.facts]
    if compares := bool(names and series[1:]):
        square += [*_curve_panels(series), *_cost_panels(series, names[0])]
    elif not square[1:]:
        tall, square = square, []
    with matplotlib.style.context(["default", _STYLE]):
        bars = len(groups[0]) * len(series)
        figure = _laid_out(tall, square, max(_ROW_INCHES, 0.6 + 0.075 * bars))
        labels = [shorten(one_line(each.facts["name"]), 48) for each in series]
        labels[0] += " (baseline)"
        handles = [Line2D([], [], **each.style) for each in series]
        columns = max(1, min(len(labels), 100 // (max(map(len, labels)) + 8)))
        if compares:
            figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)
        width, height = figure.get_size_inches()
        figure.set_size_inches(width, height + 0.17 * math.ceil(len(labels) / columns))
        figure.savefig(encoded := io.BytesIO(), format=format, dpi=300, metadata=_UNDATED[format])
    return encoded.getvalue()


def _style(at: int) -> Json:
    kinds = {"color": _COLOURS, "marker": _MARKERS, "linestyle": _DASHES}
    return {name: choices[at % len(choices)] for name, choices in kinds.items()}


def _laid_out(tall: Sequence[_Panel], square: Sequence[_Panel], first_inches: float) -> Figure:
    """Give the first tall panel a whole row, and set the others in rows of two or three."""
    rest = [*tall[1:], *square]
    across = 2 if len(rest) in (1, 2, 4) else 3
    heights = [first_inches] * bool(tall) + [_ROW_INCHES] * math.ceil(len(rest) / across)
    heights = heights or [_ROW_INCHES]
    figure = Figure((_WIDTH_INCHES, sum(heights)), layout="constrained")
    grid = figure.add_gridspec(len(heights), across, height_ratios=heights)
    cells = [grid[0, :]] * bool(tall) + [grid[across * bool(tall) + at] for at in range(len(rest))]
    for at, (cell, draw) in enumerate(zip(cells, [*tall[:1], *rest], strict=True)):
        draw(axes := figure.add_subplot(cell))
        axes.set_title(f"{chr(ord('A') + at)}  {axes.get_title('left')}")
    return figure


def _differences(series: Sequence[_Series], names: Sequence[str], axes: Axes) -> None:
    others = series[1:]
    for at, each in enumerate(others):
        for row, name in enumerate(names):
            if test := each.facts["metrics"].get(name):
                y = row + 0.8 * ((at + 0.5) / len(others) - 0.5)
                axes.plot([test["low"], test["high"]], [y, y], color=each.style["color"])
                axes.plot(test["difference"], y, **each.style)
    for row in range(1, len(names), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=-1, linewidth=0)
    axes.axvline(0, **_GUIDE)
    axes.set_yticks(range(len(names)), list(map(_title, names)))
    axes.set(ylim=(len(names) - 0.5, -0.5), title="Differences")
    axes.set_xlabel("Run minus baseline, with 95% interval")


def _waterfall(facts: Json, axes: Axes) -> None:
    plot = facts["waterfall"]
    for category, colour in _RESPONSES.items():
        own = (pair for pair in enumerate(plot["bars"]) if pair[1]["response"] == category)
        if heights := {at: bar["change_percent"] for at, bar in own}:
            axes.bar(list(heights), list(heights.values()), color=colour, ec=colour, label=category)
    for level in (plot["increase_percent"], -plot["decrease_percent"]):
        axes.axhline(level, linestyle="--", **_GUIDE)
    axes.axhline(0, **_GUIDE)
    axes.legend(frameon=False, ncols=2, loc="upper right", handlelength=1, columnspacing=1)
    left_out = f"; {plot['left_out']} with no sum left out" if plot["left_out"] else ""
    axes.set(title=shorten(one_line(facts["name"]), 28), xticks=[], ylim=(-103, 100))
    axes.set(xlabel=f"{len(plot['bars'])} patients{left_out}", ylabel="Best change in sum (%)")


def _curve_panels(series: Sequence[_Series]) -> list[_Panel]:
    panels: list[_Panel] = []
    for curve_of, draw in (
        (curves.roc, _roc),
        (curves.froc, _froc),
        (curves.reliability, _calibration),
    ):
        if found := [(each, curve) for each in series if (curve := curve_of(each.run.rows))]:
            panels.append(partial(draw, found))
    return panels


def _roc(found: Sequence[tuple[_Series, Curve]], axes: Axes) -> None:
    for each, curve in found:
        axes.plot(curve.x, curve.y, **each.line)
    several = any(len(row.case.classes) > 1 for row in found[0][0].run.rows)
    _unit_square(axes, "ROC, mean of labels" if several else "ROC")
    axes.set(xlabel="False positive rate", ylabel="Sensitivity")


def _froc(found: Sequence[tuple[_Series, Curve]], axes: Axes) -> None:
    """Draw steps, because the metric averages the best sensitivity that each rate allows."""
    most = max(1.0, *(float(curve.x[-1]) for _, curve in found)) * 1.05
    for each, curve in found:
        x, y = np.append(curve.x, most), np.append(curve.y, curve.y[-1])
        axes.plot(x, y, drawstyle="steps-post", markevery=[len(x) - 2], **each.style)
    of_lesions = any(row.case.lesions is not None for row in found[0][0].run.rows)
    axes.set_title("FROC" if of_lesions else f"FROC, boxes at IoU {curves.FROC_IOU}")
    axes.set(xlabel="False findings per scan", ylabel="Sensitivity", ylim=(-0.03, 1.03))


def _calibration(found: Sequence[tuple[_Series, Curve]], axes: Axes) -> None:
    for each, curve in found:
        assert curve.counts is not None
        axes.plot(curve.x, curve.y, linewidth=0.7, **each.line)
        areas = 4 + 50 * curve.counts / curve.counts.sum()
        axes.scatter(curve.x, curve.y, areas, each.style["color"], marker=each.style["marker"])
    _unit_square(axes, "Calibration")
    axes.set(xlabel="Stated confidence", ylabel="Share that is right")


def _unit_square(axes: Axes, title: str) -> None:
    axes.plot([0, 1], [0, 1], **_GUIDE)
    axes.set(title=title, xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))


def _cost_panels(series: Sequence[_Series], name: str) -> list[_Panel]:
    """Plot score against cost in dollars or, if any run has no price, in tokens."""
    used = [s for s in series if s.facts["per_case"]["tokens"] and name in s.facts["scores"]]
    unit = "tokens" if any(each.facts["per_case"]["cost"] is None for each in used) else "cost"

    def draw(axes: Axes) -> None:
        for each in used:
            x, score = each.facts["per_case"][unit], each.facts["scores"][name]
            axes.plot([x, x], [score["low"], score["high"]], color=each.style["color"])
            axes.plot(x, score["value"], **each.style)
        axes.set_xlim(0, 1.08 * max(each.facts["per_case"][unit] for each in used) or 1)
        axes.locator_params(axis="x", nbins=4)
        axes.set(title="Score against cost", ylabel=_title(name))
        axes.set_xlabel("US dollars per case" if unit == "cost" else "Tokens per case")

    return [draw] if used else []


def _title(name: str) -> str:
    return shorten(one_line(spec_of(name).title), 32)
