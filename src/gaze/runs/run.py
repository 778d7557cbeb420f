"""Read a run's folder, which holds these files.

settings.json      what was run, with the format's version
cases.jsonl        the cases with their truth, so that scoring needs no data set,
                   and the hashes of their images
traces/            a trace for each episode; only the traces say which episodes have finished
predictions.jsonl  replaces the traces in a run made from another system's predictions or a vote
masks/             the masks that the other system predicted
truth/             each case's true mask or placed boxes, with pictures of its lesions
results.jsonl      each episode's prediction and own scores, made from the traces
summary.json       the metrics
matching.json      the rule and synonyms that diagnoses are matched by, if any were given
own_metrics.json   the values of the metrics that --metric named
retried/           the traces of failed attempts that spent tokens
judgements.jsonl   a judge's verdicts, whose traces are in judgements/
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import zip_longest
from pathlib import Path
from typing import Literal, NoReturn, TypeVar

from gaze.agent.trace import Trace
from gaze.agent.trace.chain import read_ends
from gaze.agent.trace.events import Answered, Outcome, Start
from gaze.core.errors import InputError
from gaze.core.findings import Finding, findings_in
from gaze.core.mask import Mask
from gaze.core.types import INFRASTRUCTURE
from gaze.core.util.files import json_lines, read_json_object
from gaze.core.util.typed import parse_as
from gaze.core.util.values import Json, dumps
from gaze.datasets import restore_benchmark
from gaze.datasets.base import Benchmark
from gaze.datasets.truth import StudyTruth
from gaze.runs.budget import spending, spent_in_all, usage_in
from gaze.runs.episodes import StoredEpisode
from gaze.runs.migration import upgraded_result
from gaze.runs.rows import NOT_RUN, ResultLine, row_of, scored
from gaze.scoring.case import Case
from gaze.scoring.match_options import STRICT, MatchOptions
from gaze.scoring.prediction import Row
from gaze.scoring.summary import summarise
from gaze.version import __version__

T = TypeVar("T")
_Show = Callable[[Case, Start, Outcome], None]
FORMAT = "gaze-run"
VERSION = 3
PREDICTIONS = "predictions.jsonl"
MASKS = "masks"
MATCHING = "matching.json"


@dataclass(frozen=True)
class RunSettings:
    """The few settings that are needed to read a run."""

    benchmark: str
    options: Json
    model: str
    arm: str
    repeats: int


@dataclass(frozen=True)
class Origin:
    """What `gaze score` or `gaze review` made a run from."""

    kind: Literal["predictions", "vote", "truth", "readers"]
    source: str
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class SettingsFile:
    format: str
    version: int
    settings: Json
    gaze: str
    """The release that began the run."""
    note: str | None = None
    plug_in: bool = False
    setup_sha256: str | None = None
    origin: Origin | None = None
    predictions_sha256: str | None = None

    @classmethod
    def of(cls, benchmark: Benchmark, settings: Json) -> SettingsFile:
        """Return the file for a new run of a benchmark."""
        settings = {"benchmark": benchmark.name, "options": benchmark.options(), **settings}
        is_plug_in = not type(benchmark).__module__.startswith("gaze.datasets.")
        return cls(FORMAT, VERSION, settings, __version__, benchmark.note, is_plug_in)


@dataclass(frozen=True)
class Run:
    path: Path
    stored: SettingsFile = field(repr=False)
    settings: RunSettings

    @classmethod
    def open(cls, path: Path | str) -> Run:
        file = Path(path, "settings.json")
        values = read_json_object(file) if file.is_file() else {}
        if values.get("format") != FORMAT:
            raise InputError(f"{path} is not a run folder: `gaze eval --out` makes one.")
        if isinstance(version := values.get("version"), int) and version > VERSION:
            raise InputError(
                f"{path} has run format {version}, and this GAZE reads up to {VERSION}. "
                "Upgrade GAZE to open it."
            )
        stored = parse_as(SettingsFile, values, str(file))
        return cls(Path(path), stored, parse_as(RunSettings, stored.settings, str(file)))

    @property
    def name(self) -> str:
        return self.path.resolve().name

    @cached_property
    def matching(self) -> MatchOptions:
        return self._read(MatchOptions, MATCHING) if (self.path / MATCHING).exists() else STRICT

    @property
    def has_traces(self) -> bool:
        return self.stored.predictions_sha256 is None

    def cases(self) -> Iterator[Case]:
        return map(Case.from_json, self.lines("cases.jsonl"))

    def episodes(self, limit: int | None = None) -> list[StoredEpisode]:
        """Return the episodes as last scored or, in an interrupted run, as far as they went."""
        rows = self.rows[:limit]
        if not self.has_traces:
            return [StoredEpisode(row, None) for row in rows]
        return [StoredEpisode(row, self.trace_path(row.case.id, row.repeat)) for row in rows]

    @cached_property
    def rows(self) -> list[Row]:
        """Read the results. Every episode must have its line, so that no failure is left out."""
        if not (file := self.path / "results.jsonl").exists():
            return self.rows_from_traces(self.benchmark())
        rows = []
        for number, (job, values) in enumerate(zip_longest(self._jobs(), self.results()), 1):
            line = values and ResultLine.parse(values, f"Line {number} of {file}")
            if not (job and line and (job[0].id, job[1]) == (line.id, line.repeat)):
                advice = "`gaze score` writes it again."
                raise InputError(f"Line {number} of {file} does not match the cases. {advice}")
            rows.append(replace(line.row(job[0]), matching=self.matching))
        return rows

    @cached_property
    def summary(self) -> Json:
        if (file := self.path / "summary.json").exists():
            return read_json_object(file)
        facts = {"note": self.stored.note, "spent": spent_in_all(*spending(self.path))}
        return self.stored.settings | facts | summarise(self.rows)

    def benchmark(self) -> Benchmark:
        """Return the run's built-in benchmark. Importing a plug-in that it names is unsafe."""
        name, ours = self.settings.benchmark, not self.stored.plug_in
        if not ours or not (found := restore_benchmark(name, self.settings.options)):
            raise InputError(
                f"{self.path} is a run of the plug-in {name!r}. "
                "Score it with `gaze score RUN --benchmark FILE.py:CLASS`."
            )
        return found

    def rows_from_traces(self, benchmark: Benchmark, show: _Show | None = None) -> list[Row]:
        """Score every episode. `show` is given the start and the outcome of each sealed trace."""
        return [scored(benchmark, self.row_from_trace(*each, show)) for each in self._jobs()]

    def row_from_trace(self, case: Case, repeat: int, show: _Show | None = None) -> Row:
        """Make an episode's row from its trace or, in a run without traces, its prediction."""
        if not self.has_traces and (line := self._predictions.get((case.id, repeat))):
            row = line.row(case)
        elif ends := self.ends(case.id, repeat):
            row = row_of(case, repeat, *ends)
            if show:
                show(case, *ends)
        else:
            spent = usage_in(self.trace_path(case.id, repeat))
            row = row_of(case, repeat, Start(), replace(NOT_RUN, usage=spent))
        return self.matched(replace(row, matching=self.matching))

    def truth_of(self, case: Case) -> StudyTruth | None:
        return None if case.truth_id is None else self._read(StudyTruth, truth_name(case))

    def matched(self, row: Row) -> Row:
        """Return the row with its findings compared with its case's lesions."""
        if row.prediction is None or (truth := self.truth_of(row.case)) is None:
            return row
        prediction = truth.matched(row.case, row.prediction, self.predicted_mask(row))
        return replace(row, prediction=prediction)

    def predicted_mask(self, row: Row) -> Mask | None:
        if self.has_traces or row.prediction is None or row.prediction.mask is None:
            return None
        return self._read(Mask, mask_name(row))

    def trace_path(self, case_id: str, repeat: int = 0) -> Path:
        return self.path / "traces" / f"{_stem(case_id, repeat)}.jsonl"

    def ends(self, case_id: str, repeat: int) -> tuple[Start, Outcome] | None:
        """Return a finished trace's start and outcome, unless it names another episode."""
        ends = read_ends(self.trace_path(case_id, repeat))
        named = ends[0].case if ends else None
        return ends if named and (named.id, named.repeat) == (case_id, repeat) else None

    def finished(self, case_id: str, repeat: int) -> Outcome | None:
        """Return an episode's outcome, or `None` if resuming would have to run it."""
        ends = self.ends(case_id, repeat)
        return ends[1] if ends and _is_finished(ends[1]) else None

    def has_results(self) -> bool:
        ends = map(read_ends, (self.path / "traces").glob("*.jsonl"))
        return any(each and _is_finished(each[1]) for each in ends)

    def results(self) -> Iterator[Json]:
        """Yield the lines of `results.jsonl` in today's form."""
        for number, line in enumerate(self.lines("results.jsonl"), 1):
            where = f"Line {number} of {self.path / 'results.jsonl'}"
            yield upgraded_result(line, where, partial(self._traced_findings, line))

    def lines(self, name: str) -> Iterator[Json]:
        def refuse(number: int, _cause: str = "") -> NoReturn:
            raise InputError(f"{self.path / name}: line {number} is damaged.")

        with (self.path / name).open("rb") as file:
            for number, line in json_lines(file, refuse):
                yield line if isinstance(line, dict) and "id" in line else refuse(number)

    def _read(self, kind: type[T], name: str) -> T:
        return parse_as(kind, read_json_object(self.path / name), str(self.path / name))

    @cached_property
    def _predictions(self) -> dict[tuple[str, int], ResultLine]:
        file = self.path / PREDICTIONS
        if hashlib.sha256(file.read_bytes()).hexdigest() != self.stored.predictions_sha256:
            raise InputError(f"{file} has been edited or damaged. Make the run again.")
        lines = (ResultLine.parse(values, str(file)) for values in self.lines(PREDICTIONS))
        return {(line.id, line.repeat): line for line in lines}

    def _jobs(self) -> Iterator[tuple[Case, int]]:
        """Yield each case with each repeat, in the order of the results."""
        cases = list(self.cases())
        return ((case, repeat) for repeat in range(self.settings.repeats) for case in cases)

    def _traced_findings(self, line: Json) -> Sequence[Finding]:
        match self.ends(line["id"], line.get("repeat", 0)):
            case (start, Answered() as outcome):
                return findings_in(outcome.answer, outcome.regions, start.images)
        return ()


def open_target(target: Trace | Path | str) -> Trace | Run:
    """Open a folder as a run, and a file as a trace."""
    if isinstance(target, Trace):
        return target
    return Run.open(target) if Path(target).is_dir() else Trace.read(target)


def mask_name(row: Row) -> str:
    """Return where in a run's folder a row's predicted mask is kept."""
    return f"{MASKS}/{_stem(row.case.id, row.repeat)}.json"


def truth_name(case: Case) -> str:
    """Return where in a run's folder a case's mask or placed boxes are kept."""
    return f"truth/{Path(str(case.truth_id)).name}.json"


def _stem(case_id: str, repeat: int) -> str:
    """Return a file name for an episode. An id may be any text, so a hash keeps names distinct."""
    slug = re.sub(r"[^A-Za-z0-9_-]+", "_", case_id)[:60]
    digest = hashlib.sha256(dumps(case_id)).hexdigest()[:10]
    return f"{slug}-{digest}{f'-r{repeat}' if repeat else ''}"


def _is_finished(outcome: Outcome) -> bool:
    return isinstance(outcome, Answered) or outcome.cause not in INFRASTRUCTURE
