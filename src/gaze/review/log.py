"""Each reader has a file with a line for each action. The last line about a thing is what holds.

A line is on the disk before the page is told that it was saved. A kill can therefore cut short
only a line that the reader never saw saved, and such a line is passed over.
"""

import os
import re
import threading
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

import filelock

from gaze.core.findings import Finding
from gaze.core.util.files import json_lines
from gaze.core.util.typed import parse_as
from gaze.core.util.values import dumps
from gaze.review.cases import ReviewCase

Part: TypeAlias = Literal[
    "finding", "field", "complete", "rating", "comment", "preference", "done", "time"
]
Verdict: TypeAlias = Literal["accepted", "corrected", "rejected", "added"]


@dataclass(frozen=True)
class Entry:
    case: str
    digest: str
    """The digest of the readings that the reader was shown."""
    part: Part
    run: int = 0
    key: str = ""
    """Which finding or field it is about."""
    verdict: Verdict | None = None
    value: bool | int | str | None = None
    """A preference is the number of a run, or -1 if the reader has none."""
    finding: Finding | None = None
    undo: bool = False
    """Whether it takes back the last entry about the same thing."""
    seconds: float = 0.0
    """The reading time since the entry before."""
    time: str = ""


@dataclass
class Work:
    """This holds what one reader has done on one case."""

    history: dict[tuple[Part, int, str], list[Entry]] = field(default_factory=dict)
    seconds: float = 0.0
    done: bool = False

    def add(self, entry: Entry) -> None:
        self.seconds += 0 if self.done else entry.seconds
        earlier = self.history.setdefault((entry.part, entry.run, entry.key), [])
        if entry.undo:
            del earlier[-1:]
        elif entry.part != "time":
            earlier.append(entry)
        # A finished case that is changed must be finished again, so no half of a change counts.
        self.done = entry.part == "done" or (self.done and entry.part in ("comment", "time"))

    @property
    def is_begun(self) -> bool:
        return any(self.history.values())

    def latest(self, part: Part, run: int = 0) -> dict[str, Entry]:
        """Return the entry that holds for each key."""
        known = self.history.copy()  # Another request may be adding to it.
        return {at[2]: own[-1] for at, own in known.items() if own and at[:2] == (part, run)}

    def value(self, part: Part, run: int = 0) -> bool | int | str | None:
        return entry.value if (entry := self.latest(part, run).get("")) else None


class Log:
    def __init__(self, path: Path) -> None:
        self.path, self._read, self._lock = path, 0, threading.Lock()
        self._work = defaultdict[tuple[str, str], Work](Work)

    def locked(self) -> filelock.BaseFileLock:
        """Hold this to append. It keeps out the same reader on another tab or server."""
        self.path.parent.mkdir(exist_ok=True)
        return filelock.FileLock(self.path.with_name(f".{self.path.stem}.lock"))

    def append(self, entry: Entry) -> None:
        values = {name: value for name, value in vars(entry).items() if value is not None}
        with self.path.open("ab+") as file:
            file.seek(max(file.tell() - 1, 0))
            # The mark spoils a line that lacks only its end, as nobody has seen that line hold.
            cut_short = b"" if file.read(1) in (b"", b"\n") else b" (cut short)\n"
            file.write(cut_short + dumps(values) + b"\n")
            file.flush()
            os.fsync(file.fileno())

    def work_on(self, shown: ReviewCase) -> Work:
        """Return the work so far, after reading whatever any server has appended."""
        with self._lock:
            if self.path.exists() and self.path.stat().st_size > self._read:
                self._catch_up()
            return self._work[shown.case.id, shown.digest]

    def _catch_up(self) -> None:
        with self.path.open("rb") as file:
            file.seek(self._read)
            *lines, _unfinished = file.read().split(b"\n")
        read = json_lines(lines, lambda _number, _cause: None)
        for entry in [parse_as(Entry, values, str(self.path)) for _, values in read]:
            self._work[entry.case, entry.digest].add(entry)
        self._read += sum(len(line) + 1 for line in lines)


def reader_named(text: str) -> str | None:
    """Return the form of a name that is also its file's, or `None` if it cannot be a name."""
    name = "-".join(re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold()))
    return name if 0 < len(name) <= 40 else None
