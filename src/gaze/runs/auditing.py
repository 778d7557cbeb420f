"""Replaying a trace, or a run: its traces, and then all that it says rests on them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np

from gaze._util.blocking import run_blocking
from gaze._util.files import read_json_object
from gaze._util.values import Json, dumps, json_text, loads
from gaze.agent import replay as loop
from gaze.agent.differences import Difference
from gaze.evaluation.case import Row
from gaze.evaluation.metrics import metrics_of
from gaze.evaluation.summary import tally
from gaze.exceptions import InputError
from gaze.runs.folder import RunFolder, reading
from gaze.runs.rows import facts_of, load_rows
from gaze.trace import Trace


def replay(target: Trace | Path | str, *, images: Path | str | None = None) -> Json:
    """Check a trace or a run offline. `images` is a folder of sources that have moved.

    The result has `identical`, the first `difference`, and counts of the `episodes`, of those
    `rendered` again from their sources, and of those that are `incomplete`.
    """
    if images and not Path(images).is_dir():
        raise InputError(f"--images must be a folder, and {images} is not one.")
    return run_blocking(_replay(target, Path(images) if images else None))


async def _replay(target: Trace | Path | str, images: Path | None) -> Json:
    checked: list[tuple[Path | None, loop.Replayed]] = []
    of_the_run: list[tuple[Path, Difference]] = []
    if isinstance(target, Trace):
        checked.append((target.path, await loop.replay(target, images)))
    elif (folder := RunFolder.at(target)) is None:
        checked.append((Path(target), await loop.replay(Trace.read(target), images)))
    else:
        rows, of_the_run = _check_results(folder)
        reported = {folder.trace_path(row.case.id, row.repeat): row for row in rows}
        expected = (path for path, row in reported.items() if row.cause != "not_run")
        for path in sorted({*(folder.path / "traces").glob("*.jsonl"), *expected}):
            checked.append((path, await _replay_case(path, reported.get(path), folder, images)))
    different = [(path, each.difference) for path, each in checked if each.difference]
    found = ({"trace": path, **asdict(each)} for path, each in (*different, *of_the_run))
    first = next(found, None)
    summary = {
        "identical": first is None,
        "difference": first,
        "episodes": len(checked),
        "different": len(different),
        "rendered": sum(each.rendered for _, each in checked),
        "incomplete": sum(not each.complete for _, each in checked),
    }
    return dict(loads(dumps(summary)))


def _check_results(folder: RunFolder) -> tuple[list[Row], list[tuple[Path, Difference]]]:
    """A run's rows, and where its summary does not follow from them. It may have neither yet."""
    rows, file = list[Row](), folder.path / "results.jsonl"
    try:
        rows = load_rows(folder) if file.exists() else []
        file = folder.path / "summary.json"
        with reading(file):
            faults = list(_misstated(read_json_object(file), rows, folder)) if file.exists() else []
    except InputError as error:
        faults = [str(error)]
    return rows, [(file, Difference("changed_results", 0, fault)) for fault in faults]


def _misstated(summary: Json, rows: Sequence[Row], folder: RunFolder) -> Iterator[str]:
    """Values only: the draws behind an interval can change with NumPy's release."""
    settings = folder.settings()["settings"]
    for name, fact in ({name: settings[name] for name in ("model", "arm")} | tally(rows)).items():
        if summary[name] != fact:
            yield f"it gives {name} as {json_text(summary[name])}, and the run {json_text(fact)}"
    metrics = metrics_of(rows)
    for name, stated in summary["metrics"].items():
        value = metrics[name].compute(np.ones(len(rows))) if name in metrics else math.nan
        if not math.isclose(stated["value"], value, abs_tol=1e-9):
            yield f"it gives {name} as {stated['value']:g}, and the results and the truth {value:g}"


async def _replay_case(
    path: Path, row: Row | None, folder: RunFolder, images: Path | None
) -> loop.Replayed:
    if not _has_a_line(path):
        missing = Difference(
            "missing_trace", 0, "the results list this episode, but it has no trace"
        )
        return loop.Replayed(missing if row and row.cause != "not_run" else None, complete=False)
    try:
        trace = Trace.read(path)
    except InputError as error:
        return loop.Replayed(Difference("malformed", 1, str(error)), complete=True)
    replayed = await loop.replay(trace, images)
    if replayed.identical and row and (fault := _misreported(row, trace, folder)):
        return loop.Replayed(Difference("changed_results", 0, fault), trace.sealed)
    return replayed


def _misreported(row: Row, trace: Trace, folder: RunFolder) -> str | None:
    start, settings = trace.events[0], folder.settings()["settings"]
    named = start.get("case", {})
    if (named.get("id"), named.get("repeat")) != (row.case.id, row.repeat):
        return f"this is not the trace of case {row.case.id}"
    if "task" in start:
        made_by = start["settings"].get("model_name"), named.get("arm")
        if made_by != (settings["model"], settings["arm"]):
            return f"it is of the model {made_by[0]} in the arm {made_by[1]}, and the run is not"
    for name, fact in facts_of(trace.outcome if trace.sealed else None).items():
        if loads(dumps(fact)) != loads(dumps(getattr(row, name))):
            return f"results.jsonl gives another {name} than this trace does"
    return None


def _has_a_line(path: Path) -> bool:
    """A crash can leave a trace without even its first line."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        return file.readline().endswith(b"\n")
    return False
