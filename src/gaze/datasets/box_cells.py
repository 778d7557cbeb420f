"""This module reads the findings in a table's cell of boxes."""

from dataclasses import replace

from gaze.core.findings import Finding
from gaze.datasets import cells
from gaze.scoring.written_boxes import read_location


def findings(row: cells.Cells, column: str, *, flat: bool = False) -> list[Finding] | None:
    """Return a finding for each box, or `None` for an empty cell. A `flat` box may have no area."""
    if (listed := cells.box_list(row, column)) is None:
        return None
    written = map(read_location, listed)
    return [Finding(replace(each, box=cells.box(each.box, column, flat))) for each in written]
