"""Pose NOVA as MedMarks does: with the history, without tools, and with its own reward.

That reward is not one of NOVA's metrics, so its figures compare only with each other.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gaze.agent.processor.default_task import BOX, CAPTION, CONFIDENCE
from gaze.core.errors import InputError
from gaze.core.util.values import Json
from gaze.datasets import cells
from gaze.datasets.base import Benchmark, CaseTask
from gaze.datasets.benchmarks.nova import Nova
from gaze.datasets.tables import Table
from gaze.datasets.tasks import TRUTH_OF, read_tasks, reading_task, write_tasks
from gaze.scoring.case import Case
from gaze.scoring.metrics import diagnosis_matches, token_f1
from gaze.scoring.metrics.boxes import box_f1
from gaze.scoring.prediction import Prediction
from gaze.training.rows import path_of

_WEIGHTS = {"caption_f1": 0.33, "diagnosis_match": 0.34, "localization_f1": 0.33}
_TEXT = {"type": "string"}


def _object_requiring(required: str, **fields: Json) -> Json:
    return {"type": "object", "properties": fields, "required": [required]}


_FIELDS = {
    "caption": CAPTION,
    "diagnosis": _object_requiring(
        "primary_diagnosis",
        primary_diagnosis=_TEXT,
        differential_diagnoses={"type": "array"},
        confidence=CONFIDENCE,
        evidence={"type": "array", "items": _TEXT},
    ),
    "localization": {
        "type": "array",
        "items": _object_requiring("bounding_box", bounding_box=BOX, label=_TEXT),
    },
}


class MedMarksNova(Benchmark):
    name = "medmarks-nova"
    keeps_burned_in_text = True

    def __init__(self, split: str = "test", task: str = "all", iou_threshold: float = 0.5) -> None:
        if not 0 < iou_threshold <= 1:
            raise InputError(f"iou_threshold is above 0 and at most 1, not {iou_threshold}.")
        self.split, self.tasks, self.iou_threshold = split, read_tasks(task), iou_threshold

    def options(self) -> Json:
        task = write_tasks(self.tasks)
        return {"split": self.split, "task": task, "iou_threshold": self.iou_threshold}

    def load(self, data: Path | None) -> list[Case]:
        """Read the folder's prepared rows if it has them, and otherwise NOVA's own files."""
        named = (f"{self.split}.jsonl", f"nova_{self.split}.jsonl")
        places = [*(data / name for name in named), data] if data else []
        if path := next((p for p in places if p.suffix == ".jsonl" and p.is_file()), None):
            cases = Table(path, "image_path").convert(lambda n, row: _case(n, row, path.parent))
        elif self.split == "test":
            cases = Nova(with_history=True).load(data)
        else:
            raise InputError(f"NOVA has only a test split, and data_dir holds no {named[0]}.")
        unasked: Json = {truth: None for task, truth in TRUTH_OF.items() if task not in self.tasks}
        return [replace(case, **unasked) for case in cases]

    def task(self, case: Case) -> CaseTask:
        fields = {name: _FIELDS[name] for name in self.tasks}
        fields |= {"reasoning": _TEXT, "continue": {"type": "boolean"}}
        schema = {"type": "object", "properties": fields, "required": list(self.tasks)}
        opening = f"This is a brain image ({(case.context or {}).get('modality') or 'MRI'})."
        return replace(reading_task(case, self.tasks, opening), schema=schema)

    def score(self, case: Case, prediction: Prediction) -> Mapping[str, float]:
        scores = {}
        if case.caption:
            scores["caption_f1"] = token_f1(prediction.caption or "", case.caption)
        if case.diagnosis:
            matches = (diagnosis_matches(each, case.diagnosis) for each in prediction.diagnoses[:1])
            scores["diagnosis_match"] = float(any(matches))
        if case.boxes is not None:
            scores["localization_f1"] = box_f1(case, prediction, self.iou_threshold)
        return scores


def load_environment(
    split: str = "test",
    task: str = "all",
    max_turns: int = 10,
    iou_threshold: float = 0.5,
    data_dir: Path | str | None = None,
    **options: Any,
) -> Any:
    """Return the environment for verifiers 0.3. Other options go to `Environment.of_benchmark`."""
    from gaze.verifiers import v0

    benchmark = MedMarksNova(split, task, iou_threshold)
    options = {"use_tools": False, "metrics": _WEIGHTS, **options}
    return v0.load_environment(benchmark, data=data_dir, max_turns=max_turns, **options)


def _case(number: int, row: Json, folder: Path) -> Case:
    return Case(
        cells.text(row, "id") or str(number),
        [str(path_of(cells.required(row, "image_path"), folder))],
        history=cells.text(row, "clinical_history"),
        context={"modality": cells.text(row, "modality")},
        caption=cells.text(row, "caption"),
        diagnosis=cells.text(row, "diagnosis"),
        boxes=cells.boxes(row, "boxes"),
    )
