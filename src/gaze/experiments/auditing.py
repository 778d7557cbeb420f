"""Replaying a trace, or every trace of a run."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from gaze.agent import replay as loop
from gaze.agent.differences import Difference
from gaze.evaluation.folder import RunFolder
from gaze.evaluation.rows import load_rows, prediction_of
from gaze.processor.blocking import run_blocking
from gaze.trace import Trace
from gaze.values import Json, dumps, loads


def replay(target: Trace | Path | str, *, images: Path | str | None = None) -> Json:
    """Check a trace or a run offline. `images` is a folder of sources that have moved.

    The result has `identical`, the first `difference`, and counts of the `episodes`, of those
    `rendered` again from their sources, and of those that are `incomplete`.
    """
    return run_blocking(_replay(target, Path(images) if images else None))


async def _replay(target: Trace | Path | str, images: Path | None) -> Json:
    checked: list[tuple[Path | None, loop.Replayed]] = []
    if isinstance(target, Trace):
        checked.append((target.path, await loop.replay(target, images)))
    elif (folder := RunFolder.at(target)) is None:
        checked.append((Path(target), await loop.replay(Trace.read(target), images)))
    else:
        reported = _reported(folder)
        for path in sorted({*(folder.path / "traces").glob("*.jsonl"), *reported}):
            checked.append((path, await _replay_case(path, reported, images)))
    differences = [
        {"trace": path, **asdict(each.difference)} for path, each in checked if each.difference
    ]
    summary = {
        "identical": not differences,
        "difference": next(iter(differences), None),
        "episodes": len(checked),
        "different": len(differences),
        "rendered": sum(each.rendered for _, each in checked),
        "incomplete": sum(not each.complete for _, each in checked),
    }
    return dict(loads(dumps(summary)))


def _reported(folder: RunFolder) -> dict[Path, Json]:
    """What the run's results say of each trace."""
    rows = load_rows(folder) if (folder.path / "results.jsonl").exists() else []
    return {
        folder.trace_path(row.case.id, row.repeat): {
            "id": row.case.id,
            "prediction": row.prediction,
        }
        for row in rows
        if row.cause != "not_run"
    }


async def _replay_case(
    path: Path, reported: dict[Path, Json], images: Path | None
) -> loop.Replayed:
    if not _has_a_line(path):
        missing = Difference(
            "missing_trace", 0, "the results list this episode, but it has no trace"
        )
        return loop.Replayed(missing if path in reported else None, complete=False)
    trace = Trace.read(path)
    replayed = await loop.replay(trace, images)
    if replayed.identical and path in reported:
        outcome = trace.outcome or {}
        said = prediction_of(outcome["answer"], outcome["regions"]) if "answer" in outcome else None
        held = {"id": trace.events[0].get("case", {}).get("id"), "prediction": said}
        if not trace.sealed or loads(dumps(held)) != loads(dumps(reported[path])):
            message = "results.jsonl does not say what this trace does"
            return loop.Replayed(Difference("changed_results", 0, message), trace.sealed)
    return replayed


def _has_a_line(path: Path) -> bool:
    """A crash can leave a trace without even its first line."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        return file.readline().endswith(b"\n")
    return False
