"""`gaze replay`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from gaze.cli.options import AsJson
from gaze.cli.output import emit, emit_json


def command(
    target: Annotated[Path, Argument(help="A trace or a run.")],
    images: Annotated[
        Path | None, Option(help="A folder of the scans, if they have moved.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Step a recorded episode again, offline, and check that nothing differs."""
    from gaze.runs.auditing import replay

    found = replay(target, images=images)
    if as_json:
        emit_json(found)
    elif difference := found["difference"]:
        if found["different"]:
            emit(f"{found['different']} of {found['episodes']} episode(s) differ.")
        else:
            emit(
                "The episodes are identical, but the run's scores do not follow from them."
                if found["episodes"]
                else "The run's scores do not follow from what it keeps."
            )
        line = f":{difference['line']}" if difference["line"] else ""
        place = "" if difference["trace"] in difference["message"] else difference["trace"] + line
        emit(": ".join(filter(None, (place, difference["message"]))))
    elif "predictions" in found:
        emit(f"Identical: the scores follow from {found['predictions']} kept prediction(s).")
    else:
        emit(
            f"Identical: {found['episodes']} episode(s), {found['rendered']} drawn from the scans."
        )
        if found["rendered"] < found["episodes"]:
            emit("The rest were checked on their recorded pictures; --images finds scans.")
        if found["incomplete"]:
            emit(f"{found['incomplete']} trace(s) are cut off, and were checked as far as they go.")
    if not as_json:
        _say_what_was_not_compared(found["reworded"], found["not_run_again"])
    raise Exit(0 if found["identical"] else 1)


def _say_what_was_not_compared(reworded: int, not_run_again: dict[str, list[str]]) -> None:
    if reworded:
        emit(f"{reworded} episode(s) are reworded by this GAZE, so only their facts were compared.")
    for kind, names in not_run_again.items():
        if names:
            listed = ", ".join(names[:10]) + (f" and {len(names) - 10} more" if names[10:] else "")
            what = "the readers of" if kind == "readers" else f"these {kind}:"
            emit(f"Not run again, because they have changed since, were {what} {listed}.")
