from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from gaze.cli.options import AsJson
from gaze.cli.output import emit, emit_json


def command(
    target: Annotated[Path, Argument(help="A trace or a run.")],
    images: Annotated[Path | None, Option(help="The scans' folder, if they have moved.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run a recorded episode again, offline, and check that nothing differs."""
    from gaze.runs.auditing import replay

    found = replay(target, images=images)
    if as_json:
        emit_json(found)
    else:
        (_print_difference if found["difference"] else _print_agreement)(found)
        _print_what_was_not_compared(found["reworded"], found["not_run_again"])
    raise Exit(0 if found["identical"] else 1)


def _print_difference(found: dict[str, Any]) -> None:
    if found["different"]:
        emit(f"{found['different']} of {found['episodes']} episode(s) differ.")
    elif found["episodes"]:
        emit("The episodes are identical, but the run's scores do not follow from them.")
    else:
        emit("The run's scores do not follow from its stored predictions.")
    trace, line, message = (found["difference"][key] for key in ("trace", "line", "message"))
    place = f"{trace}:{line}" if line else trace
    emit(message if trace in message else f"{place}: {message}")


def _print_agreement(found: dict[str, Any]) -> None:
    if "predictions" in found:
        emit(f"Identical: the scores follow from {found['predictions']} kept prediction(s).")
        return
    emit(f"Identical: {found['episodes']} episode(s), {found['rendered']} drawn from the scans.")
    if found["rendered"] < found["episodes"]:
        hint = "" if any(found["not_run_again"].values()) else " Give --images to find their scans."
        emit(f"The rest were checked on their recorded pictures.{hint}")
    if found["incomplete"]:
        emit(f"{found['incomplete']} trace(s) are cut off, and were checked as far as they go.")


def _print_what_was_not_compared(reworded: int, not_run_again: dict[str, list[str]]) -> None:
    if reworded:
        emit(f"This release has reworded {reworded} episode(s), so only their facts were compared.")
    for kind, names in not_run_again.items():
        if names:
            listed = ", ".join(names[:10]) + (f" and {len(names) - 10} more" if names[10:] else "")
            what = "The readers of these files" if kind == "readers" else f"These {kind}"
            emit(f"{what} have changed since the recording, and were not run again: {listed}.")
