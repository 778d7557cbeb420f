"""The page of a run, and beside it a folder with a page for each episode."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gaze.agent.trace import Trace
from gaze.core.errors import InputError
from gaze.core.types import INFRASTRUCTURE
from gaze.core.util.values import Json
from gaze.pages import cases
from gaze.pages.cases import Truth
from gaze.pages.episode import episode_page, untraced_page
from gaze.pages.overruling import Disputed, disputed_in, overruling
from gaze.pages.rendering import folder_beside, is_page, link, render, save, stamp_of
from gaze.pages.steps import text_of
from gaze.runs.comparing import headlines
from gaze.runs.rows import ResultLine
from gaze.runs.run import Run, mask_name
from gaze.scans.readers.parts import exists
from gaze.scoring.metrics import spec_of
from gaze.scoring.metrics.specs import PER_LABEL, label_in
from gaze.scoring.prediction import Row
from gaze.scoring.waterfall import waterfall


def write_run(
    run: Run,
    out: Path,
    limit: int | None,
    comparison: Path | None = None,
    max_drawn: int | None = None,
) -> tuple[dict[Path, Path], list[Disputed]]:
    """Write the pages. Return them by trace, and the disputes that `comparison` shows too."""
    rows = [episode.row for episode in run.episodes(limit)]
    truths = [cases.truth_of(row, cases.is_outlined(run)) for row in rows]
    names = list(dict.fromkeys(name for truth in truths for name in truth.scores))
    pages, lines, by = {}, [], cases.scored_by(run)
    has_findings = any(row.prediction and row.prediction.findings for row in rows)
    by_a_model = run.has_traces or bool(run.summary["usage"]["total_tokens"])
    # The episodes' pages are all in one folder, so they lead back by the same links.
    any_page = folder_beside(out) / "episode.html"
    back = {"run": link(out, any_page), "comparison": comparison and link(comparison, any_page)}
    for at, (row, truth) in enumerate(zip(rows, truths, strict=True)):
        draws = max_drawn is None or at < max_drawn or row.case.lesions is not None
        trace = run.trace_path(row.case.id, row.repeat)
        pages[trace] = page = any_page.with_stem(trace.stem)
        _write_episode(run, row, truth, page, back, draws or run.has_traces)
        cells = (
            (cases.label_of(row.case.id, row.repeat), link(page, out)),
            row.cause or "answered",
            cases.asked(row.case),
            cases.expected(row.case),
            cases.said(row),
            *cases.rounded(truth.scores, names),
            len(row.prediction.findings) if row.prediction and has_findings else None,
            *((len(row.tools), row.usage.total_tokens) if by_a_model else (None, None)),
        )
        lines.append((cells, _tags(row, truth, by)))
    disputed = list(disputed_in(run, rows, pages))
    revisions = run.summary.get("revisions", {})
    html = render(
        "run",
        title=run.name,
        comparison_link=comparison and link(comparison, out),
        origin=run.stored.origin,
        by_a_model=by_a_model,
        summary=run.summary,
        headlines=headlines(run.summary["metrics"]),
        settings={name: text_of(each) for name, each in run.stored.settings.items()},
        revised=[n for n in run.summary["metrics"] if revisions.get(n, 1) != spec_of(n).revision],
        cases=cases.table(_columns(names), lines),
        overruling=overruling(disputed, out),
        by=by,
        waterfall=waterfall(run.rows),
        of_labels=list(filter(label_in, run.summary["metrics"])),
        per_label=PER_LABEL,
        infrastructure=INFRASTRUCTURE,
    )
    save(out, html)
    return pages, disputed


def _write_episode(run: Run, row: Row, truth: Truth, page: Path, back: Json, draws: bool) -> None:
    """Write an episode's page, unless one that was made from the same things is already there."""
    trace = run.trace_path(row.case.id, row.repeat)
    source = trace if run.has_traces else run.path / mask_name(row)
    digest = hashlib.sha256(source.read_bytes() if source.is_file() else b"").hexdigest()
    at_hand = draws and list(map(exists, row.case.images))
    stamp = stamp_of(digest, ResultLine.of(row), run.settings.model, at_hand, truth, back)
    if not is_page(page, stamp):
        truth, html = replace(truth, study=run.truth_of(truth.case)), None
        if trace.is_file():
            with suppress(InputError):  # A crash can leave a trace without even its first line.
                html = episode_page(Trace.read(trace), truth, back=back, stamp=stamp)
        save(page, html or untraced_page(run, row, truth, draws, back=back, stamp=stamp))


def _columns(scores: Sequence[str]) -> list[Json]:
    return [
        cases.column("Case", "link"),
        cases.column("Outcome", "status"),
        cases.column("Question", "passage"),
        cases.column("Truth"),
        cases.column("Model"),
        *cases.score_columns(scores, "score"),
        cases.column("Findings", "number"),
        cases.column("Calls", "number", "Tool calls"),
        cases.column("Tokens", "number"),
    ]


def _tags(row: Row, truth: Truth, by: Sequence[str]) -> list[str]:
    outcome = ["answered"] if row.prediction else ["failed", f"failed: {row.cause}"]
    errors = {
        "map30": "lesion missed" if row.case.boxes else "false alarm",
        "top1": "wrong diagnosis",
        "accuracy": "wrong answer",
        "lesion_sensitivity": "lesion missed",
    }
    wrong = [tag for name, tag in errors.items() if row.prediction and truth.scores.get(name) == 0]
    tools = [f"used {name}" for name in dict.fromkeys(row.tools)] or ["used no tool"]
    return [*outcome, *wrong, *cases.subgroups_of(row.case, by), *tools]
