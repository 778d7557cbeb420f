from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gaze.cli.options import (
    AsJson,
    EpisodeOut,
    ModelOptions,
    ReportTask,
    Schema,
    Series,
    TemplateFile,
    with_option_groups,
)
from gaze.cli.output import say
from gaze.cli.pacs_options import PacsOptions
from gaze.core.errors import InputError

FROM_PACS = "<from the PACS>"


def with_bare_prior(arguments: list[str]) -> list[str]:
    """Give a bare `--prior` a value, because Typer has no option whose value may be left out."""
    pairs = pairwise([*arguments, "-"])
    return [f"{a}={FROM_PACS}" if a == "--prior" and b.startswith("-") else a for a, b in pairs]


@with_option_groups
def command(
    options: ModelOptions,
    archive: PacsOptions,
    images: Annotated[
        list[str] | None, Argument(metavar="IMAGE", help="Files, or DICOM folders or zips.")
    ] = None,
    prompt: Annotated[
        str | None, Option(help="What to ask, in place of the usual request.")
    ] = None,
    task: ReportTask = None,
    template: TemplateFile = None,
    history: Annotated[
        str | None, Option("--history", "--indication", help="The clinical history.")
    ] = None,
    prior: Annotated[
        list[str] | None,
        Option(
            metavar="IMAGE",
            help="An earlier scan; repeat it for several. Bare, it is found on the PACS.",
        ),
    ] = None,
    prior_days: Annotated[
        int | None, Option(min=1, help="How much earlier it was, if the files have no dates.")
    ] = None,
    prior_report: Annotated[Path | None, Option(help="A text file of the last report.")] = None,
    schema: Schema = None,
    label: Annotated[list[str] | None, Option(help="A name for each image, in order.")] = None,
    series: Series = None,
    out: EpisodeOut = Path("gaze-out"),
    as_json: AsJson = False,
) -> None:
    """Have a model read one patient's scans, for a caption, diagnoses and boxes, or a report."""
    from gaze.agent.processor import default_task
    from gaze.agent.processor.reporting import REQUEST, asks_for_report, background, report_task
    from gaze.cli.reading import run_and_report
    from gaze.core.util.files import input_path, read_text
    from gaze.datasets.layouts.scans import look_like_a_cohort
    from gaze.runs.custom_task import load_schema
    from gaze.scans.choosing import choose_series
    from gaze.viewer.inputs import with_prior

    if pacs := replace(archive, prior=FROM_PACS in (prior or ())).pacs():
        current, *found = map(str, pacs.download(out))
        images = [current, *(images or ())]
        prior = [*found, *(each for each in prior or () if each != FROM_PACS)]
    if not images and not prompt:
        raise InputError("Name an image, or ask something with --prompt.")
    request, wanted = default_task.PROMPT, default_task.SCHEMA if images else None
    if asks_for_report(task, template):
        if template and schema:
            raise InputError("Give --template or --schema, not both: each shapes the answer.")
        request, wanted = REQUEST, report_task(template=template)["schema"]
    wanted = load_schema(schema) if schema else wanted
    told = background(history, read_text(prior_report).strip() if prior_report else None)
    user = "\n\n".join([*told, prompt or request])
    paths = [input_path(each) for each in images or ()]
    paths = choose_series(paths, series) if series else paths
    if not label and look_like_a_cohort(paths):
        say(
            "gaze: These look like the scans of several patients, and `analyze` reads them as one "
            "study. To read each on its own: gaze batch INPUT... --out RUN"
        )
    earlier = [input_path(each) for each in prior or ()]
    earlier = choose_series(earlier, series) if earlier and series else earlier
    scans, labels = with_prior(paths, label, earlier, prior_days, options.config().image)
    run_and_report(scans, labels, user, wanted, options, out, as_json)
