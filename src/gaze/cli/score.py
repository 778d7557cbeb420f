"""`gaze score`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gaze.cli.options import (
    AsJson,
    By,
    DataOptions,
    JudgeModel,
    JudgeUrl,
    MatchRule,
    SynonymsFile,
    with_option_groups,
)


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
    predictions: Annotated[
        Path | None, Option(help="Another system's predictions: a file, or a folder of masks.")
    ] = None,
    benchmark: Annotated[str | None, Option(help="The plug-in that made the run.")] = None,
    judge_model: JudgeModel = None,
    judge_base_url: JudgeUrl = None,
    by: By = None,
    match_rule: MatchRule = None,
    synonyms: SynonymsFile = None,
    as_json: AsJson = False,
) -> None:
    """Score a run again from its traces, or score a file of predictions."""
    from gaze.api import score
    from gaze.cli.tables import finish_with

    summary = score(
        scored,
        predictions=predictions,
        data=source.data,
        benchmark=benchmark,
        benchmark_options=source.benchmark_options(),
        judge_model=judge_model,
        judge_base_url=judge_base_url,
        by=by or (),
        match_rule=match_rule,
        synonyms=synonyms,
    )
    finish_with(summary, as_json, None if predictions else Path(scored))
