"""A run on disk.

    settings.json      what was run, with the format's version
    cases.jsonl        the cases with their truth, so that scoring needs no data set,
                       and the hashes of their images
    traces/            one for each episode; these alone say what is finished
    results.jsonl      each episode's prediction and own scores, made from the traces
    summary.json       the metrics

Traces are appended to, and every other file is replaced in one step. So whenever the process
dies, each file is whole or is an unsealed trace, whose case is simply run again.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import filelock

from gaze._util.atomic_write import DRAFT_NAME, replacing
from gaze._util.files import read_json_object
from gaze._util.values import Json, dumps, json_text, loads, shorten
from gaze.evaluation.case import Case
from gaze.exceptions import InputError
from gaze.trace.chain import read_ends

FORMAT = "gaze-run"
VERSION = 1
INFRASTRUCTURE = ("model_error", "bad_input", "cancelled", "error", "not_run")
"""Causes that say nothing about the model. Such cases are run again on resuming."""

_NEEDED = ("benchmark", "options", "model", "arm", "repeats")
_OWN_FILES = (".lock", "cases.jsonl", DRAFT_NAME)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def open(cls, path: Path | str) -> RunFolder:
        folder = cls(Path(path))
        folder.settings()
        return folder

    @classmethod
    def at(cls, path: Path | str) -> RunFolder | None:
        """The run at a path, or `None` if the path is not a folder."""
        return cls.open(path) if Path(path).is_dir() else None

    def settings(self) -> Json:
        file = self.path / "settings.json"
        settings = read_json_object(file) if file.is_file() else {}
        if settings.get("format") != FORMAT:
            raise InputError(f"{self.path} is not a run folder: `gaze eval --out` makes one.")
        with reading(file):
            if settings["version"] > VERSION:
                raise InputError(
                    f"{self.path} has run format {settings['version']}, and this GAZE reads up "
                    f"to {VERSION}. Upgrade GAZE to open it."
                )
            if absent := [name for name in _NEEDED if name not in settings["settings"]]:
                raise KeyError(absent[0])
        return settings

    def cases(self) -> list[Case]:
        with reading(self.path / "cases.jsonl"):
            return list(map(Case.from_json, self.read_lines("cases.jsonl")))

    def episodes(self) -> Iterator[tuple[Case, int]]:
        """Each case with each repeat, in the order of the results."""
        cases, repeats = self.cases(), self.settings()["settings"]["repeats"]
        return ((case, repeat) for repeat in range(repeats) for case in cases)

    def trace_path(self, case_id: str, repeat: int = 0) -> Path:
        """Ids are anyone's text, so the name keeps their safe letters and adds a hash."""
        slug = re.sub(r"[^A-Za-z0-9_-]+", "_", case_id)[:60]
        digest = hashlib.sha256(dumps(case_id)).hexdigest()[:10]
        return self.path / "traces" / f"{slug}-{digest}{f'-r{repeat}' if repeat else ''}.jsonl"

    def ends(self, case_id: str, repeat: int) -> tuple[Json, Json] | None:
        """An episode's first line and outcome, if it has ended. A copy of another's is not it."""
        ends = read_ends(self.trace_path(case_id, repeat))
        named = ends[0].get("case", {}) if ends else {}
        return ends if (named.get("id"), named.get("repeat")) == (case_id, repeat) else None

    def finished(self, case_id: str, repeat: int) -> Json | None:
        """The outcome of an episode that is not to be run again."""
        ends = self.ends(case_id, repeat)
        return ends[1] if ends and _is_finished(ends[1]) else None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system releases the lock when its process ends, however it ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(self.path / ".lock", timeout=0).acquire()
        except filelock.Timeout:
            raise InputError(f"{self.path} is in use by a running gaze process.") from None
        with held:
            yield

    def check_usable(self) -> None:
        if self.path.is_file():
            raise InputError(f"{self.path} is a file, and a run is a folder. Choose another --out.")
        if (self.path / "settings.json").exists():
            self.settings()
        elif self.path.exists() and any(
            not any(map(each.match, _OWN_FILES)) for each in self.path.iterdir()
        ):
            raise InputError(
                f"{self.path} holds other files and is not a run. Choose another --out."
            )
        elif (self.path / "cases.jsonl").exists() and not (self.path / ".lock").exists():
            raise InputError(f"{self.path} holds a cases.jsonl of yours. Choose another --out.")

    def check_same(self, identity: Json, cases: Sequence[Case], hashes: Mapping[str, str]) -> bool:
        """Whether this very run is here. Refuses to mix it with the results of another."""
        if not (self.path / "settings.json").exists():
            return False
        changes = differences(self.settings()["settings"], loads(dumps(identity)))
        if changes and self._has_results():
            raise InputError(
                f"{self.path} was run with other settings: {'; '.join(changes)}. "
                "Use the same ones to resume it, or choose another --out."
            )
        if not changes:
            self._check_images(cases, identity["repeats"], hashes)
        return not changes

    def claim(
        self, identity: Json, notes: Json, cases: Sequence[Case], hashes: Mapping[str, str]
    ) -> None:
        """Start a run here, or make sure that the one which is here is the same."""
        if not self.check_same(identity, cases, hashes):
            for stale in (self.path / "traces").glob("*.jsonl"):
                stale.unlink()
        lines = (c.to_json() | {"sha256": [hashes[each] for each in c.images]} for c in cases)
        self.write_lines("cases.jsonl", lines)
        self.write_json(
            "settings.json", {"format": FORMAT, "version": VERSION, "settings": identity, **notes}
        )

    def read_lines(self, name: str) -> Iterator[Json]:
        with (self.path / name).open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    yield loads(line)
                except ValueError:
                    raise InputError(f"{self.path / name}: line {number} is damaged.") from None

    def write_lines(self, name: str, values: Iterable[object]) -> None:
        _replace_file(self.path / name, (dumps(value) + b"\n" for value in values))

    def write_json(self, name: str, value: Json) -> None:
        _replace_file(self.path / name, [json.dumps(loads(dumps(value)), indent=2).encode(), b"\n"])

    def _has_results(self) -> bool:
        """A run that never got an answer, say with a misspelt model, has nothing to protect."""
        ends = map(read_ends, (self.path / "traces").glob("*.jsonl"))
        return any(each and _is_finished(each[1]) for each in ends)

    def _check_images(self, cases: Sequence[Case], repeats: int, hashes: Mapping[str, str]) -> None:
        """An image may be mended, but not once a result rests on it."""
        for case, line in zip(cases, self.read_lines("cases.jsonl"), strict=False):
            for image, before in zip(case.images, line.get("sha256", ()), strict=False):
                changed = hashes[image] != before
                if changed and any(self.finished(case.id, repeat) for repeat in range(repeats)):
                    raise InputError(
                        f"{image} has changed since case {case.id} of {self.path} was run. "
                        "Put it back to resume the run, or choose another --out."
                    )


@contextmanager
def reading(file: Path, advice: str = "") -> Iterator[None]:
    """Blame the file for a field that is missing, or of another kind than was written."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{file} is damaged ({error!r}). {advice}".strip()) from error


def _is_finished(outcome: Json) -> bool:
    return outcome.get("cause") not in INFRASTRUCTURE


def _replace_file(path: Path, pieces: Iterable[bytes]) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())


def differences(before: Json, now: Json) -> list[str]:
    """In words. A setting that only one side has came with another release, and is not one."""
    return list(_differences(before, now, ""))


def _differences(before: Json, now: Json, prefix: str) -> Iterator[str]:
    for name in (name for name in now if name in before and before[name] != now[name]):
        if isinstance(before[name], dict) and isinstance(now[name], dict):
            keys = dict.fromkeys([*before[name], *now[name]]) if name == "options" else {}
            yield from _differences(keys | before[name], keys | now[name], f"{prefix}{name}.")
        elif name.endswith("_sha256"):
            yield f"the {name.removesuffix('_sha256')} differ"
        else:
            was, wanted = (shorten(json_text(side[name]), 60) for side in (before, now))
            yield f"{prefix}{name} was {was}, and is now {wanted}"
