"""A cases file gives a report as text, as a text file, or in `findings` and `impression`."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gaze.core.report import Report
from gaze.core.report_headings import SCORED, headed_parts
from gaze.core.util.files import read_text
from gaze.core.util.values import Json
from gaze.datasets import cells
from gaze.datasets.cells import Faults
from gaze.datasets.tables import Table

_FILE = re.compile(r"[^\n]{0,250}\S\.(?:(txt|md)|pdf|docx?|rtf|xml|json|html?|dcm)", re.IGNORECASE)


def join_sections(table: Table) -> None:
    """Make `findings` and `impression` the column `report`, so that no prompt can quote them."""
    if "impression" in table.columns:
        for _, row in table.rows:
            row["report"] = cells.report({"impression": None} | row, "report")
        parts = ("findings", "impression", "report")
        table.columns = [*(each for each in table.columns if each not in parts), "report"]


def report_values(row: Json, path_of: Callable[[str], str], faults: Faults) -> Json:
    """Return a case's `report`, `prior_report` and `history`, which may be the report's own."""
    read = partial(text_or_file, path_of=path_of)
    values = {name: faults.read(read, row, name) for name in ("report", "prior_report")}
    report = Report.read(values["report"] or "")
    if values["report"] and not report.body:
        faults.append("its report has neither findings nor an impression")
    history = cells.any_text(row, "history") or cells.any_text(row, "indication")
    # A table may have been split badly, or have the same text in two columns.
    if history == values["report"]:
        history = ""
    elif any(kind in SCORED for kind, _ in headed_parts(f"Indication: {history}")):
        history = Report.read(f"Indication: {history}").indication
    if values["prior_report"] == values["report"]:
        values["prior_report"] = None
    return values | {"history": history or report.indication or None}


def text_or_file(row: cells.Cells, column: str, path_of: Callable[[str], str]) -> str | None:
    text = cells.report({column: row[column]}, column)
    if text is None or not (named := _FILE.fullmatch(text)):
        return text
    if not named[1]:
        raise ValueError(f"the report {text} is not a text file. Save it as .txt")
    if not (path := Path(path_of(text))).is_file():
        raise ValueError(f"the report {path} does not exist")
    return read_text(path)
