"""The page of several runs: each further one against the first, case by case."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from gaze._util.values import Json
from gaze.evaluation.case import Row
from gaze.evaluation.metrics import spec_of
from gaze.evaluation.subgroups import SUBGROUPS
from gaze.evaluation.summary import pair_up
from gaze.exceptions import InputError
from gaze.report.pages import cases
from gaze.report.pages.figures import Figure, Gallery
from gaze.report.pages.rendering import render, save
from gaze.report.pages.run import folder_beside, link, write_run
from gaze.report.paper.tables import all_runs
from gaze.runs.arms import ARMS
from gaze.runs.comparing import compare_runs, headlines
from gaze.runs.run import Run
from gaze.trace import Trace

_PICTURED = 4
"""How many of the largest gains, and of the largest losses, are shown with their scans."""


@dataclass(frozen=True)
class _Change:
    """An episode that two runs score differently, or that only one of them answers."""

    rows: tuple[Row, Row]
    scores: tuple[dict[str, float], dict[str, float]]
    differences: dict[str, float]

    @property
    def direction(self) -> str:
        answered = bool(self.rows[1].prediction) - bool(self.rows[0].prediction)
        moves = [each for each in self.differences.values() if each] or [answered]
        return "better" if min(moves) > 0 else "worse" if max(moves) < 0 else "mixed"

    @property
    def size(self) -> float:
        return sum(map(abs, self.differences.values()))


def write_comparison(runs: Sequence[Run], out: Path, limit: int | None) -> list[Path]:
    """Also writes each run's own page. Returns all the pages that this one leads to."""
    baseline, *others = runs
    # Runs that cannot be paired are refused here, before anything is written.
    comparison = compare_runs(runs, cases.scored_by(*runs))
    contrasts = comparison["runs"]
    own_pages = [folder_beside(out) / f"run-{at}.html" for at in range(1, len(runs) + 1)]
    episodes = [write_run(run, page, limit) for run, page in zip(runs, own_pages, strict=True)]
    links = {trace: link(page, out) for pages in episodes for trace, page in pages.items()}
    names, pictures = [each["name"] for each in all_runs(comparison)], dict[str, Json]()
    metrics = list(dict.fromkeys(name for each in contrasts for name in each["metrics"]))
    html = render(
        "comparison",
        title=" and ".join(names) if len(runs) == 2 else f"{len(runs)} runs",
        runs=[
            {"name": name, "link": link(page, out), "summary": run.summary}
            for name, page, run in zip(names, own_pages, runs, strict=True)
        ],
        contrasts=[
            contrast | _changed((baseline, run), (names[0], name), links, pictures, limit)
            for name, run, contrast in zip(names[1:], others, contrasts, strict=True)
        ],
        # The blind baselines depend on the truth alone, so they never differ.
        metrics=[name for name in metrics if not name.startswith("blind_")],
        headlines=headlines(metrics),
        subgroups=[name for name in SUBGROUPS if any(name in c["subgroups"] for c in contrasts)],
        by=cases.scored_by(*runs),
        reach=_reach(contrasts),
        subgroup_reach=_reach([part for c in contrasts for part in c["subgroups"].values()]),
        pictures=pictures,
    )
    save(out, html)
    return [*own_pages, *(page for pages in episodes for page in pages.values())]


def _reach(contrasts: Sequence[Json]) -> float:
    """Half the width of an axis, centred on zero, that holds every interval."""
    ends = [
        abs(each[end])
        for contrast in contrasts
        for name, each in contrast["metrics"].items()
        if spec_of(name).share
        for end in ("low", "high")
    ]
    return max(1, math.ceil(max(ends, default=0) * 10)) / 10


def _changes(first: Run, second: Run) -> Iterator[_Change]:
    for one, other in pair_up(first.rows, second.rows):
        if (one.prediction, one.scores) == (other.prediction, other.scores):
            continue
        before, after = cases.truth_of(one).scores, cases.truth_of(other).scores
        differences = {
            name: round(after[name] - before[name], 3) for name in before if name in after
        }
        if any(differences.values()) or bool(one.prediction) != bool(other.prediction):
            yield _Change((one, other), (before, after), differences)


def _changed(
    runs: tuple[Run, Run],
    names: tuple[str, str],
    links: Mapping[Path, str],
    pictures: dict[str, Json],
    limit: int | None,
) -> Json:
    """The cases that changed, the largest change first. Adds the cards' scans to `pictures`."""
    by = cases.scored_by(runs[0])
    changes = sorted(_changes(*runs), key=lambda change: -change.size)
    scores = list(dict.fromkeys(name for change in changes for name in change.differences))

    def side(change: _Change, at: int, *, pictured: bool = False) -> Json:
        row = change.rows[at]
        trace = runs[at].trace_path(row.case.id, row.repeat)
        return {
            "run": names[at],
            "said": f"failed: {row.cause}" if row.cause else cases.said(row) or "answered",
            "failed": row.prediction is None,
            "withheld": (arm := ARMS.get(runs[at].settings.arm)) and arm.withhold == "scan",
            "link": links.get(trace),
            "scores": change.scores[at],
            "figure": _scan(runs[at], row, pictures) if pictured else None,
        }

    def card(change: _Change) -> Json:
        return {
            "name": cases.label_of(change.rows[0]),
            "truth": cases.expected(change.rows[0].case),
            "direction": change.direction,
            "moved": [name for name, each in change.differences.items() if each],
            "sides": [side(change, at, pictured=True) for at in (0, 1)],
        }

    def line(change: _Change) -> tuple[list[object], list[str]]:
        row = change.rows[0]
        cells: list[object] = [cases.label_of(row), change.direction, cases.expected(row.case)]
        cells += [[each["said"], each["link"]] for each in (side(change, 0), side(change, 1))]
        cells += cases.rounded(change.differences, scores)
        return cells, [change.direction, *cases.subgroups_of(row.case, by)]

    columns = [cases.column("Case"), cases.column("Change", "status"), cases.column("Truth")]
    columns += [cases.column(name, "link") for name in names]
    columns += cases.score_columns(scores, "change")
    ways = {way: [c for c in changes if c.direction == way] for way in ("better", "worse", "mixed")}
    return {
        "changed": {way: len(each) for way, each in ways.items()},
        "cards": [card(change) for way in ("better", "worse") for change in ways[way][:_PICTURED]],
        "table": cases.table(columns, [line(change) for change in changes[:limit]]),
    }


def _scan(run: Run, row: Row, pictures: dict[str, Json]) -> Figure | None:
    """An episode's first slice with its boxes, if its trace has one."""
    with suppress(OSError, InputError):
        record = Trace.read(run.trace_path(row.case.id, row.repeat)).record
        gallery = Gallery(record, row.case, run.truth_of(row.case))
        for figure in map(gallery.whole_slice, gallery.places()[:1]):
            pictures[figure.picture] = gallery.pictures.get(figure.picture, {})
            return replace(figure, marks=[m for m in figure.marks if m.kind != "footprint"])
    return None
