"""A reader study is a folder, which holds these files.

study.json           the runs, whether reading is unaided, and the seed, with the format's version
readers/NAME.jsonl   all that one reader did; it is only ever appended to
runs/NAME/           that reader's answers as a run
agreed/              the answers that most readers gave, as a run
truth/               the same as a cases file, with masks

The last three are made from the first two, and can be made again at any time.
"""

from __future__ import annotations

import hashlib
import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gaze.core.errors import InputError
from gaze.core.types import INFRASTRUCTURE
from gaze.core.util.atomic_write import DRAFT_NAME
from gaze.core.util.files import read_json_object
from gaze.core.util.typed import parse_as
from gaze.core.util.values import dumps
from gaze.review.cases import ReviewCase
from gaze.review.log import Log, Work
from gaze.runs.folder import RunFolder
from gaze.runs.run import Run

FORMAT = "gaze-review"
VERSION = 1
STUDY_FILE = "study.json"
MOST_RUNS = 4
"""More readings than this do not fit side by side."""


@dataclass(frozen=True)
class StudyFile:
    format: str
    version: int
    runs: tuple[str, ...]
    """The paths are relative to the study's folder, so that they can all be moved together."""
    unaided: bool
    seed: int


@dataclass(frozen=True)
class ReaderStudy:
    path: Path
    stored: StudyFile
    images: Path | None = None
    """The folder to which the scans have moved, if they have."""

    @classmethod
    def open(cls, path: Path, images: Path | None = None) -> ReaderStudy:
        values = read_json_object(path / STUDY_FILE) if is_study(path) else {}
        if values.get("format") != FORMAT:
            raise InputError(f"{path} is not a reader study: `gaze review RUN` begins one.")
        if isinstance(version := values.get("version"), int) and version > VERSION:
            raise InputError(
                f"{path} has review format {version}, and this GAZE reads up to {VERSION}. "
                "Upgrade GAZE to open it."
            )
        return cls(path.resolve(), parse_as(StudyFile, values, str(path / STUDY_FILE)), images)

    @classmethod
    def of_runs(
        cls, runs: Sequence[Path], out: Path, unaided: bool, seed: int | None, images: Path | None
    ) -> ReaderStudy:
        """Begin a study of these runs in `out`, or resume the one that is there."""
        paths = tuple(Path(os.path.relpath(r.resolve(), out.resolve())).as_posix() for r in runs)
        if len(set(paths)) < len(paths) or len(paths) > (1 if unaided else MOST_RUNS):
            raise InputError(f"Give up to {MOST_RUNS} different runs or, with --unaided, one.")
        if not is_study(out):
            if out.is_file() or any(not each.match(DRAFT_NAME) for each in out.glob("*")):
                raise InputError(f"{out} holds other files. Choose another --out.")
            drawn = secrets.randbits(48) if seed is None else seed
            new = cls(out.resolve(), StudyFile(FORMAT, VERSION, paths, unaided, drawn), images)
            if not new.cases:
                raise InputError("There is no case that each of these runs has read.")
            RunFolder(out).write_json(STUDY_FILE, new.stored)
        study = cls.open(out, images)
        same = set(study.stored.runs) == set(paths) and study.stored.unaided == unaided
        if not same or seed not in (None, study.stored.seed):
            raise InputError(
                f"{out} is a study with other runs or options. "
                f"Resume it with `gaze review {out}`, or choose another --out."
            )
        return study

    @cached_property
    def runs(self) -> list[Run]:
        return [Run.open(os.path.normpath(self.path / each)) for each in self.stored.runs]

    @cached_property
    def cases(self) -> list[ReviewCase]:
        """The cases to read. Of a run with repeats, the first is reviewed."""
        tables = [{r.case.id: r for r in run.rows if not r.repeat} for run in self.runs]
        _check_same_images(self.runs)
        if self.stored.unaided:
            return [ReviewCase(r.case, self.runs, (), self.images) for r in tables[0].values()]
        shared = ([t[name] for t in tables] for name in tables[0] if all(name in t for t in tables))
        read = (rows for rows in shared if not any(row.cause in INFRASTRUCTURE for row in rows))
        return [ReviewCase(rows[0].case, self.runs, rows, self.images) for rows in read]

    def worklist(self, reader: str) -> list[ReviewCase]:
        return sorted(self.cases, key=lambda each: self._lot(reader, each.case.id))

    def sides(self, reader: str, case: ReviewCase) -> list[int]:
        """Return the number of the run that a reader sees on each side, which differs by case."""
        return sorted(range(len(case.rows) or 1), key=lambda n: self._lot(reader, case.case.id, n))

    def log(self, reader: str) -> Log:
        return Log(self.path / "readers" / f"{reader}.jsonl")

    def finished(self) -> dict[str, dict[ReviewCase, Work]]:
        """Return the work of each reader on each case that they have finished."""
        logs = {file.stem: Log(file) for file in sorted(self.path.glob("readers/*.jsonl"))}
        return {
            reader: {case: work for case in self.cases if (work := log.work_on(case)).done}
            for reader, log in logs.items()
        }

    def works(self) -> dict[ReviewCase, list[Work]]:
        """Return all the readers' finished work on each case that has any."""
        readers = self.finished().values()
        works = {case: [own[case] for own in readers if case in own] for case in self.cases}
        return {case: own for case, own in works.items() if own}

    def _lot(self, *about: object) -> bytes:
        """Return a key to shuffle by. Unlike `random`, it is the same in every release."""
        return hashlib.sha256(dumps([str(self.stored.seed), *about])).digest()


def is_study(path: Path) -> bool:
    return os.path.isfile(path / STUDY_FILE)  # noqa: PTH113 (a long name must not raise)


def usual_folder(runs: Sequence[Path], unaided: bool) -> Path:
    """Return where a study of these runs is kept by default, which is beside the first by name."""
    paths = sorted(run.resolve() for run in runs)
    name = "-vs-".join(path.name for path in paths)
    return paths[0].with_name(f"{name}-{'unaided' if unaided else 'review'}")


def _check_same_images(runs: Sequence[Run]) -> None:
    known: dict[tuple[str, str], object] = {}
    for line in (line for run in runs for line in run.lines("cases.jsonl")):
        facts = {"count": len(line.get("images", ())), "content": line.get("sha256")}
        if any(v and known.setdefault((line["id"], k), v) != v for k, v in facts.items()):
            raise InputError(f"These runs read case {line['id']} from different images.")
