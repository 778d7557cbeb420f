"""Showing an episode in a notebook."""

import html
from dataclasses import dataclass, field
from pathlib import Path

from gaze.agent.result import AgenticResult
from gaze.agent.trace import Trace
from gaze.core.errors import InputError
from gaze.pages.cases import truth_beside
from gaze.pages.episode import episode_page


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
