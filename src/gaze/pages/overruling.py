"""Find where a model's answer went against its specialists, and who was right."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path

from gaze.agent.setup import SPECIALIST_ONLY
from gaze.agent.trace import Record, Trace
from gaze.agent.trace.events import ToolRan
from gaze.core.errors import InputError
from gaze.core.findings import Finding
from gaze.core.util.values import Json
from gaze.pages import cases
from gaze.pages.rendering import link
from gaze.runs.rows import scores_of
from gaze.runs.run import Run
from gaze.runs.specialist_only import diagnoses_in, lesions_in
from gaze.scoring.finding_votes import SAME_IOU, overlap
from gaze.scoring.metrics.boxes import ious_of
from gaze.scoring.metrics.labels import calls_of
from gaze.scoring.prediction import Row, prediction_of
from gaze.scoring.text.matching import diagnosis_matches

_Dispute = tuple[str, str, str, str | None]
"""What it is about, what the specialist and the model said, and who was right, if that is known."""
_RIGHT: dict[object, str] = {
    (1, 0): "specialist",
    (0, 1): "model",
    (1, 1): "both",
    (0, 0): "neither",
}
_COLUMNS = ("About", "Specialist", "Model", "Truth", "Right")


@dataclass(frozen=True)
class Disputed:
    """An episode with its page. Its `disputes` are `None` unless the model had an opinion."""

    row: Row
    page: Path
    disputes: list[_Dispute] | None


def disputed_in(run: Run, rows: Sequence[Row], pages: Mapping[Path, Path]) -> Iterator[Disputed]:
    """Yield every episode, if the run's model had a specialist. `pages` are under their traces."""
    if not run.stored.settings.get("specialists") or run.settings.arm == SPECIALIST_ONLY:
        return
    for row in rows:
        trace, disputes = run.trace_path(row.case.id, row.repeat), None
        with suppress(InputError, OSError):  # A crash can leave a trace that cannot be read.
            disputes = _disputes(run, row, Trace.read(trace).record)
        yield Disputed(row, pages[trace], disputes)


def overruling(episodes: Sequence[Disputed], source: Path) -> Json | None:
    """Return the table of the disputes, as it is shown on the page `source`."""
    lines, counts = [], Counter[str](episodes=len(episodes))
    for each in episodes:
        counts.update(consulted=each.disputes is not None, overruled=bool(each.disputes))
        for about, theirs, ours, right in each.disputes or ():
            counts.update([right or "unknown"])
            case = cases.label_of(each.row.case.id, each.row.repeat), link(each.page, source)
            cells = case, about, theirs, ours, cases.expected(each.row.case), right
            lines.append((cells, [f"{right} right"] if right else []))
    columns = [cases.column("Case", "link"), *map(cases.column, _COLUMNS)]
    return {"counts": counts, "table": cases.table(columns, lines)} if episodes else None


def _disputes(run: Run, row: Row, record: Record) -> list[_Dispute] | None:
    """Return `None` unless the model had an opinion, and gave an answer."""
    given = (ran for ran in record.all(ToolRan) if "specialist" in ran.metadata and not ran.error)
    results = list({(ran.call.name, ran.metadata["image"]): ran for ran in given}.values())
    if not (results and (ours := row.prediction)):
        return None
    lesions = [each.placed_on(record.start.images) for ran in results for each in lesions_in(ran)]
    theirs = prediction_of(diagnoses_in(results, row.case), lesions)
    alone = run.matched(replace(row, prediction=theirs))
    classifies = any(ran.metadata["scores"] for ran in results)
    disputes = list(_on_classes(alone, row)) if classifies else []
    if any(ran.metadata["localises"] for ran in results) and "findings" in (ours.raw or {}):
        for name, kind in _unshared(alone, ours.findings):
            right = {"hit": "specialist", "false": "model"}.get(kind)
            disputes.append((name, "found", "left out", right))
        for name, kind in _unshared(row, lesions):
            right = {"hit": "model", "false": "specialist"}.get(kind)
            disputes.append((name, "not found", "added", right))
    return disputes


def _on_classes(alone: Row, row: Row) -> Iterator[_Dispute]:
    if row.case.present is not None:
        before, after = calls_of([alone, row])
        for label, (true, said, _) in before.items():
            if said is not None and after[label].said == (not said):
                words = ("present", "absent") if said else ("absent", "present")
                yield label, *words, "specialist" if said == true else "model"
        return
    first = [
        r.prediction.diagnoses[0] for r in (alone, row) if r.prediction and r.prediction.diagnoses
    ]
    if first[1:] and not any(diagnosis_matches(*p, row.matching) for p in permutations(first, 2)):
        scores = tuple(scores_of(each).get("top1") for each in (alone, row))
        yield "diagnosis", first[0], first[1], _RIGHT.get(scores)


def _unshared(row: Row, others: Sequence[Finding]) -> Iterator[tuple[str, str]]:
    """Name each finding that touches no other, with what the truth makes of it."""
    said, case = row.prediction, row.case
    assert said is not None
    for at, finding in enumerate(said.findings):
        if any(overlap(finding, each) for each in others):
            continue
        kind = "unknown"
        if case.lesions is not None and said.match:
            kind = said.match.claims[at].kind
        elif case.boxes is not None:
            kind = "hit" if max(ious_of(case, said, at), default=0) >= SAME_IOU else "false"
        place = "" if finding.location.slice is None else f" on slice {finding.location.slice}"
        name = f"{finding.label or 'finding'} at {list(map(round, finding.box))}{place}"
        yield name, kind
