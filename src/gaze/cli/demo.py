from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from gaze.cli.options import AsJson, EpisodeOut, ModelOptions, with_option_groups


@with_option_groups
def command(
    options: ModelOptions, out: EpisodeOut = Path("gaze-out"), as_json: AsJson = False
) -> None:
    """Read a real head CT, which ships with pydicom."""
    from gaze.agent.processor import default_task
    from gaze.cli.reading import run_and_report

    scan = Path(str(files("pydicom") / "data/test_files/J2K_pixelrep_mismatch.dcm")).resolve()
    options = replace(
        options,
        max_turns=options.max_turns or (None if options.model else 3),
        min_tool_calls=max(1, options.min_tool_calls),
    )
    run_and_report([scan], None, default_task.PROMPT, default_task.SCHEMA, options, out, as_json)
