"""Write a run's folder, and decide whether the run that is there may be resumed.

Traces are appended to, and every other file is replaced in one step. So whenever the process
dies, each file is whole or is an unsealed trace, whose case is simply run again.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import filelock

from gaze.core.errors import InputError
from gaze.core.util.atomic_write import DRAFT_NAME, replacing
from gaze.core.util.values import Json, dumps, json_text, loads, shorten
from gaze.runs.budget import RETRIED, keep_attempt
from gaze.runs.run import MASKS, MATCHING, Origin, Run, SettingsFile
from gaze.scoring.case import Case
from gaze.scoring.match_options import STRICT, MatchOptions

SHEETS = "dry-run*.html"
"""A dry run leaves these pages in the folder that the run would have."""
_OWN_FILES = (SHEETS, ".lock", "cases.jsonl", "truth", DRAFT_NAME)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes out. The system releases the lock even if this one is killed."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(self.path / ".lock", timeout=0).acquire()
        except filelock.Timeout:
            raise InputError(f"{self.path} is in use by a running gaze process.") from None
        with held:
            yield

    def run(self) -> Run | None:
        """Return the run that the folder holds, if it holds one."""
        return Run.open(self.path) if (self.path / "settings.json").exists() else None

    def check_usable(self) -> None:
        """Refuse a folder that holds anything but a run, or the start of one."""
        if self.path.is_file():
            raise InputError(f"{self.path} is a file, and a run is a folder. Choose another --out.")
        if not self.path.exists() or self.run():
            return
        # A run begins by making its lock. Without one, a `cases.jsonl` or a `truth` is the user's.
        own = _OWN_FILES if (self.path / ".lock").exists() else (SHEETS, DRAFT_NAME)
        if any(not any(map(each.match, own)) for each in self.path.iterdir()):
            raise InputError(
                f"{self.path} holds other files and is not a run. Choose another --out."
            )

    def check_replaceable(self, origin: Origin) -> None:
        """Refuse to replace a run of another origin, which may be the only copy of its results."""
        self.check_usable()
        if run := self.run():
            old = run.stored.origin
            if old is None or (old.kind, old.source) != (origin.kind, origin.source):
                raise InputError(f"{self.path} holds another run. Choose another --out.")

    def replace_with(self, draft: Path) -> None:
        """Move a drafted run here. Its cases come last, so half a run is never read as whole."""
        for name in ("cases.jsonl", "summary.json", "results.jsonl", "report.html"):
            (self.path / name).unlink(missing_ok=True)
        for name in ("traces", "truth", MASKS, RETRIED):
            if (self.path / name).exists():
                shutil.rmtree(self.path / name)
        order = {"settings.json": -1, "cases.jsonl": 1}
        for part in sorted(draft.iterdir(), key=lambda each: order.get(each.name, 0)):
            if part.is_dir():
                shutil.copytree(part, self.path / part.name, dirs_exist_ok=True)
            else:
                _replace_file(self.path / part.name, [part.read_bytes()])

    def resumes(self, new: SettingsFile, cases: Sequence[Case], hashes: Mapping[str, str]) -> bool:
        """Return whether the folder holds this same run. Refuse it if it has other results."""
        if (run := self.run()) is None:
            return False
        if origin := run.stored.origin:
            raise InputError(
                f"{self.path} was made from {origin.source}, so it cannot be resumed. "
                "Choose another --out."
            )
        old, repeats = run.stored, range(run.settings.repeats)
        wanted = {k: v for k, v in loads(dumps(new.settings)).items() if k != "edition"}
        wanted["tool_definitions"] = {n: wanted["tool_definitions"][n] for n in wanted["tools"]}
        changes = differences(old.settings, wanted)
        if (changes or old.setup_sha256 != new.setup_sha256) and not run.has_results():
            return False  # It got no answer, perhaps through a misspelt model, so start again.
        reworded = old.settings.get("edition") != new.settings["edition"]
        # No flag brings back the prompts of another release, so that is said in its own words.
        outdated = reworded and changes == ["the prompts differ"]
        if changes and not outdated:
            raise InputError(
                f"{self.path} was run with other settings: {'; '.join(changes)}. "
                "Use the same ones to resume it, or choose another --out."
            )
        finished = (run.finished(case.id, repeat) for repeat in repeats for case in cases)
        if outdated or (old.setup_sha256 != new.setup_sha256 and not all(finished)):
            what = "wording in its prompts and messages" if reworded else "tools or settings"
            raise InputError(
                f"{self.path} was begun by GAZE {old.gaze}, and this GAZE has other {what}, so "
                "resuming would mix the two. Finish it with the GAZE that began it, score it as "
                "it is with `gaze score`, or choose another --out."
            )
        for case, line in zip(cases, run.lines("cases.jsonl"), strict=False):
            for image, before in zip(case.images, line.get("sha256", ()), strict=False):
                # An image may be corrected, but not once a result depends on it.
                if hashes[image] != before and any(run.finished(case.id, r) for r in repeats):
                    raise InputError(
                        f"{image} has changed since case {case.id} of {self.path} was run. "
                        "Put it back to resume the run, or choose another --out."
                    )
        return True

    def claim(
        self, new: SettingsFile, cases: Sequence[Case], hashes: Mapping[str, str], draft: Path
    ) -> Run:
        """Start a run here, or resume the one that is here. `draft` holds the cases' truth."""
        if not (resumed := self.resumes(new, cases, hashes)):
            for stale in list(self.path.glob("traces/*.jsonl")):
                keep_attempt(stale)
                stale.unlink(missing_ok=True)
        for file in draft.glob("truth/*"):
            _replace_file(self.path / "truth" / file.name, [file.read_bytes()])
        lines = (c.to_json() | {"sha256": [hashes[each] for each in c.images]} for c in cases)
        self.write_lines("cases.jsonl", lines)
        if not resumed:
            self.write_json("settings.json", new)
        return Run.open(self.path)

    def matching(self) -> MatchOptions:
        return run.matching if (run := self.run()) else STRICT

    def match_by(self, options: MatchOptions) -> Run:
        """Record how diagnoses are matched, and delete a summary that matched them otherwise."""
        if options != self.matching():
            (self.path / "summary.json").unlink(missing_ok=True)
            self.write_json(MATCHING, {"rule": options.rule, "synonyms": options.synonyms})
        return Run.open(self.path)

    def write_lines(self, name: str, values: Iterable[object]) -> None:
        _replace_file(self.path / name, (dumps(value) + b"\n" for value in values))

    def write_json(self, name: str, value: object) -> None:
        _replace_file(self.path / name, [json.dumps(loads(dumps(value)), indent=2).encode(), b"\n"])


def _replace_file(path: Path, pieces: Iterable[bytes]) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())


def differences(before: Json, now: Json, prefix: str = "") -> list[str]:
    """Describe each setting that differs, in words.

    A setting that only one side has came with another release, so it is not a difference. A
    benchmark's options are the exception.
    """
    found = []
    for name in (name for name in now if name in before and before[name] != now[name]):
        if isinstance(before[name], dict) and isinstance(now[name], dict):
            keys = dict.fromkeys([*before[name], *now[name]]) if name == "options" else {}
            found += differences(keys | before[name], keys | now[name], f"{prefix}{name}.")
        elif name == "edition":
            found.append("GAZE's own wording differs")
        elif name.endswith("_sha256"):
            found.append(f"the {name.split('_')[-2]} differ")
        else:
            values = before[name], now[name]
            was, wanted = ("unset" if v is None else shorten(json_text(v), 60) for v in values)
            found.append(f"{prefix}{name} was {was}, and is now {wanted}")
    return found
