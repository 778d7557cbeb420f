"""`gaze eval`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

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


@with_option_groups
def command(
    benchmark: Annotated[
        str,
        Argument(
            help="nova, vqa-rad, pubmedqa, gemex, agentclinic, a file of cases, "
            "a data set's folder or FILE.py:CLASS."
        ),
    ],
    out: Annotated[
        Path, Option("--out", "--output-dir", help="The run's folder. A rerun resumes it.")
    ],
    source: DataOptions,
    options: ModelOptions,
    arm: Annotated[
        str | None,
        Option(
            help="plain, structured, tools, viewer, search, tools+search, viewer+search, "
            "blank-tools or no-image."
        ),
    ] = None,
    mode: Annotated[
        Literal["agentic", "single_turn"], Option(help="Several turns, or one.")
    ] = "agentic",
    max_samples: Annotated[
        int | None, Option(min=1, help="Run a random sample of this size.")
    ] = None,
    sample_seed: Annotated[int | None, Option(help="Its seed; by default --seed, or 0.")] = None,
    repeats: Annotated[int, Option(min=1, help="Episodes for each case.")] = 1,
    concurrency: Annotated[
        int | None, Option(min=1, help="Episodes in flight; by default 8 for each worker.")
    ] = None,
    workers: Annotated[int | None, Option(min=1, help="Processes to run them in.")] = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the workers on this Ray cluster.")
    ] = None,
    gpus_per_worker: Annotated[float, Option(min=0, help="GPUs to ask Ray for.")] = 0,
    max_cost: Annotated[float | None, Option(min=0, help="Stop at this many US dollars.")] = None,
    max_total_tokens: Annotated[int | None, Option(min=0, help="Stop at this many tokens.")] = None,
    judge_model: JudgeModel = None,
    judge_base_url: JudgeUrl = None,
    by: By = None,
    match_rule: MatchRule = None,
    synonyms: SynonymsFile = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check every case and show the first prompt; send nothing.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run a model over a benchmark, and score it."""
    from gaze.api import evaluate_sync
    from gaze.cli.output import emit_json
    from gaze.cli.progress import progress_bar
    from gaze.cli.tables import finish_with, print_dry_run
    from gaze.config import config_context

    settings = options.processor_options() | ({"max_turns": 1} if mode == "single_turn" else {})
    aside = redirect_stdout(sys.stderr)  # Ray and plug-ins print
    with config_context(options.config()), aside, progress_bar() as on_progress:
        summary = evaluate_sync(
            benchmark,
            out,
            data=source.data,
            benchmark_options=source.benchmark_options(),
            arm=arm,
            max_samples=max_samples,
            sample_seed=sample_seed,
            repeats=repeats,
            concurrency=concurrency,
            workers=workers,
            ray=ray,
            gpus_per_worker=gpus_per_worker,
            max_cost=max_cost,
            max_total_tokens=max_total_tokens,
            judge_model=judge_model,
            judge_base_url=judge_base_url,
            by=by or (),
            match_rule=match_rule,
            synonyms=synonyms,
            dry_run=dry_run,
            on_progress=on_progress,
            **settings,
        )
    if dry_run:
        (emit_json if as_json else print_dry_run)(summary)
    else:
        finish_with(summary, as_json, out)
