"""Runs beside each other: what differs in their settings, and in their scores."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from gaze._util.values import Json
from gaze.evaluation.subgroups import checked_columns
from gaze.evaluation.summary import compare_rows, tally, tool_use
from gaze.exceptions import InputError
from gaze.runs.folder import differences
from gaze.runs.judge import Judge
from gaze.runs.run import Run
from gaze.runs.scoring import VERDICTS


def compare(first: Path | str, *others: Path | str, by: str | Sequence[str] = ()) -> Json:
    """Each further run minus the first, case by case, and for each value of the columns `by`."""
    if not others:
        raise InputError("Name at least two runs to compare.")
    baseline, *runs = map(Run.open, (first, *others))
    return {
        "baseline": _title(baseline) | tally(baseline.rows) | {"tool_use": tool_use(baseline.rows)},
        "runs": [
            _title(run)
            | {"changes": differences(_conditions(baseline), _conditions(run))}
            | compare_rows(baseline.rows, run.rows, _checked(by, baseline, run))
            for run in runs
        ],
    }


def _checked(by: str | Sequence[str], *runs: Run) -> list[str]:
    return checked_columns([row.case for run in runs for row in run.rows], by)


def _conditions(run: Run) -> Json:
    judge = Judge.last_in(run.path / VERDICTS)
    return {"edition": None, **run.stored.settings, "judge": judge and judge.model}


def _title(run: Run) -> Json:
    return {"run": str(run.path), "model": run.settings.model, "arm": run.settings.arm}
