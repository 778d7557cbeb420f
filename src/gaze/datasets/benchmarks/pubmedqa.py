"""PubMedQA asks research questions about abstracts that lack their conclusion (Jin, 2019)."""

from pathlib import Path

from gaze.agent.processor.default_task import record
from gaze.core.errors import InputError
from gaze.core.util.files import read_json_object
from gaze.core.util.values import Json
from gaze.datasets import cells
from gaze.datasets.base import Benchmark, CaseTask
from gaze.datasets.benchmarks.sources import find_files, from_hub
from gaze.datasets.tables import Table
from gaze.datasets.tasks import answer_schema, confidence_in
from gaze.scoring.case import Case

REPOSITORY = "qiaojin/PubMedQA"
CHOICES = ("yes", "no", "maybe")
SYSTEM = "You are a biomedical researcher judging what the results of a study show."
_TEST_LIST = "test_ground_truth.json"
_FILES = ("ori_pqal.json", "data/ori_pqal.json", "pqa_labeled/*.parquet", "train-*.parquet")


class PubMedQA(Benchmark):
    name = "pubmedqa"

    def __init__(self, split: str | None = None) -> None:
        if split not in (None, "test", "all"):
            raise InputError(f"--split must be test or all, not {split!r}.")
        self.split = split

    def options(self) -> Json:
        return {"split": self.split} if self.split else {}

    def load(self, data: Path | None) -> list[Case]:
        data = data or from_hub(REPOSITORY, ["pqa_labeled/*"], self.name)
        paths = find_files(data, _FILES, "PubMedQA")
        tables = [Table(path, "question", extra=self.name) for path in paths]
        cases = [case for table in tables for case in table.convert(_case)]
        places = (paths[0].parent / _TEST_LIST, data / _TEST_LIST, data / "data" / _TEST_LIST)
        listed = next((path for path in places if path.is_file()), None)
        if listed is None and self.split == "test":
            raise InputError(f"--split test needs {_TEST_LIST} in the folder given as --data.")
        if listed is None or self.split == "all":
            self.note = (
                f"PubMedQA: all {len(cases):,} labelled questions, not the official test set of "
                f"500 (which {_TEST_LIST} lists), so not comparable with published scores."
            )
            return cases
        return self._official(cases, listed)

    def task(self, case: Case) -> CaseTask:
        abstract = (case.context or {})["abstract"]
        user = (
            f"An abstract, without its conclusion:\n\n{abstract}\n\nQuestion: {case.question}\n\n"
            "Answer yes or no, or maybe if the results leave it open or point both ways."
        )
        schema = record(answer=answer_schema(CHOICES), confidence=confidence_in("answer"))
        return CaseTask(SYSTEM, user, schema)

    def _official(self, cases: list[Case], listed: Path) -> list[Case]:
        labels, known = read_json_object(listed), {case.id: case for case in cases}
        for pmid, label in labels.items():
            if pmid not in known:
                raise InputError(f"{listed} lists PMID {pmid}, which the questions lack.")
            if label != known[pmid].answer:
                raise InputError(f"{listed} and the questions give PMID {pmid} different answers.")
        self.note = (
            "PubMedQA: the official test set of 500 questions."
            if len(labels) == 500
            else f"PubMedQA: the {len(labels):,} questions in {_TEST_LIST}, not the official 500."
        )
        return [known[pmid] for pmid in labels]


def _case(_: int, row: Json) -> Case:
    pmid = cells.required(row, "pubid" if "pubid" in row else "id")
    parts = row["context"] if isinstance(row.get("context"), dict) else row
    paragraphs, headings = parts.get("contexts"), parts.get("labels") or ()
    if not isinstance(paragraphs, list) or not paragraphs:
        raise ValueError("it has no list of contexts")
    if len(headings) == len(paragraphs):
        paragraphs = [f"{a}: {b}" for a, b in zip(headings, paragraphs, strict=True)]
    if (answer := cells.required(row, "final_decision").lower()) not in CHOICES:
        raise ValueError(f"final_decision must be yes, no or maybe, not {answer!r}")
    return Case(
        pmid,
        question=cells.required(row, "question"),
        choices=CHOICES,
        context={"abstract": "\n".join(map(str, paragraphs))},
        answer=answer,
        exclude=[pmid],
    )
