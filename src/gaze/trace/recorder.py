"""Writing a trace as things happen."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeAlias

from gaze.trace.record import FORMAT, VERSION, Trace, hash_of, picture_hash, seal_after
from gaze.types import Picture
from gaze.values import Json, dumps, loads
from gaze.version import __version__

Listener: TypeAlias = Callable[[Json], object]
"""Called with each event as it is recorded."""
Sink: TypeAlias = Callable[[bytes], object]
"""Called with each line, which has no line end."""


def file_sink(path: Path) -> Sink:
    """The file is opened for each line, as hundreds of episodes may be waiting on a model."""
    begun = False

    def write(line: bytes) -> None:
        nonlocal begun
        if not begun:
            path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab" if begun else "wb") as file:
            begun = True
            file.writelines((line, b"\n"))

    return write


def new_path_in(folder: Path) -> Path:
    return folder / f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:12]}.jsonl"


class Recorder:
    """Each line goes to the file as it is recorded, so a crash loses at most that line."""

    def __init__(self, to: Path | Sink | None = None, listener: Listener | None = None) -> None:
        self._path = to if isinstance(to, Path) else None
        self._write: Sink | None = file_sink(to) if isinstance(to, Path) else to
        self._listener = listener
        self._lines: list[bytes] = []
        self._stored: set[str] = set()
        self._began = time.monotonic()
        self.sealed = False

    @property
    def trace(self) -> Trace:
        return Trace(tuple(self._lines), self._path)

    def start(self, **fields: Any) -> None:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        self.record("start", format=FORMAT, version=VERSION, gaze=__version__, time=now, **fields)

    def record(self, type: str, **fields: Any) -> None:
        previous = hash_of(self._lines[-1]) if self._lines else None
        seconds = round(time.monotonic() - self._began, 3)
        self._append(dumps({"type": type, "prev": previous, "seconds": seconds, **fields}))

    def picture(self, view: int, picture: Picture) -> None:
        """Record a view. The bytes of a picture that is shown twice are stored once."""
        digest = picture_hash(picture.image)
        facts = {"size": picture.size, "label": picture.label, "panels": picture.panels}
        image = {} if digest in self._stored else vars(picture.image)
        self._stored.add(digest)
        self.record("picture", view=view, sha256=digest, **facts, **image)

    def finish(self, **outcome: Any) -> None:
        self.sealed = True
        self.record("outcome", **outcome)
        self._append(seal_after(self._lines[-1]))

    def _append(self, line: bytes) -> None:
        if self._write is not None:
            try:
                self._write(line)
            except OSError:
                self._path = self._write = None  # nothing may follow half a line
                raise
        self._lines.append(line)
        if self._listener is not None:
            self._listener(loads(line))
