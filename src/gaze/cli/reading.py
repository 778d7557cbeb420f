"""This runs one episode for `analyze` and `demo`, and prints its turns, answer and files."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import typer

from gaze.agent.processor import analyze_sync, default_task
from gaze.agent.trace import Trace, events
from gaze.cli.lesion_tables import print_lesion_table
from gaze.cli.options import ModelOptions
from gaze.cli.output import emit_json, say, warn_of
from gaze.core.config import config_context
from gaze.core.errors import AgenticProcessingError, InputError, ModelError, ModelSetupError
from gaze.core.types import Display
from gaze.core.util.values import Json, json_text, shorten
from gaze.pages.episode import episode_page
from gaze.pages.rendering import save
from gaze.pages.sources import save_marked_scans
from gaze.viewer.inputs import Images, load_images


def run_and_report(
    paths: Images,
    labels: Sequence[str] | None,
    user: str,
    schema: Any,
    options: ModelOptions,
    out: Path,
    as_json: bool,
) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"--out must be a folder, and {out} is not.")
    config = options.config()
    images = load_images(paths, labels, config.image, Display())
    try:
        with config_context(config), redirect_stdout(sys.stderr):  # Plug-ins may print.
            trace = analyze_sync(
                images,
                system=default_task.SYSTEM,
                user=user,
                schema=schema,
                trace_dir=out.absolute(),
                on_event=_print_event,
                **{"toolset": "viewer"} | options.processor_options(),
            ).trace
    except ModelSetupError:  # this is bad input, whereas other failures leave a trace to report
        raise
    except (AgenticProcessingError, ModelError) as error:
        trace = error.trace
    assert isinstance(trace, Trace)
    assert trace.path is not None
    outcome = trace.record.outcome
    assert outcome is not None
    pictures = save_marked_scans(images, trace.record.findings, trace.path)
    report = trace.path.with_suffix(".html")
    save(report, episode_page(trace))
    table = trace.record.lesion_table
    if as_json:
        files = {"trace": trace.path, "pictures": pictures, "report": report}
        changes = {"lesion_table": table, "response": table.response} if table else {}
        emit_json(_summary(outcome) | changes | files)
    elif isinstance(outcome, events.Answered):
        emit_json(outcome.answer, for_people=True)
        if table:
            print_lesion_table(table, say)
    if isinstance(outcome, events.Failed):
        say(f"gaze: {outcome.error}")
    say("\n".join([f"Trace: {trace.path}", *(f"Picture: {path}" for path in pictures)]))
    say(f"Report: {report}")
    raise typer.Exit(0 if isinstance(outcome, events.Answered) else 1)


def _summary(outcome: events.Outcome) -> Json:
    answered = outcome if isinstance(outcome, events.Answered) else None
    return {
        "status": outcome.status,
        "answer": answered.answer if answered else None,
        "error": outcome.error if isinstance(outcome, events.Failed) else None,
        "regions": answered.regions if answered else [],
        "tool_calls": len(outcome.tools),
        "usage": outcome.usage.to_json(),
    }


def _print_event(line: Json) -> None:
    match events.parse_event(line):
        case events.Start(images=images):
            warn_of([image.warnings for image in images])
        case events.Request(turn=turn):
            say(f"Turn {turn}")
        case events.ToolRan(call=call, description=description, error=error):
            arguments, result = call.arguments, error or description or ""
            written = arguments if isinstance(arguments, str) else json_text(arguments)
            say(f"  {call.name} {shorten(written, 120)}\n    {shorten(result, 200)}")
        case events.Nudge(kind=kind, problems=problems):
            say(f"  {kind}: {shorten('; '.join(problems), 200)}".rstrip(": "))
        case events.Repair(text=text):
            say(f"  repaired {text}")
