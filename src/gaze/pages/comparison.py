"""The page of several runs: each further one against the first, case by case."""

import math
from collections.abc import Sequence
from pathlib import Path

from gaze.core.util.values import Json
from gaze.pages import cases
from gaze.pages.changes import ChangedCases
from gaze.pages.overruling import overruling
from gaze.pages.paper.tables import all_runs, confounds
from gaze.pages.rendering import folder_beside, link, render, save
from gaze.pages.run import write_run
from gaze.runs.comparing import compare_runs
from gaze.runs.run import Run
from gaze.scoring.metrics import spec_of
from gaze.scoring.subgroups import SUBGROUPS


def write_comparison(runs: Sequence[Run], out: Path, limit: int | None) -> list[Path]:
    """Write the comparison and each run's own pages, and return all the pages that it leads to."""
    baseline, *others = runs
    by = cases.scored_by(*runs)
    # Runs that cannot be paired are refused here, before anything is written.
    comparison = compare_runs(runs, by)
    contrasts = comparison["runs"]
    own_pages = [folder_beside(out) / f"run-{at}.html" for at in range(1, len(runs) + 1)]
    episodes, overrulings = dict[Path, Path](), []
    for run, own in zip(runs, own_pages, strict=True):
        by_trace, disputed = write_run(run, own, limit, comparison=out)
        episodes |= by_trace
        overrulings.append(overruling(disputed, out))
    names, pictures = [each["name"] for each in all_runs(comparison)], dict[str, Json]()
    written = [*own_pages, *episodes.values()]
    for run, contrast in zip(others, contrasts, strict=True):
        changed = ChangedCases((baseline, run), (names[0], contrast["name"]), out, episodes)
        facts, pages = changed.write(limit, pictures)
        contrast |= facts | {"confounds": confounds(contrast)}
        written += pages
    metrics = list(dict.fromkeys(name for each in contrasts for name in each["metrics"]))
    html = render(
        "comparison",
        title=" and ".join(names) if len(runs) == 2 else f"{len(runs)} runs",
        runs=[
            {"name": name, "link": link(page, out), "summary": run.summary}
            for name, page, run in zip(names, own_pages, runs, strict=True)
        ],
        overrulings=overrulings,
        contrasts=contrasts,
        # The blind baselines depend on the truth alone, so they never differ.
        metrics=[name for name in metrics if not name.startswith("blind_")],
        headlines=comparison["table_metrics"],
        subgroups=[name for name in SUBGROUPS if any(name in c["subgroups"] for c in contrasts)],
        by=by,
        waterfalls=[each for each in all_runs(comparison) if "waterfall" in each],
        reach=_reach(contrasts),
        subgroup_reach=_reach([part for c in contrasts for part in c["subgroups"].values()]),
        pictures=pictures,
    )
    save(out, html)
    return written


def _reach(contrasts: Sequence[Json]) -> float:
    """Return half the width of an axis that is centred on zero and holds every interval."""
    ends = [
        abs(each[end])
        for contrast in contrasts
        for name, each in contrast["metrics"].items()
        if spec_of(name).share
        for end in ("low", "high")
    ]
    return max(1, math.ceil(max(ends, default=0) * 10)) / 10
