"""This module reads the truth and the predictions of a classification from a table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from gaze.core.errors import InputError
from gaze.core.util.data_files import read_data
from gaze.core.util.values import Json, shorten
from gaze.datasets import cells
from gaze.datasets.tables import Table, column_name
from gaze.scoring.case import Case

MOST_CLASSES = 200
UNCERTAIN = {"ignore": None, "positive": True, "negative": False}
"""This says what CheXpert's -1 counts as, for each choice of `--uncertain`."""
_CHEXPERT = read_data(__file__, "chexpert.toml")["labels"]
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
listed = partial(cells.texts, separators=r"\|")


def is_list(value: object) -> bool:
    """Say whether a cell lists diagnoses. Commas and semicolons can be part of a single one."""
    if isinstance(value, str):
        return "|" in value or (value.lstrip().startswith("[") and value.rstrip().endswith("]"))
    return isinstance(value, list | tuple)


def chexpert_columns(table: Table, *, has_truth: bool) -> tuple[str, ...]:
    """Return the table's CheXpert columns. A few beside another truth only describe the patient."""
    found = tuple(name for name in _CHEXPERT if column_name(name) in table.columns)
    return found if len(found) >= 5 or not has_truth else ()


def classes_among(names: Iterable[str]) -> tuple[str, ...]:
    """Return each name once, as first spelt, and sorted so that the order gives nothing away."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(column_name(name), name)
    if not 0 < len(spellings) <= MOST_CLASSES:
        raise InputError(
            f"A classification takes 1 to {MOST_CLASSES} labels, and these cases have "
            f"{len(spellings):,}. A list or a | in any diagnosis makes the file a classification."
        )
    return tuple(spellings[key] for key in sorted(spellings))


def present_in_list(row: cells.Cells, column: str, classes: Sequence[str]) -> Json | None:
    if cells.empty(row.get(column)):
        return None
    named = set(map(column_name, listed(row, column)))
    return {name: column_name(name) in named for name in classes}


def is_present(row: cells.Cells, column: str, uncertain: str) -> bool | None:
    """Say whether a label is present. As in CheXpert, an empty cell means that it is not."""
    if cells.empty(row.get(column)):
        return False
    word = (cells.text(row, column) or "").lower()
    value = _WORDS[word] if word in _WORDS else cells.number(row, column)
    if value not in (1, 0, -1):
        raise ValueError(f"{column} must be 1, 0, -1 (uncertain) or empty, not {word}")
    return UNCERTAIN[uncertain] if value == -1 else value == 1


def with_classes(cases: Sequence[Case]) -> list[Case]:
    """Make each case's single diagnosis a choice among the diagnoses of all the cases."""
    classes = classes_among(case.diagnosis for case in cases if case.diagnosis)
    return [replace(case, classes=classes) for case in cases]


def probability_columns(table: Table, classes: Iterable[str]) -> dict[str, str]:
    """Return the column that holds each label's probability, for the labels that have one."""
    forms = ("{}", "p_{}", "prob_{}", "{}_prob", "probability_{}", "{}_probability")
    spellings = ((name, form.format(column_name(name))) for name in classes for form in forms)
    return {name: column for name, column in spellings if column in table.columns}


def probabilities(
    row: cells.Cells, column: str, classes: Sequence[str], columns: Mapping[str, str]
) -> dict[str, float]:
    """Return each label's probability, from an object in `column` or from its own column."""
    given = {name: row.get(each) for name, each in columns.items()} | cells.mapping(row, column)
    if not given:  # There may be as many classes as rows, so do not go through them in vain.
        return {}
    spelt, found = {column_name(name): name for name in classes}, {}
    for name in given:
        if (value := cells.number(given, name)) is None:
            continue
        if not 0 <= value <= 1:
            raise ValueError(f"the probability of {shorten(name, 60)} is {value:g}, not 0 to 1")
        found[spelt.get(column_name(name), name)] = value
    return found
