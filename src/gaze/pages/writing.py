"""The two ways to get a report: written to a file, or shown in a notebook."""

import html
from dataclasses import dataclass, field
from pathlib import Path

from gaze.agent.result import AgenticResult
from gaze.agent.trace import Trace
from gaze.core.errors import InputError
from gaze.pages.cases import truth_beside
from gaze.pages.comparison import write_comparison
from gaze.pages.episode import episode_page
from gaze.pages.rendering import PAGE, folder_beside, is_page, save
from gaze.pages.run import write_run
from gaze.runs.run import Run, open_target


def write_report(
    target: Trace | Path | str,
    *others: Path | str,
    out: Path | str,
    max_episodes: int | None = None,
    max_drawn: int | None = None,
) -> Path:
    """Write the page of a trace, of a run, or of further runs against the first.

    The pages that a run's report leads to go into the folder `NAME-pages` beside `NAME.html`.
    `max_episodes` limits how many episodes of each run are listed and get a page. Metrics always
    count them all. `max_drawn` limits how many flat cases without a trace show their picture.
    """
    out = Path(out).absolute()
    if out.is_dir() or out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out must name a file that ends in .html, not {out}.")
    PAGE.check(out)  # It is written last, and a refusal should not leave the other pages behind.
    if max_episodes is not None and max_episodes < 1:
        raise InputError("max_episodes must be at least 1.")
    if not others and isinstance(trace := open_target(target), Trace):
        save(out, episode_page(trace, truth_beside(trace)))
        return out
    runs = [_run_at(each) for each in (target, *others)]
    if (folder := folder_beside(out)).exists() and not folder.is_dir():
        raise InputError(f"{folder} is in the way of the report's pages. Choose another --out.")
    if others:
        pages = set(write_comparison(runs, out, max_episodes))
    else:
        pages = set(write_run(runs[0], out, max_episodes, max_drawn=max_drawn)[0].values())
    # The pages of an earlier report hold its scans, and must not be passed on with this one.
    for page in folder.rglob("*.html"):
        if page not in pages and is_page(page):
            page.unlink()
    return out


def _run_at(target: Trace | Path | str) -> Run:
    if isinstance(target, Trace) or Path(target).is_file():
        raise InputError("A report is of one trace, or of one or more runs. Name a trace alone.")
    return Run.open(target)


@dataclass(frozen=True)
class NotebookPage:
    """A page in a sandboxed frame, so that it and the notebook cannot affect each other."""

    page: str = field(repr=False)
    height: int

    def _repr_html_(self) -> str:
        return (
            '<iframe title="GAZE episode" '
            'sandbox="allow-scripts allow-popups allow-popups-to-escape-sandbox" '
            f'style="width:100%;height:{self.height:d}px;border:0;border-radius:8px" '
            f'srcdoc="{html.escape(self.page)}"></iframe>'
        )


def show(episode: AgenticResult | Trace | Path | str, *, height: int = 820) -> NotebookPage:
    """Return an episode's page, which Jupyter shows as a cell's last value or with `display`."""
    trace = episode.trace if isinstance(episode, AgenticResult) else episode
    if isinstance(trace, Path | str):
        if Path(trace).is_dir():
            raise InputError(f"{trace} is a folder. Name one trace, or use gaze.write_report.")
        trace = Trace.read(trace)
    if not isinstance(trace, Trace):
        raise InputError("gaze.show takes a result that has a trace, a Trace, or a trace's path.")
    return NotebookPage(episode_page(trace, truth_beside(trace)), height)
