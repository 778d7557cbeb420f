"""Cases whose scans are on a PACS: the studies that match a query, or those that a table names."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from gaze.core.errors import InputError
from gaze.core.util.values import Json
from gaze.datasets import cells
from gaze.datasets.base import Benchmark
from gaze.datasets.batch import Batch
from gaze.datasets.layouts.listing import examples
from gaze.datasets.own import OwnCases
from gaze.datasets.own_columns import COLUMNS
from gaze.datasets.tables import Table
from gaze.scans.dicomweb.pacs import Pacs
from gaze.scans.dicomweb.priors import patient_of
from gaze.scans.dicomweb.searching import Tags, name_of
from gaze.scans.readers.parts import Part
from gaze.scans.visits import PRIOR
from gaze.scoring.case import Case

_KEYS = dict.fromkeys(("study_uid", "study_instance_uid", "studyinstanceuid"), "StudyInstanceUID")
_KEYS |= dict.fromkeys(("accession_number", "accessionnumber", "accession"), "AccessionNumber")
_TABLE = "--dicomweb takes one table that names studies by study_uid or accession_number"


class PacsCases:
    """Cases are listed first and downloaded afterwards, so that a sample downloads only its own."""

    def __init__(self, pacs: Pacs | str, out: Path, already_read: Iterable[str]) -> None:
        self.pacs = Pacs(pacs) if isinstance(pacs, str) else pacs
        self.out, self.studies = out, dict[str, Tags]()
        # A run resumes with the files that it read, even if their study has changed since.
        folders = (Part.at(each).whole for each in already_read)
        self.folders = {each.name: each for each in folders if each.is_dir()}

    def load(self, benchmark: Benchmark, data: Path | None) -> list[Case]:
        paths = benchmark.inputs if isinstance(benchmark, Batch) else [data] if data else []
        if not isinstance(benchmark, OwnCases) or len(paths) > 1 or any(map(Path.is_dir, paths)):
            raise InputError(f"{_TABLE}.")
        if not paths:
            self.studies = {name_of(each): each for each in self.pacs.studies()}
            return list(map(Case, self.studies))
        table = Table(paths[0], "id", (*COLUMNS, *_KEYS, "labels"))
        if not _KEYS.keys() & table.columns or self.pacs.uids:
            raise InputError(f"{_TABLE}, and then no --study.")
        table.rewrite(lambda row: self._take_study(row, table.path))
        table.columns = ["image", *(c for c in table.columns if c not in (*_KEYS, "image"))]
        return benchmark.cases_in(table)

    def _take_study(self, row: Json, table: Path) -> Json:
        """Find a row's study, and remove its identifiers, which a run would otherwise keep."""
        query = {tag: text for column, tag in _KEYS.items() if (text := cells.text(row, column))}
        if not query or not all(cells.empty(row.get(each)) for each in ("image", "images")):
            raise ValueError("it must name a study on the PACS, and no image")
        self.studies[cells.required(row, "id")] = self.pacs.one(query)
        # Any file that exists can stand for the scan until that is downloaded.
        return row | dict.fromkeys(_KEYS) | {"image": [str(table.absolute())]}

    async def with_scans(self, benchmark: Benchmark, cases: Sequence[Case]) -> list[Case]:
        done, groups = [], dict[object, str]()
        for case in cases:  # A thread cannot be interrupted, so each downloads only one case.
            folders = await asyncio.to_thread(self._folders_of, study := self.studies[case.id])
            group = case.group or groups.setdefault(patient_of(study) or case.id, case.id)
            visits = ("current", PRIOR) if folders[1:] else ()
            done.append(replace(case, images=folders, visits=visits, group=group))
        if self.pacs.prior and (alone := [each.id for each in done if len(each.images) == 1]):
            note = f"Read alone, with no comparable prior: {len(alone):,} ({examples(alone)})."
            benchmark.note = " ".join(filter(None, (benchmark.note, note)))
        return done

    def _folders_of(self, study: Tags) -> list[str]:
        wanted = self.pacs.with_prior(study)
        return [str(self.folders.get(name_of(e)) or self.pacs.fetch(e, self.out)) for e in wanted]
