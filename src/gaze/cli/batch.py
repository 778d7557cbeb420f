from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gaze.cli.options import AsJson, ModelOptions, ReportTask, TemplateFile, with_option_groups
from gaze.cli.pacs_options import PacsOptions
from gaze.cli.running import RunOptions, RunOut, run_and_finish


@with_option_groups
def command(
    out: RunOut,
    run: RunOptions,
    options: ModelOptions,
    archive: PacsOptions,
    inputs: Annotated[
        list[str] | None,
        Argument(metavar="INPUT...", help="Scans, folders of scans or studies, or a cases file."),
    ] = None,
    image_dir: Annotated[Path | None, Option(help="The folder of a cases file's images.")] = None,
    task: ReportTask = None,
    template: TemplateFile = None,
    as_json: AsJson = False,
) -> None:
    """Read each scan or study of a cohort on its own. No truth is needed."""
    from gaze.api.evaluating import batch_sync

    pacs = archive.pacs()
    given = {"dicomweb": pacs, "image_dir": image_dir, "task": task, "template": template}
    start = partial(batch_sync, inputs or pacs or (), out, **given)
    run_and_finish(start, run, options, out, as_json)
