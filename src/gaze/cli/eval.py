"""`gaze eval`."""

from functools import partial
from typing import Annotated

from typer import Argument

from gaze.cli.options import (
    AsJson,
    By,
    DataOptions,
    JudgeModel,
    JudgeUrl,
    MatchRule,
    ModelOptions,
    SynonymsFile,
    with_option_groups,
)
from gaze.cli.running import RunOptions, RunOut, run_and_finish


@with_option_groups
def command(
    benchmark: Annotated[
        str,
        Argument(
            help="nova, vqa-rad, pubmedqa, gemex, agentclinic, a file of cases, "
            "a data set's folder or FILE.py:CLASS."
        ),
    ],
    out: RunOut,
    run: RunOptions,
    source: DataOptions,
    options: ModelOptions,
    judge_model: JudgeModel = None,
    judge_base_url: JudgeUrl = None,
    by: By = None,
    match_rule: MatchRule = None,
    synonyms: SynonymsFile = None,
    as_json: AsJson = False,
) -> None:
    """Run a model over a benchmark, and score it."""
    from gaze.api import evaluate_sync

    start = partial(
        evaluate_sync,
        benchmark,
        out,
        data=source.data,
        benchmark_options=source.benchmark_options(),
        judge_model=judge_model,
        judge_base_url=judge_base_url,
        by=by or (),
        match_rule=match_rule,
        synonyms=synonyms,
    )
    run_and_finish(start, run, options, out, as_json)
