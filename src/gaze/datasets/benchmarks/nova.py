"""NOVA has brain MRI of rare diseases, with captions, diagnoses and boxes (Bercea et al., 2025)."""

from collections import defaultdict
from pathlib import Path, PurePosixPath

from gaze.core.errors import InputError
from gaze.core.geometry import Rect, Size
from gaze.core.util.data_files import read_data
from gaze.core.util.values import Json
from gaze.datasets import cells
from gaze.datasets.base import Benchmark, CaseTask
from gaze.datasets.benchmarks.sources import find_files, from_hub, image_folder, size_of
from gaze.datasets.tables import Table
from gaze.datasets.tasks import read_tasks, reading_task, write_tasks
from gaze.scoring.case import Case

REPOSITORY = "c-i-ber/Nova"
_FACTS = read_data(__file__, "nova.toml")
SIZE = (480, 480)
_REASONING = "reasoning"
_NO_DIAGNOSIS = "final diagnosis not found"


class Nova(Benchmark):
    name = "nova"
    synonyms = _FACTS["abbreviations"]
    keeps_burned_in_text = True

    def __init__(
        self,
        task: str = "all",
        with_history: bool = False,
        image_dir: Path | str | None = None,
        check_images: bool = True,
    ) -> None:
        self.reasons = task == _REASONING
        self.tasks = read_tasks("diagnosis" if self.reasons else task)
        self.with_history = with_history or self.reasons
        self.image_dir, self.check_images = image_dir, check_images and not self.reasons
        given = "the image and the clinical history" if with_history else "the image alone"
        self.note = f"NOVA, from {given}. Gold boxes are clipped to the image."
        if self.reasons:
            self.note = _FACTS["notes"]["reasoning"]
        elif "diagnosis" in self.tasks:
            self.note += f" {_FACTS['notes']['diagnosis']}"

    def options(self) -> Json:
        task = _REASONING if self.reasons else write_tasks(self.tasks)
        return {"task": task, "with_history": self.with_history}

    def load(self, data: Path | None) -> list[Case]:
        if data is None:
            wanted = ["*.csv", "data/*.parquet", *["images/*"] * self.check_images]
            data = from_hub(REPOSITORY, wanted, self.name)
        # The CSVs come first because they need no extra.
        patterns = ["captions.csv", "data/nova*.parquet", "nova*.parquet", "data/*.parquet"]
        complete = all((data / name).is_file() for name in ("case_metadata.csv", "bboxes_gold.csv"))
        if not complete and any(next(data.glob(each), None) for each in patterns[1:]):
            patterns = patterns[1:]
        path = find_files(data, patterns, "NOVA")[-1]
        table = Table(path, "filename", extra=self.name)
        if path.suffix.lower() == ".csv":
            _join(table, path.parent)
        table.require("case_id", "caption_text", "bboxes", "meta")
        places = [path.parent / "images"]
        if path.parent.name == "data" and path.suffix == ".parquet":
            places.insert(0, path.parent.parent / "images")
        folder = image_folder(self.image_dir, *places)
        seen: dict[str, int] = {}
        cases = table.convert(lambda number, row: self._case(number, row, folder, seen))
        cases = [case for case in cases if case.diagnosis or not self.reasons]
        return sorted(cases, key=lambda case: case.id)

    def task(self, case: Case) -> CaseTask:
        opening = "This is one image from an MRI study of the brain."
        if self.reasons:
            caption = (case.context or {}).get("caption") or "nothing"
            opening = f"A radiologist wrote of one image from an MRI study of the brain: {caption}"
        return reading_task(case, self.tasks, opening)

    def _case(self, number: int, row: Json, folder: Path, seen: dict[str, int]) -> Case:
        file, meta = PurePosixPath(cells.required(row, "filename")), row["meta"] or {}
        if seen.setdefault(file.stem, number) != number:
            raise ValueError(f"{file} is also in row {seen[file.stem]}")
        size = size_of(folder / file.name) or SIZE
        diagnosis = cells.text(meta, "final_diagnosis")
        if diagnosis and diagnosis.lower().rstrip(".") == _NO_DIAGNOSIS:
            diagnosis = None
        gold = [_clipped(box, size) for box in row["bboxes"] or () if box["source"] == "gold"]
        return Case(
            file.stem,
            [] if self.reasons else [str(folder / file.name)],
            history=cells.text(meta, "clinical_history") if self.with_history else None,
            context={"caption": cells.text(row, "caption_text")} if self.reasons else None,
            caption=cells.text(row, "caption_text") if "caption" in self.tasks else None,
            diagnosis=diagnosis if "diagnosis" in self.tasks else None,
            boxes=gold if "localization" in self.tasks else None,
            group=cells.required(row, "case_id"),
            size=size,
            exclude=["eurorad.org"],
        )


def _join(captions: Table, folder: Path) -> None:
    """Give the rows of `captions.csv` the columns that the Parquet file has.

    Boxes join on the file name, because the files pad `scan_id` differently.
    """
    captions.require("caption", "case_id")
    metadata = Table(folder / "case_metadata.csv", "case_id")
    metadata.require("clinical_history", "final_diagnosis")
    about = dict(metadata.convert(lambda _, row: (cells.required(row, "case_id"), row)))
    gold = Table(folder / "bboxes_gold.csv", "filename")
    boxes = defaultdict[str, list[Json]](list)
    for name, box in gold.convert(lambda _, row: (cells.required(row, "filename"), _gold(row))):
        boxes[name].append(box)

    def join(row: Json) -> Json:
        if (case := cells.required(row, "case_id")) not in about:
            raise ValueError(f"{case} is not in case_metadata.csv")
        found = boxes.pop(cells.required(row, "filename"), [])
        return row | {"caption_text": row.get("caption"), "meta": about[case], "bboxes": found}

    captions.rewrite(join)
    captions.columns += ["caption_text", "meta", "bboxes"]
    if boxes:
        raise InputError(f"{gold.path} has boxes for {min(boxes)}, which {captions.path} lacks.")


def _gold(row: Json) -> Json:
    box = {name: cells.number(row, name) for name in ("x", "y", "width", "height")}
    if None in box.values():
        raise ValueError("it needs x, y, width and height")
    return {**box, "source": "gold"}


def _clipped(box: Json, size: Size) -> Rect:
    """Return a box's corners, clipped to the image as a model's boxes are."""
    x, y = box["x"], box["y"]
    right, bottom = min(x + box["width"], size[0]), min(y + box["height"], size[1])
    if right <= max(x, 0) or bottom <= max(y, 0):
        raise ValueError(f"its gold box at x={x:g}, y={y:g} covers none of the image")
    return max(x, 0.0), max(y, 0.0), float(right), float(bottom)
