from functools import partial
from typing import Annotated

from typer import Argument

from gaze.cli.options import AsJson, DataOptions, ModelOptions, ScoringOptions, with_option_groups
from gaze.cli.pacs_options import PacsOptions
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
    scoring: ScoringOptions,
    archive: PacsOptions,
    as_json: AsJson = False,
) -> None:
    """Run a model over a benchmark, and score it."""
    from gaze.api.evaluating import evaluate_sync

    start = partial(evaluate_sync, benchmark, out, **source.keywords(), **scoring.keywords())
    run_and_finish(partial(start, dicomweb=archive.pacs()), run, options, out, as_json, benchmark)
