"""What `eval` and `batch` share: their options, and how they end."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Exit, Option

from gaze.cli.options import ModelOptions
from gaze.cli.output import emit, emit_json, say

RunOut = Annotated[
    Path, Option("--out", "--output-dir", help="The run's folder. A rerun resumes it.")
]


@dataclasses.dataclass(frozen=True)
class RunOptions:
    model: Annotated[
        list[str] | None,
        Option(
            help="A server's model, or hf:ORG/NAME or hf:FOLDER to run one here; by default "
            "GAZE_MODEL, or a tiny one that proves only the plumbing. Repeat it for a run of each."
        ),
    ] = None
    arm: Annotated[
        list[str] | None,
        Option(
            help="plain, structured, tools, viewer, search, tools+search, viewer+search, "
            "blank-tools or no-image. Repeat it for a run of each."
        ),
    ] = None
    prompt: Annotated[
        str | None, Option(help="What to ask. {COLUMN} stands for that cell of the case.")
    ] = None
    system: Annotated[str | None, Option(help="The system prompt. It too takes {COLUMN}.")] = None
    schema: Annotated[
        str | None, Option(help="The answer's form: a JSON Schema file, or FILE.py:CLASS.")
    ] = None
    mode: Annotated[Literal["agentic", "single_turn"], Option(help="Several turns, or one.")] = (
        "agentic"
    )
    max_samples: Annotated[int | None, Option(min=1, help="Run a random sample of this size.")] = (
        None
    )
    sample_seed: Annotated[int | None, Option(help="Its seed; by default --seed, or 0.")] = None
    repeats: Annotated[int, Option(min=1, help="Episodes for each case.")] = 1
    concurrency: Annotated[
        int | None, Option(min=1, help="Episodes in flight; by default 8 for each worker.")
    ] = None
    workers: Annotated[int | None, Option(min=1, help="Processes to run them in.")] = None
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run the workers on this Ray cluster.")
    ] = None
    gpus_per_worker: Annotated[float, Option(min=0, help="GPUs to ask Ray for.")] = 0
    max_cost: Annotated[float | None, Option(min=0, help="Stop at this many US dollars.")] = None
    max_total_tokens: Annotated[int | None, Option(min=0, help="Stop at this many tokens.")] = None
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check every case and estimate the cost; send nothing.")
    ] = False


def run_and_finish(
    start: Callable[..., dict[str, Any]],
    run: RunOptions,
    options: ModelOptions,
    out: Path,
    as_json: bool,
) -> None:
    """`start` takes the keywords of `evaluate`."""
    from gaze.cli.progress import progress_bar
    from gaze.cli.tables import finish_with
    from gaze.config import config_context

    named = run.model or [os.environ.get("GAZE_MODEL", "")]
    each = [dataclasses.replace(options, model=name).processor_options() for name in named]
    settings = vars(run) | {"model": [own.pop("model_name") for own in each]} | each[0]
    settings |= {"max_turns": 1} if settings.pop("mode") == "single_turn" else {}
    aside = redirect_stdout(sys.stderr)  # Ray and plug-ins print
    with config_context(options.config()), aside, progress_bar() as on_progress:
        result = start(on_progress=on_progress, **settings)
    if run.dry_run:
        (emit_json if as_json else _print_dry_run)(result)
        for warning in result["warnings"]:
            say(f"gaze: {warning}")
    elif "summaries" in result:
        _finish_grid(result, as_json, out)
    else:
        finish_with(result, as_json, out)


def _finish_grid(grid: dict[str, Any], as_json: bool, out: Path) -> None:
    from gaze.cli.tables import print_comparison

    if as_json:
        emit_json(grid)
    elif "baseline" in grid:
        print_comparison(grid)
    else:  # with no truth there is nothing to compare
        for name, summary in grid["summaries"].items():
            emit(f"{out / name}: {summary['answered']} of {summary['cases']} cases answered")
    whole = True
    for name, summary in grid["summaries"].items():
        counts = {
            "case(s) failed because of the server or the input": summary["infrastructure_failures"],
            "replies have no verdict": (summary["judge"] or {}).get("undecided"),
        }
        troubles = [f"{count} {what}, and score zero." for what, count in counts.items() if count]
        troubles += [f"It stopped early: {summary['stopped']}"] if summary["stopped"] else []
        if failed := summary["searches"]["failed"]:
            say(f"gaze: {name}: {failed} searches failed. {summary['searches']['error']}")
        for line in (*summary["warnings"], *troubles):
            say(f"gaze: {name}: {line}")
        whole = whole and not troubles
    if not whole:
        say("gaze: Run the same command again before you trust these differences.")
    if (report := out.absolute() / "report.html").is_file():
        say(f"Report: {report}")
    raise Exit(0 if whole else 1)


def _print_dry_run(plan: dict[str, Any]) -> None:
    from gaze.cli.tables import print_dry_run

    runs = plan.get("runs", {})
    print_dry_run(first := next(iter(runs.values()), plan))
    if first["note"]:
        emit(f"\n{first['note']}")
    if runs:
        emit(f"\nThat is the first of {len(runs)} runs, with {plan['cases']:,} episodes in all:")
    for name, each in runs.items():
        emit(f"  {name}: {_amounts(each['estimate'])}")
    emit(f"\nEstimate: {_amounts(plan['estimate'])}")
    for line in plan["estimate"]["assumptions"]:
        emit(f"  {line}")


def _amounts(estimate: dict[str, Any]) -> str:
    tokens, cost = "{low:,} to {high:,} tokens".format(**estimate["tokens"]), estimate["cost"]
    if cost is None:
        return tokens
    low, high = (f"${each:,.{2 if each >= 0.1 else 4}f}" for each in cost.values())
    return f"{tokens}, {low} to {high}"
