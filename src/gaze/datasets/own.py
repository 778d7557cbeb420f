"""A user's own cases come from a table, or from a folder in a known layout."""

from itertools import compress
from pathlib import Path

from gaze.agent.processor.default_task import WHAT_COUNTS
from gaze.core.errors import InputError
from gaze.core.util.values import shorten
from gaze.datasets import cells, image_labels
from gaze.datasets.base import CaseTask
from gaze.datasets.layouts import FoundCases, find_layout
from gaze.datasets.lookup import OWN_CASES
from gaze.datasets.own_columns import COLUMNS, CaseOptions
from gaze.datasets.own_rows import RowReader
from gaze.datasets.reports import join_sections
from gaze.datasets.tables import Table
from gaze.datasets.tasks import TRUTH_OF, reading_task
from gaze.scans.masks.challenges import challenge_named, challenge_of
from gaze.scoring.case import Case
from gaze.scoring.lesions.parts import LEAST_ML
from gaze.scoring.subgroups import UNUSED

_TARGETS = {"BraTS": "the whole of each tumour, with its oedema and any necrosis"}
"""What a layout's masks cover, where that is more than a reader might box."""


class OwnCases(CaseOptions):
    name = OWN_CASES

    def load(self, data: Path | None) -> list[Case]:
        if data is None:
            raise InputError("Name the file that holds the cases.")
        found = find_layout(data) if data.is_dir() else None
        table = Table(data, "id", (*COLUMNS, "labels"), rows=found.rows if found else None)
        return self.cases_in(table, found)

    def cases_in(self, table: Table, found: FoundCases | None = None) -> list[Case]:
        data = table.path
        _keep_split(table, self.split)
        if "report" in self.tasks:
            join_sections(table)
        for _, row in () if self.reads_truth else table.rows:
            row.update(dict.fromkeys(row.keys() & {"answer", "mask", *TRUTH_OF.values()}))
        folder = Path(self.image_dir or data.parent).expanduser().absolute()
        reader = RowReader(self, table, str(folder), is_layout=found is not None)
        if self.template and self.reads_truth and "report" not in reader.tasks:
            raise InputError(f"--template is for reports, and none is asked for of {data}.")
        unused = shorten(", ".join(c for c in reader.others if c not in reader.prompted), 200)
        notes = [unused and f"{UNUSED}{unused}."]
        notes += [image_labels.NOT_SENT] * ("labels" in reader.others and not reader.has_names)
        if found is not None:
            notes = [f"Read as {found.layout}.", found.note or ""]
            reader.target = reader.target or (
                None if self.mask_labels else _TARGETS.get(found.layout)
            )
        if reader.label_columns:
            counted = "is left out" if self.uncertain == "ignore" else f"is {self.uncertain}"
            notes.append(f"An uncertain label (-1) {counted}, and an empty one is negative.")
        cases = table.convert(reader.case)
        notes += dict.fromkeys(_lesion_note(case) for case in cases if case.mask)
        self.note = " ".join(filter(None, notes)) or None
        return cases

    def task(self, case: Case) -> CaseTask:
        context = case.context or {}
        tasks = context.get("tasks", ())
        is_vague = "localization" in tasks and not context.get("target")
        return reading_task(case, tasks, WHAT_COUNTS if is_vague else None, self.template)


def _keep_split(table: Table, split: str | None) -> None:
    if split is None:
        return
    table.require("split")
    names = [cells.any_text(row, "split") for _, row in table.rows]
    table.rows = list(compress(table.rows, (name.lower() == split.lower() for name in names)))
    if not table.rows:
        found = shorten(", ".join(dict.fromkeys(names)), 200)
        raise InputError(f"{table.path} has no case in the split {split!r}. It has: {found}.")


def _lesion_note(case: Case) -> str:
    name = case.challenge or challenge_of(Path(case.masks[0]))
    if case.min_lesion_ml is None and challenge_named(name).above_mm3 is not None:
        return f"Lesions are defined as in the challenge {name}."
    least = LEAST_ML if case.min_lesion_ml is None else case.min_lesion_ml
    return f"In a volume, a lesion is a connected part of at least {least:g} mL."
