"""Each row of a user's table becomes a case, or a list of its faults."""

import os
from collections.abc import Sequence
from functools import cache, partial
from string import ascii_uppercase

from gaze.core.findings import Finding
from gaze.core.geometry import Size
from gaze.core.util.values import Json, freeze, shorten
from gaze.datasets import cells, labels
from gaze.datasets.cells import Faults
from gaze.datasets.own_columns import TEXTS, CaseOptions, Columns, read_mask_labels
from gaze.datasets.reports import report_values
from gaze.datasets.tables import Table, column_name
from gaze.datasets.tasks import TRUTH_OF
from gaze.scans.readers.parts import exists
from gaze.scoring.case import Case


class RowReader(Columns):
    def __init__(self, options: CaseOptions, table: Table, folder: str, is_layout: bool) -> None:
        super().__init__(options, table, is_layout)
        self.folder, self.exists, self.seen = folder, cache(exists), dict[str, int]()
        several = self.lists or bool(self.label_columns)
        self.reads_labels = several and bool(self.classes)
        self.texts = [c for c in TEXTS if c in table.columns and not (several and c == "diagnosis")]
        self.reads_reports = "report" in self.tasks or options.tasks == ("report",)
        self.hidden = {column for name, column in TRUTH_OF.items() if name not in self.tasks}
        self.hidden |= set() if options.with_history else {"history", "prior_report"}
        self.hidden |= set() if self.asks else {"question", "answer", "choices"}
        tasks = tuple(name for name in self.tasks if not (self.classes and name == "diagnosis"))
        context = {"tasks": tasks} | ({"target": self.target} if self.target else {})
        self.context = freeze(context) if tasks else None

    def _present(self, row: Json, faults: Faults) -> Json | None:
        if not self.label_columns:
            read = partial(labels.present_in_list, classes=self.classes)
            return faults.read(read, row, "diagnosis")
        is_present = partial(labels.is_present, uncertain=self.options.uncertain)
        whole = dict.fromkeys(map(column_name, self.classes)) | row
        found = {name: faults.read(is_present, whole, column_name(name)) for name in self.classes}
        return {name: each for name, each in found.items() if each is not None}

    def case(self, number: int, row: Json) -> Case:
        faults = Faults()
        values: Json = {name: faults.read(cells.text, row, name) for name in self.texts}
        if self.reads_reports:
            values |= report_values(row, self._path, faults)
        if self.reads_labels:
            values["present"] = self._present(row, faults)
        if self.kept or self.prompted:
            values["columns"] = {
                name: shorten(cells.any_text(row, name), 200) for name in self.kept
            }
            values["columns"] |= {name: cells.any_text(row, name) for name in self.prompted}
        values["id"] = faults.identify(values.get("id"), number, self.seen)
        findings = faults.read(cells.findings, row, "boxes")
        values["labels"] = faults.read(cells.texts, row, self.names_column) or ()
        if "localization" in self.tasks:
            values["findings"], values["localised"] = findings or (), findings is not None
            values |= self._masks(row, faults) if self.has_masks else {}
        if "response" in self.tasks:
            values["response"] = faults.read(cells.response, row, "response")
        values["size"] = _checked_size(row, findings or (), faults)
        values["choices"] = faults.read(cells.texts, row, "choices") or ()
        values["exclude"] = faults.read(cells.references, row, "exclude") or ()
        for name in self.hidden.intersection(values):
            del values[name]
        if self.asks:
            self._check_question(values, faults)
        values["images"] = self._images(row, values, faults)
        values["visits"] = _checked_visits(row, len(values["images"]), faults)
        faults.check()
        return Case(**values, classes=self.classes, context=self.context)

    def _masks(self, row: Json, faults: Faults) -> Json:
        if self.new_only:
            if (new := row.get("new_lesions")) in ([], "[]"):
                return {"new_only": True, "lesions": ()}
            if cells.empty(new):
                fix = "Give a mask, or [] for none"
                faults.append(f"it has no new_lesions, unlike other rows. {fix}")
                return {}
            row = {"challenge": "msseg-2"} | row | {"mask": new}
        if not (names := faults.read(cells.file_names, row, "mask")):
            if cells.empty(row.get("boxes")):
                faults.append("it has no mask, unlike other rows. Give one, or [] as its boxes")
            return {}
        paths, given = list(map(self._path, names)), self.options
        faults.extend(f"the mask {path} does not exist" for path in paths if not self.exists(path))
        chosen = given.mask_labels or faults.read(read_mask_labels, row, "mask_labels") or ()
        challenge = given.challenge or faults.read(cells.text, row, "challenge")
        rules = {"min_lesion_ml": given.min_lesion_ml, "challenge": challenge}
        return {"mask": paths, "mask_labels": chosen, "new_only": self.new_only or None} | rules

    def _check_question(self, values: Json, faults: Faults) -> None:
        answer, choices = values.get("answer"), values["choices"]
        if not values.get("question") and self.options.check_images:
            if answer:
                faults.append("it has an answer but no question")
            elif not self.tasks and self.options.reads_truth:
                faults.append("it has no question")
        if answer and choices:
            named = dict(zip(ascii_uppercase.lower(), choices, strict=False))
            named |= {choice.casefold(): choice for choice in choices}
            values["answer"] = named.get(answer.casefold())
            if values["answer"] is None:
                faults.append(f"its answer {shorten(answer, 60)!r} is not one of its choices")

    def _images(self, row: Json, values: Json, faults: Faults) -> list[str]:
        names = faults.read(cells.file_names, row, self.image_column) or ()
        paths = [self._path(name) for name in names]
        if not self.options.check_images:
            return paths
        for name, path in zip(names, paths, strict=True):
            if "://" in name:
                faults.append(f"the image {name} is a link. Download it, and give its path")
            elif not self.exists(path):
                faults.append(f"the image {path} does not exist")
        if not names:
            in_words = values.get("question") or values.get("history")
            if not in_words or any(map(values.get, ("caption", "report", "localised"))):
                faults.append("it has no image")
            elif self.pictured and row.get(self.image_column) not in ([], "[]"):
                faults.append("it has no image, unlike other rows. Write [] if that is meant")
        return paths

    def _path(self, name: str) -> str:
        # Strings, because `Path` would take longer than all else that is done to a row.
        name = os.path.expanduser(name.replace("\\", "/"))  # noqa: PTH111
        return os.path.normpath(os.path.join(self.folder, name))  # noqa: PTH118


def _checked_visits(row: Json, images: int, faults: Faults) -> tuple[str, ...]:
    visits = faults.read(cells.short_names, row, "visits") or ()
    if visits and len(visits) != images:
        faults.append(f"it has {len(visits)} visits for {images} images")
    elif not visits and 1 < images == len(Faults().read(cells.short_names, row, "visit") or ()):
        faults.append("its column 'visit' has one for each image, so name it 'visits'")
    return visits


def _checked_size(row: Json, findings: Sequence[Finding], faults: Faults) -> Size | None:
    before = len(faults)
    width = faults.read(cells.number, row, "width")
    height = faults.read(cells.number, row, "height")
    if width and height and min(width, height) >= 1 and not (width % 1 or height % 1):
        size = int(width), int(height)
        for box in (each.box for each in findings if each.place is None):
            if box[0] >= width or box[1] >= height or min(box[2:]) <= 0:
                faults.append(f"the box {list(box)} is outside the {size[0]}x{size[1]} image")
        return size
    if (width, height) != (None, None) and len(faults) == before:
        faults.append("width and height must both be whole numbers of pixels")
    return None
