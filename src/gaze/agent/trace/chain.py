"""This module reads a trace, and checks that nobody has changed it."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pybase64

from gaze.agent.trace.events import (
    FORMAT,
    VERSION,
    Answered,
    Failed,
    Outcome,
    Shown,
    Start,
    parse_event,
)
from gaze.agent.trace.record import Record, pictures_of
from gaze.core.errors import InputError
from gaze.core.types import EncodedImage, Picture
from gaze.core.util.atomic_write import FileKind, write_files
from gaze.core.util.typed import parse_as
from gaze.core.util.values import Json, dumps, loads

MAX_BYTES = 2**30

_UNREADABLE = {"type": "unreadable"}
_TRACE = FileKind("a trace", "path", f'"format":"{FORMAT}"'.encode())


def hash_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def seal_after(line: bytes) -> bytes:
    """Return the closing line. It holds only a hash, so that no byte can change unnoticed."""
    return dumps({"type": "seal", "prev": hash_of(line)})


@dataclass(frozen=True)
class Trace:
    """A trace holds all that a model saw and said in one episode."""

    lines: Sequence[bytes] = field(repr=False)
    path: Path | None = field(default=None, compare=False)
    """This is the file that the trace was written to or read from, if there is one."""

    @classmethod
    def read(cls, path: Path | str) -> Trace:
        """Open a trace. One that a crash cut off opens up to its last whole line."""
        path = Path(path)
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_BYTES:,} bytes for a trace.")
        data = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
        *lines, rest = data.replace(b"\r\n", b"\n").split(b"\n")
        after_outcome = bool(lines) and _parse(lines[-1])["type"] in ("outcome", "seal")
        torn = (
            seal_after(lines[-1])[:-1].startswith(rest)
            if after_outcome
            else _parse(rest) == _UNREADABLE
        )
        trace = cls(tuple(lines if torn else [*lines, rest]), path)
        start, second = map(_parse, [*trace.lines[:2], b"", b""][:2])
        if "prev" in second and second["prev"] != hash_of(trace.lines[0]):
            return trace  # its first line was edited, which `first_break` will say
        if start.get("format") != FORMAT or not isinstance(start.get("version"), int):
            raise InputError(f"{path} is not a GAZE trace.")
        if start["version"] > VERSION:
            raise InputError(
                f"{path} has trace format {start['version']}, and this GAZE reads up to "
                f"{VERSION}. Upgrade GAZE to open it."
            )
        return trace

    def save(self, path: Path | str) -> Path:
        return write_files([(Path(path), _TRACE, (line + b"\n" for line in self.lines))])[0]

    @cached_property
    def events(self) -> list[Json]:
        """These are the lines as dicts, each with a `type`. A damaged line's is `unreadable`."""
        return [_parse(line) for line in self.lines]

    def of_type(self, *types: str) -> list[Json]:
        return [event for event in self.events if event["type"] in types]

    @property
    def outcome(self) -> Json | None:
        """This says how the episode ended. It is `None` if the trace stops before the end."""
        last = (_parse(line) for line in self.lines[-2:])
        return next((event for event in last if event["type"] == "outcome"), None)

    @property
    def sealed(self) -> bool:
        return bool(self.events[-1]["type"] == "seal")

    @cached_property
    def views(self) -> list[Picture]:
        """These are the pictures that the model was shown, in the order of their view numbers."""
        return pictures_of(parse_as(Shown, each, "A picture") for each in self.of_type("picture"))

    @cached_property
    def record(self) -> Record:
        """These are the lines as typed events. A damaged trace raises `InputError`."""
        return Record.parse(self.events, str(self.path or "the trace"))

    def first_break(self) -> int | None:
        """Return the first line, counted from 1, at which the hash chain breaks, or `None`."""
        for index, event in enumerate(self.events):
            if event["type"] == "unreadable":
                return index + 1
            if index and event.get("prev") != hash_of(self.lines[index - 1]):
                return index
            if index and self.events[index - 1]["type"] in ("outcome", "seal"):
                closes = self.events[index - 1]["type"] == "outcome"
                if not closes or self.lines[index] != seal_after(self.lines[index - 1]):
                    return index + 1
        return None


def picture_bytes(image: EncodedImage) -> bytes:
    try:
        return pybase64.b64decode(image.data)
    except ValueError:
        return b""


def picture_hash(image: EncodedImage) -> str:
    return hash_of(picture_bytes(image))


def _parse(line: bytes) -> Json:
    try:
        event = loads(line)
    except ValueError:
        event = None
    readable = isinstance(event, dict) and isinstance(event.get("type"), str)
    return event if readable else dict(_UNREADABLE)


def read_outcome(path: Path) -> Outcome | None:
    """Return a sealed trace's outcome, without reading the pictures before it."""
    try:
        with path.open("rb") as file:
            size = file.seek(0, 2)
            for reach in (2**14, size):
                file.seek(max(0, size - reach))
                if len(last := file.read().splitlines()[-3:]) == 3:
                    break
    except FileNotFoundError:
        return None
    if len(last) < 3 or last[2] != seal_after(last[1]):
        return None
    outcome = parse_event(_parse(last[1]), f"The outcome in {path}")
    return outcome if isinstance(outcome, Answered | Failed) else None


def read_ends(path: Path) -> tuple[Start, Outcome] | None:
    """Return a sealed trace's first line and outcome."""
    if (outcome := read_outcome(path)) is None:
        return None
    with path.open("rb") as file:
        start = _parse(file.readline())
    is_trace = start.get("format") == FORMAT
    return (parse_as(Start, start, f"Line 1 of {path}"), outcome) if is_trace else None
