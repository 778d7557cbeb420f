"""In AgentClinic's NEJM cases (Schmidgall et al., 2024) a model asks, examines and diagnoses.

The dialogue is the ordinary loop with two more tools. Each answers with its whole part of the
case's record, so what the model learns never depends on the words that it happened to use.
"""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path, PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

from gaze.agent.processor.default_task import DIAGNOSES, record
from gaze.core.errors import InputError
from gaze.core.util.data_files import read_data
from gaze.core.util.values import Json, json_text
from gaze.datasets import cells
from gaze.datasets.base import Benchmark, CaseTask
from gaze.datasets.benchmarks.sources import download, find_files, image_folder, keep, link_path
from gaze.datasets.tables import Table, listing
from gaze.datasets.tasks import answer_schema, confidence_in
from gaze.scans.readers.checks import format_of
from gaze.scoring.case import Case

FILE = "agentclinic_nejm_extended.jsonl"
URL = f"https://raw.githubusercontent.com/SamuelSchmidgall/AgentClinic/main/{FILE}"
SYSTEM = (
    "You are a physician seeing a patient, for a research project. Where you can, take a "
    "history and ask for examinations and tests before you decide."
)
_QUESTION = "What is the most likely diagnosis?"
_FACTS = read_data(__file__, "agentclinic.toml")
_AMONG_OPTIONS = re.compile(r"\b(w)hich(?: one)? of (?:the following|these)", re.IGNORECASE)
_SUFFIXES = ("", ".jpg", ".jpeg", ".png")


class AgentClinic(Benchmark):
    name = "agentclinic"
    keeps_burned_in_text = True

    def __init__(
        self,
        with_history: bool = False,
        image_dir: Path | str | None = None,
        check_images: bool = True,
    ) -> None:
        self.with_history, self.image_dir, self.check_images = with_history, image_dir, check_images
        self.note = f"{_FACTS['note']} The vignette is {'shown' if with_history else 'not shown'}."

    def options(self) -> Json:
        return {"with_history": self.with_history}

    def load(self, data: Path | None) -> list[Case]:
        path = find_files(data or _published(), (FILE, "*nejm*.jsonl", "*.jsonl"), "AgentClinic")[0]
        table = Table(path, "answers", extra=self.name)
        table.require("question", "patient_info", "physical_exams")
        cases = table.convert(self._case)
        folders = (image_folder(self.image_dir, path.parent / "images"), path.parent.absolute())
        links = {link for case in cases for link in case.images}
        # A name that several links share says nothing about which picture a file is.
        uses = Counter(name for link in links for name in _names(link))
        found, wanted = [], {}
        for case in cases:
            for link in case.images:
                names = [*(name for name in _names(link) if uses[name] == 1), case.id]
                places = (f / (n + end) for f in folders for n in names for end in _SUFFIXES)
                if (local := next(filter(Path.is_file, places), None)) is None:
                    local = link_path(link) if "://" in link else folders[1] / link
                    if "://" in link and not local.is_file():
                        wanted[link] = case.id
                case = replace(case, images=[str(local)])
            found.append(case)
        if self.check_images:
            _fetch_pictures(wanted)
        return found

    def task(self, case: Case) -> CaseTask:
        chart = case.context or {}

        def ask_patient(question: str) -> str:
            """Ask the patient about their symptoms and history.

            Args:
                question: What you ask.
            """
            return f"All that the patient can tell you: {chart['patient']}"

        def request_examination(request: str) -> str:
            """Ask for the findings of a physical examination or a test.

            Args:
                request: The examination or test that you want.
            """
            return f"All the findings on record: {chart['examination']}"

        opening = "A patient has come to see you."
        parts = [opening + " The image is from their case." * bool(case.images), case.history]
        if case.choices:
            parts += [case.question, "\n- ".join(("Choose one of:", *case.choices))]
            schema = record(answer=answer_schema(case.choices), confidence=confidence_in("answer"))
        else:
            parts += [case.question, "Rank up to five answers of your own, the most likely first."]
            schema = record(diagnoses=DIAGNOSES, confidence=confidence_in("first diagnosis"))
        user = "\n\n".join(filter(None, parts))
        return CaseTask(SYSTEM, user, schema, (ask_patient, request_examination))

    def _case(self, number: int, row: Json) -> Case:
        options = row.get("answers")
        listed = options if isinstance(options, list) else []
        right = [each for each in listed if isinstance(each, dict) and each.get("correct") is True]
        if len(right) != 1:
            raise ValueError(f"exactly one of its answers must be correct, but {len(right)} are")
        vignette = cells.required(row, "question")
        *story, last = re.split(r"(?<=[.!?])\s+(?=[A-Z])", vignette)
        asks, truth = last.endswith("?"), cells.required(right[0], "text")
        question = last if asks else _QUESTION
        diagnoses = bool(re.search(_FACTS["asks_diagnosis"], question, re.IGNORECASE))
        texts = (cells.required(each, "text") for each in listed if isinstance(each, dict))
        history = " ".join(story) if asks else vignette
        return Case(
            cells.text(row, "id") or f"nejm-{number:03}",
            [link] if (link := cells.text(row, "image_url")) else [],
            question=_AMONG_OPTIONS.sub(r"\1hat", question) if diagnoses else question,
            choices=() if diagnoses else tuple(texts),
            history=history if history and self.with_history else None,
            context={
                "patient": _entry(row.get("patient_info")),
                "examination": _entry(row.get("physical_exams")),
            },
            answer=None if diagnoses else truth,
            diagnosis=truth if diagnoses else None,
            exclude=["nejm.org"],
        )


def _entry(value: object) -> str:
    return "nothing." if not value else value if isinstance(value, str) else json_text(value)


def _names(link: str) -> set[str]:
    """Return the names that a downloaded copy may have. NEJM's links differ only in their `id`."""
    if "://" not in link:
        return {link}
    parts = urlsplit(link)
    given = (unquote(parts.path), *parse_qs(parts.query).get("id", ()))
    return {name for each in given if (name := PurePosixPath(each).name)}


def _published() -> Path:
    if not (path := link_path(URL)).is_file():
        try:
            if not (content := download(URL)).startswith(b"{"):
                raise ValueError("it is not JSON Lines")
        except ValueError as error:
            fix = "Pass a copy of it with --data FILE"
            raise InputError(f"Cannot download {URL} ({error}). {fix}.") from error
        keep(path, content)
    return path


def _fetch_pictures(wanted: dict[str, str]) -> None:
    def attempt(link: str) -> str | None:
        try:
            if format_of((content := download(link))[:512]) not in ("raster", "tiff"):
                raise ValueError("it is not a picture")
        except ValueError as error:
            return f"{wanted[link]}: {link}: {error}"
        keep(link_path(link), content)
        return None

    with ThreadPoolExecutor(8) as pool:  # On an error, `map` cancels those that have not begun.
        failures = list(filter(None, pool.map(attempt, wanted)))
    if failures:
        raise InputError(
            listing(f"Cannot download {len(failures):,} image", failures)
            + "\nSave each under its case's id, as in nejm-001.jpg, in the folder given as "
            "--image-dir or --data."
        )
