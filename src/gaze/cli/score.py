import gc
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from gaze.cli.options import AsJson, DataOptions, ScoringOptions, with_option_groups
from gaze.cli.output import emit

_MOST_LISTED = 50


@with_option_groups
def command(
    scored: Annotated[
        str,
        Argument(
            metavar="TARGET",
            help="A run; or, with --predictions, a benchmark, a cases file or a data folder.",
        ),
    ],
    source: DataOptions,
    scoring: ScoringOptions,
    predictions: Annotated[
        Path | None, Option(help="Another system's predictions: a file, or a folder of masks.")
    ] = None,
    vote: Annotated[
        bool, Option("--vote", help="Merge the run's repeats into one answer for each case.")
    ] = False,
    truth: Annotated[
        str | None,
        Option(metavar="CASES", help="New truth: cases, a reader study or a folder of masks."),
    ] = None,
    out: Annotated[
        Path | None, Option(help="The new run that --predictions, --vote or --truth makes.")
    ] = None,
    benchmark: Annotated[str | None, Option(help="The plug-in that made the run.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score a run again, as it is, by vote or against new truth, or score others' predictions."""
    from gaze.api.scoring import score
    from gaze.cli.tables import finish_with

    # Scoring keeps many small objects and makes hardly any cycles, so it need seldom look for them.
    gc.set_threshold(50_000)
    summary = score(
        scored,
        predictions=predictions,
        vote=vote,
        truth=truth,
        out=out,
        benchmark=benchmark,
        **source.keywords(),
        **scoring.keywords(),
    )
    if truth is not None and not as_json:
        _print_changes(summary["truth_changes"])
    finish_with(summary, as_json, out or (None if predictions else Path(scored)))


def _print_changes(changes: dict[str, Any]) -> None:
    """Print what the new truth changed: each case's truth and main scores, then the metrics."""
    from gaze.scoring.metrics import spec_of

    cases = changes["cases"]
    emit(f"The truth of {len(cases):,} case(s) changed.")
    for case in cases[:_MOST_LISTED]:
        scores: dict[str, Any] = next(filter(None, case["scores"]), {})
        headlines = {name: each for name, each in scores.items() if spec_of(name).headline}
        emit(f"  {case['id']}: {'; '.join(_in_words(case['truth'] | headlines))}")
    if len(cases) > _MOST_LISTED:
        emit(f"  and {len(cases) - _MOST_LISTED:,} more, in truth_changes.json")
    if moved := _in_words(changes["metrics"]):
        emit("\n  ".join(["Metrics that changed:", *moved]))
    emit("")


def _in_words(changes: dict[str, Any]) -> list[str]:
    from gaze.core.util.values import json_text, shorten

    def shown(value: object) -> str:
        return f"{value:.3f}" if isinstance(value, float) else shorten(json_text(value), 60)

    return [
        "another mask" if name == "mask" else f"{name} {' -> '.join(map(shown, each.values()))}"
        for name, each in changes.items()
    ]
