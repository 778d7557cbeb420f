"""The cases that two runs score differently: a table of all, and each one side by side."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from gaze.agent.trace import Trace
from gaze.core.errors import InputError
from gaze.core.util.values import Json, dumps
from gaze.pages import cases
from gaze.pages.episode import traced_gallery
from gaze.pages.figures import Figure
from gaze.pages.rendering import folder_beside, link, render, save
from gaze.pages.untraced import stand_in
from gaze.runs.arms import ARMS
from gaze.runs.run import Run
from gaze.scoring.prediction import Row
from gaze.scoring.summary import pair_up

_PICTURED = 4
"""How many of the largest gains, and of the largest losses, are on the comparison's own page."""


@dataclass(frozen=True)
class _Change:
    """An episode for which the scores of two runs differ, in the digits that are shown."""

    rows: tuple[Row, Row]
    scores: tuple[dict[str, float], dict[str, float]]
    differences: dict[str, float]

    @property
    def gains(self) -> list[float]:
        """The differences that are not zero, signed so that a positive one is for the better."""
        return [each * cases.better_sign(name) for name, each in self.differences.items() if each]

    @property
    def direction(self) -> str:
        return "better" if min(self.gains) > 0 else "worse" if max(self.gains) < 0 else "mixed"


@dataclass(frozen=True)
class ChangedCases:
    runs: tuple[Run, Run]
    names: tuple[str, str]
    out: Path
    """The comparison's page."""
    episodes: Mapping[Path, Path]
    """The page of each episode that is listed, under its trace's path."""

    def write(self, limit: int | None, pictures: dict[str, Json]) -> tuple[Json, list[Path]]:
        """Write a page for each change, the largest first.

        Return what the comparison's page shows of them, and their paths. The scans that it shows
        are added to `pictures`.
        """
        changes = sorted(self._changes(), key=lambda change: -sum(map(abs, change.gains)))
        listed = changes[:limit]
        pages = list(map(self._page_of, listed))
        for at, (change, page) in enumerate(zip(listed, pages, strict=True)):
            own: dict[str, Json] = {}
            card = self._card(change, page, own)
            beside = [pages[n].name if 0 <= n < len(pages) else None for n in (at - 1, at + 1)]
            facts: Json = {"position": at + 1, "count": len(pages), "beside": beside}
            back = link(self.out, page)
            html = render("pair", title=card["name"], card=card, pictures=own, back=back, **facts)
            save(page, html)
        ways = {w: [c for c in changes if c.direction == w] for w in ("better", "worse", "mixed")}
        largest = (change for way in ("better", "worse") for change in ways[way][:_PICTURED])
        return {
            "changed": {way: len(each) for way, each in ways.items()},
            "cards": [self._card(change, self.out, pictures) for change in largest],
            "table": self._table(listed),
        }, pages

    def _changes(self) -> Iterator[_Change]:
        outlined = [cases.is_outlined(run) for run in self.runs]
        for one, other in pair_up(*(run.rows for run in self.runs)):
            if (one.prediction, one.scores) == (other.prediction, other.scores):
                continue
            before, after = (each.scores for each in map(cases.truth_of, (one, other), outlined))
            shown = [{n: round(v, cases.DIGITS) for n, v in s.items()} for s in (before, after)]
            moved = {n: shown[1][n] - shown[0][n] for n in before if n in after}
            if any(moved.values()):
                yield _Change((one, other), (before, after), moved)

    def _page_of(self, change: _Change) -> Path:
        row = change.rows[0]
        digest = hashlib.sha256(dumps([self.names[1], row.case.id, row.repeat])).hexdigest()
        return folder_beside(self.out) / f"change-{digest[:16]}.html"

    def _side(self, change: _Change, at: int, source: Path) -> Json:
        run, row = self.runs[at], change.rows[at]
        page, arm = self.episodes.get(run.trace_path(row.case.id, row.repeat)), run.settings.arm
        return {
            "run": self.names[at],
            "said": f"failed: {row.cause}" if row.cause else cases.said(row) or "answered",
            "failed": row.prediction is None,
            "withheld": arm in ARMS and ARMS[arm].withhold == "scan",
            "link": page and link(page, source),
            "scores": change.scores[at],
        }

    def _card(self, change: _Change, source: Path, pictures: dict[str, Json]) -> Json:
        case = change.rows[0].case
        return {
            "name": cases.label_of(case.id, change.rows[0].repeat),
            "question": cases.asked(case),
            "truth": cases.expected(case),
            "direction": change.direction,
            "moved": [name for name, each in change.differences.items() if each],
            "sides": [
                self._side(change, at, source) | {"figures": _scans(run, change.rows[at], pictures)}
                for at, run in enumerate(self.runs)
            ],
        }

    def _table(self, changes: list[_Change]) -> Json:
        by = cases.scored_by(self.runs[0])
        scores = list(dict.fromkeys(name for change in changes for name in change.differences))

        columns = [
            cases.column("Case", "link", "Opens it side by side"),
            cases.column("Change", "status"),
            cases.column("Question", "passage"),
            cases.column("Truth"),
            *(cases.column(name, "link") for name in self.names),
            *cases.score_columns(scores, "change"),
        ]
        lines = []
        for change in changes:
            row, sides = change.rows[0], (self._side(change, at, self.out) for at in (0, 1))
            cells = (
                (cases.label_of(row.case.id, row.repeat), link(self._page_of(change), self.out)),
                change.direction,
                cases.asked(row.case),
                cases.expected(row.case),
                *((side["said"], side["link"]) for side in sides),
                *cases.rounded(change.differences, scores),
            )
            lines.append((cells, [change.direction, *cases.subgroups_of(row.case, by)]))
        return cases.table(columns, lines)


def _scans(run: Run, row: Row, pictures: dict[str, Json]) -> list[Figure]:
    """Return the planes through the largest true lesion, or else the first slice with a box."""
    with suppress(OSError, InputError):
        study, trace = run.truth_of(row.case), run.trace_path(row.case.id, row.repeat)
        if trace.is_file():
            gallery = traced_gallery(Trace.read(trace).record, row.case, study)
        else:
            gallery = stand_in(run, row, study, draws=True)[1]
        if study and study.pictures:
            figures = [gallery.lesion_slice(each, study.images) for each in study.pictures[:3]]
        else:
            figures = list(map(gallery.whole_slice, gallery.places()[:1]))
        pictures |= {each.picture: gallery.pictures.get(each.picture, {}) for each in figures}
        boxes = ("predicted", "true")
        return [replace(f, marks=[m for m in f.marks if m.kind in boxes]) for f in figures]
    return []
