"""The columns that a user's table has, and the options given with it, choose the task."""

import math
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from gaze.agent.processor.reporting import Template, read_template
from gaze.core.errors import InputError
from gaze.core.util.values import Json, shorten
from gaze.datasets import cells, image_labels, labels
from gaze.datasets.base import Benchmark
from gaze.datasets.tables import Table, column_name
from gaze.datasets.tasks import OWN_TASKS, TRUTH_OF, read_tasks, write_tasks
from gaze.scans.masks.challenges import challenge_named

TEXTS = ("id", "question", "answer", "history", "caption", "diagnosis", "group")
COLUMNS = (
    *(*TEXTS, "image", "images", "image_labels", "visits", "width", "height"),
    *("choices", "exclude", "boxes", "mask", "mask_labels", "challenge", "report", "prior_report"),
    *("response", "new_lesions"),
)
_IMAGE_NAME = re.compile(r"\S\.(png|jpe?g|tiff?|bmp|webp|dcm|nii|nii\.gz)\s*$", re.IGNORECASE)
_NEW_LESIONS = "each lesion of the newest visit that was not there before"


class CaseOptions(Benchmark):
    """These options say how a user's table is read."""

    reads_truth = True
    prompt_columns: Collection[str] | None = ()
    """Those that a user's prompt names, which are kept whole. `None` is all."""

    def __init__(
        self,
        task: str = "all",
        with_history: bool = True,
        image_dir: Path | str | None = None,
        check_images: bool = True,
        label_columns: str | Sequence[str] = (),
        uncertain: str = "ignore",
        mask_labels: str | Sequence[str | int] = (),
        min_lesion_ml: float | None = None,
        target: str | None = None,
        challenge: str | None = None,
        template: Template | None = None,
        split: str | None = None,
    ) -> None:
        challenge_named(challenge)
        if min_lesion_ml is not None and not 0 <= min_lesion_ml < math.inf:
            raise InputError(f"--min-lesion-ml must be 0 or more, not {min_lesion_ml}.")
        self.mask_labels = read_mask_labels({"given": mask_labels}, "given")
        self.min_lesion_ml, self.target, self.challenge = min_lesion_ml, target, challenge
        self.classifies = task == "classification"
        self.tasks = read_tasks("diagnosis" if self.classifies else task, OWN_TASKS)
        self.template, self.split = read_template(template), split
        self.with_history, self.uncertain = with_history, uncertain
        named = label_columns.split(",") if isinstance(label_columns, str) else label_columns
        self.label_columns = tuple(filter(None, map(str.strip, named)))
        if uncertain not in labels.UNCERTAIN:
            raise InputError(f"--uncertain takes {', '.join(labels.UNCERTAIN)}; not {uncertain!r}.")
        self.image_dir, self.check_images = image_dir, check_images

    def options(self) -> Json:
        task = "classification" if self.classifies else write_tasks(self.tasks, OWN_TASKS)
        options: Json = {"task": task, "with_history": self.with_history}
        if self.label_columns:
            options["label_columns"] = ",".join(self.label_columns)
        for name in ("mask_labels", "min_lesion_ml", "target", "challenge", "template", "split"):
            options |= {} if (value := getattr(self, name)) in (None, ()) else {name: value}
        return options if self.uncertain == "ignore" else options | {"uncertain": self.uncertain}


class Columns:
    """This says what a table asks of every case, and refuses one that asks nothing."""

    def __init__(self, options: CaseOptions, table: Table, is_layout: bool) -> None:
        self.options = options
        filled = {name for name in table.columns if name in COLUMNS and table.is_filled(name)}
        if {"image", "images"} <= filled:
            raise InputError(f"{table.path} has both 'image' and 'images'. Keep one.")
        self.image_column = "images" if "images" in filled else "image"
        self.pictured = self.image_column in filled
        if not self.pictured and options.check_images:
            _refuse_misnamed_images(table)
        if "response" in filled and not self._holds_responses(table):
            filled.remove("response")
        self.new_only = "new_lesions" in filled and options.reads_truth
        if self.new_only and filled & {"mask", "boxes"}:
            raise InputError(
                f"{table.path} has 'new_lesions' and masks or boxes. Score each apart."
            )
        self.has_masks = "mask" in filled or self.new_only
        self.target = options.target or (_NEW_LESIONS if self.new_only else None)
        filled |= {"boxes"} if self.has_masks else set()
        self._find_classes(table, filled)
        filled |= {"diagnosis"} if self.classes else set()
        self.has_names = "image_labels" in filled
        named_by_labels = not self.has_names and (
            is_layout or image_labels.names_images(table, self.image_column)
        )
        self.names_column = "labels" if named_by_labels else "image_labels"
        used = {"", self.names_column, *COLUMNS, *map(column_name, self.label_columns)}
        used -= {"response"} - filled
        used |= {"indication"} if "report" in filled else set()
        self.others = [column for column in table.columns if column not in used]
        self.kept = [c for c in self.others if any(table.readable(cells.text, c))]
        named = options.prompt_columns
        self.prompted = self.kept if named is None else [c for c in self.others if c in named]
        # Every case is asked for the same things, or its prompt would tell what its truth holds.
        self.tasks = tuple(name for name in options.tasks if TRUTH_OF[name] in filled)
        self.asks = options.tasks == OWN_TASKS
        if options.reads_truth:
            self._check_truth(table, filled)

    def _check_truth(self, table: Table, filled: set[str]) -> None:
        absent = [name for name in self.options.tasks if name not in self.tasks]
        if absent and not self.asks:
            needs = f"--task {absent[0]} needs the column {TRUTH_OF[absent[0]]!r}"
            raise InputError(f"{needs}, and {table.path} has nothing in it.")
        if not self.tasks and not filled & {"question", "answer"}:
            raise InputError(
                f"{table.path} has nothing to ask or score. Fill in question and answer, caption, "
                "report, diagnosis, boxes, mask or response. "
                f"Its columns are: {shorten(', '.join(table.columns), 200)}. "
                "`gaze batch` reads cases that have no truth."
            )

    def _holds_responses(self, table: Table) -> bool:
        """A column `response` is just a column if it has no category, or each case is one file."""
        named = (names or () for names in table.readable(cells.file_names, self.image_column))
        all_single = all(len(names) == 1 and _IMAGE_NAME.search(names[0]) for names in named)
        return not all_single and any(table.readable(cells.response, "response"))

    def _find_classes(self, table: Table, filled: set[str]) -> None:
        """Find the labels of a classification, which takes the place of the free diagnosis."""
        self.label_columns: tuple[str, ...] = ()
        self.classes: tuple[str, ...] = ()
        self.lists = any(labels.is_list(row.get("diagnosis")) for _, row in table.rows)
        if "diagnosis" not in self.options.tasks or not self.options.reads_truth:
            return
        has_truth = bool(filled & {"question", "answer", *TRUTH_OF.values()})
        self.label_columns = self.options.label_columns
        if not self.label_columns and "diagnosis" not in filled:
            self.label_columns = labels.chexpert_columns(table, has_truth=has_truth)
        if self.label_columns:
            table.require(*map(column_name, self.label_columns))
            self.classes = labels.classes_among(self.label_columns)
        elif "diagnosis" in filled and (self.lists or self.options.classifies):
            cell_lists = table.readable(labels.listed, "diagnosis")
            self.classes = labels.classes_among(name for each in cell_lists for name in each or ())


def _refuse_misnamed_images(table: Table) -> None:
    """Refuse a misnamed column of images, or the questions would be scored without them."""
    for column, value in table.rows[0][1].items():
        if column not in COLUMNS and isinstance(value, str) and _IMAGE_NAME.search(value):
            raise InputError(
                f"{table.path} has no column 'image', but {column!r} names images. "
                "Rename it to 'image', or remove it to ask without them."
            )


def read_mask_labels(row: cells.Cells, column: str) -> tuple[str | int, ...]:
    names = cells.short_names(row, column)
    return tuple(int(name) if name.isdecimal() else name for name in names)
