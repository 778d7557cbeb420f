"""A judge is a model that grades reports, and the replies that text matching rejects.

It only adds metrics.
"""

from __future__ import annotations

import asyncio
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

from gaze.agent.processor import SimpleProcessor
from gaze.agent.processor.default_task import record
from gaze.core.errors import (
    AgenticProcessingError,
    FatalAPIError,
    InputError,
    ModelError,
    ModelSetupError,
)
from gaze.core.types import Usage
from gaze.core.util.data_files import read_data
from gaze.core.util.files import json_lines
from gaze.core.util.values import Json, dumps, json_text, shorten
from gaze.runs.budget import JUDGE_TRACES, Budget, Caps, usage_under
from gaze.runs.migration import FIRST_JUDGE_PROMPT
from gaze.scoring.metrics import answer_matches, diagnosis_matches, is_closed
from gaze.scoring.metrics.reports import NORMAL_REPORT, texts_of
from gaze.scoring.prediction import Row
from gaze.scoring.text.replies import without_thinking

Pair: TypeAlias = tuple[str, str, str]
"""A question, its reference answer and a reply."""

VERDICTS = f"{JUDGE_TRACES}.jsonl"
_REPLIES, _REPORTS = (read_data(__file__, "judge.toml")[kind] for kind in ("replies", "reports"))
_AT_ONCE = 8


class _Rubric(NamedTuple):
    system: str
    schema: Json

    @property
    def digest(self) -> str:
        return hashlib.sha256(dumps([self.system, self.schema])).hexdigest()[:16]


_TEXTS = {"type": "array", "items": {"type": "string"}}
_LISTS = {name: _TEXTS | {"description": about} for name, about in _REPORTS["lists"].items()}
_OF_REPORTS = _Rubric(_REPORTS["system"], record(**_LISTS))
_OF_REPLIES = _Rubric(
    _REPLIES["system"], record(reason={"type": "string"}, correct={"type": "boolean"})
)


class _Grader(SimpleProcessor):
    def get_user_message(self, images: object, metadata: Json) -> str:
        return json_text(metadata)


@dataclass
class Judge:
    model: str
    base_url: str | None = None
    file: Path | None = None
    """Where verdicts are kept, each with the model that gave it and a digest of its prompt.

    The folder of the same name gets a trace of each question, which records what it cost.
    """
    caps: Caps = field(default_factory=Caps)

    def __post_init__(self) -> None:
        self.error: str | None = None
        self._traces = self.file and self.file.with_suffix("")
        prompts = _OF_REPLIES.digest, _OF_REPORTS.digest
        self.verdicts: dict[Pair, float] = {
            (kept["question"], kept["reference"], kept["reply"]): _score_of(kept)
            for kept in _read_verdicts(self.file)
            if kept["judge_model"] == self.model and "reply" in kept
            if kept.get("prompt", FIRST_JUDGE_PROMPT) in prompts
        }

    @classmethod
    def named(cls, model: str | None, base_url: str | None) -> Judge | None:
        if base_url and not model:
            raise InputError("--judge-base-url needs --judge-model. There is no default judge.")
        return cls(model, base_url) if model else None

    @classmethod
    def last_in(cls, file: Path) -> Judge | None:
        """Return the judge that last wrote to a file of verdicts."""
        verdicts = list(_read_verdicts(file))
        return cls(verdicts[-1]["judge_model"], file=file) if verdicts else None

    def grader(self, rubric: _Rubric = _OF_REPLIES) -> SimpleProcessor:
        return _Grader(
            system_prompt=rubric.system,
            user_message="",
            response_schema=rubric.schema,
            model_name=self.model,
            base_url=self.base_url,
            max_turns=3,
            trace_dir=self._traces,
        )

    def usage(self) -> Usage:
        """Return all that was spent on the verdicts in the file, whichever model gave them."""
        return usage_under(self._traces) if self._traces else Usage()

    def undecided(self, rows: Sequence[Row]) -> list[Pair]:
        return [pair for pair in questions_of(rows) if pair not in self.verdicts]

    async def decide(self, rows: Sequence[Row]) -> None:
        waiting = iter(self.undecided(rows))
        budget = Budget(self.caps, self.usage(), "Judge with `gaze score`, which has no cap.")

        async def work(of_replies: SimpleProcessor, of_reports: SimpleProcessor) -> None:
            for pair in waiting:
                if reason := await budget.reason_to_stop():
                    self.error = reason
                    return
                asked = dict(zip(("question", "reference", "reply"), pair, strict=True))
                is_report = pair[0] == _REPORTS["question"]
                budget.started()
                try:
                    result = await (of_reports if is_report else of_replies).analyze(metadata=asked)
                except (AgenticProcessingError, ModelError) as error:
                    budget.ended(error.trace.record.usage if error.trace else Usage())
                    self.error = str(error)
                    if isinstance(error, FatalAPIError | ModelSetupError):
                        return
                else:
                    budget.ended(result.usage)
                    verdict = {k: v for k, v in result.final_response.items() if k != "continue"}
                    self.verdicts[pair] = _score_of(verdict)
                    self._append(asked | verdict, _OF_REPORTS if is_report else _OF_REPLIES)

        async with self.grader() as of_replies, self.grader(_OF_REPORTS) as of_reports:
            await asyncio.gather(*(work(of_replies, of_reports) for _ in range(_AT_ONCE)))
        last = self.file and Judge.last_in(self.file)
        if self.error is None and not (last and last.model == self.model):
            self._append({})  # An empty verdict records that this is now the run's judge.

    def applied(self, row: Row) -> Row:
        """Return the row with its judged scores. A reply with no verdict yet counts as wrong."""
        judged = {
            f"{name}_judged": float(max([matched, *(self.verdicts.get(p, 0) for p in doubtful)]))
            for name, matched, doubtful in _text_matches(row)
        }
        return replace(row, scores={**row.scores, **judged})

    def _append(self, verdict: Json, rubric: _Rubric = _OF_REPLIES) -> None:
        if self.file is None:
            return
        line = dumps({"judge_model": self.model, "prompt": rubric.digest, **verdict}) + b"\n"
        with self.file.open("a+b") as file:
            file.seek(max(0, file.tell() - 1))
            is_cut_off = file.read(1) not in (b"", b"\n")
            file.write(b"\n" + line if is_cut_off else line)


def questions_of(rows: Sequence[Row]) -> list[Pair]:
    """Return all that a judge has to decide about the rows, once each."""
    pairs = (pair for row in rows for _, _, doubtful in _text_matches(row) for pair in doubtful)
    return list(dict.fromkeys(pairs))


def _score_of(verdict: Json) -> float:
    if "correct" in verdict:
        return float(verdict["correct"])
    matched = len(verdict["matched"])
    return matched / sum(len(verdict[name]) for name in _LISTS) if matched else 0.0


def _read_verdicts(file: Path | None) -> Iterator[Json]:
    lines = file.read_bytes().splitlines() if file and file.exists() else ()
    # A line that a crash cut short is skipped.
    return (verdict for _, verdict in json_lines(lines, lambda *_: None))


def _text_matches(row: Row) -> Iterator[tuple[str, bool, list[Pair]]]:
    """Yield each metric's name, whether the text matches and, if not, what to ask the judge."""
    case, said = row.case, row.prediction
    for name, depth in (("top1", 1), ("top5", 5)) if case.diagnosis else ():
        truth, ranked = case.diagnosis or "", said.diagnoses[:depth] if said else ()
        matched = any(diagnosis_matches(each, truth, row.matching) for each in ranked)
        doubtful = [] if matched else _pairs(_REPLIES["diagnosis_question"], truth, ranked)
        yield name, matched, doubtful
    if case.answer is not None:
        reply = (said and said.answer) or ""
        matched = answer_matches(case, reply)
        is_settled = matched or is_closed(case)
        doubtful = [] if is_settled else _pairs(case.question or "", case.answer, [reply])
        yield "accuracy", matched, doubtful
    if texts := texts_of(case, said):
        truth, written = texts
        for name, report in (("report", written), ("blind_report", NORMAL_REPORT)):
            is_settled = not report or report == truth
            doubtful = [] if is_settled else [(_REPORTS["question"], truth, report)]
            yield name, report == truth, doubtful


def _pairs(question: str, truth: str, replies: Sequence[str]) -> list[Pair]:
    return [
        (shorten(question, 4000), truth, shorten(each, 2000))
        for each in map(without_thinking, replies)
        if each.strip()
    ]
