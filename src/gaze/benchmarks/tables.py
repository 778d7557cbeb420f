"""Rows from JSON Lines, JSON, CSV, TSV or Parquet. The content, not the name, gives the format.

Rows are numbered as their author sees them: by line in JSON Lines, as a spreadsheet numbers
them in CSV and TSV, and by position elsewhere. Column names are reduced to `lower_snake_case`.
"""

from __future__ import annotations

import io
import json
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import find_spec, module_from_spec
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from gaze._util.files import MAX_TEXT_BYTES, json_lines, parse_json_text, read_text
from gaze._util.values import Json, loads, shorten
from gaze.exceptions import InputError, import_extra

T = TypeVar("T")
_Numbered: TypeAlias = Iterable[tuple[int, Any]]

SHOWN_PROBLEMS = 20
_DELIMITERS = ",\t;|"
_TITLE_ROWS = 30
_NOT_SPACE = re.compile(r"\S")


class Table:
    """A file's rows, and the problems found in them, which are reported together."""

    def __init__(
        self,
        path: Path,
        key: str,
        columns: Collection[str] = (),
        extra: str = "nova",
        rows: Sequence[Json] | None = None,
    ) -> None:
        """`key` is a column that must be there. None of `columns` may appear twice.

        Given `rows`, the path only names where they came from.
        """
        self.path, self.key, self._columns = path, key, {key, *columns}
        self._problems: list[tuple[int, str]] = []
        self.rows: list[tuple[int, Json]] = []
        try:
            for number, row in self._read(extra) if rows is None else enumerate(rows, 1):
                if row := self._named(number, row):
                    self.rows.append((number, row))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
        if not self.rows:
            self.check()
            raise InputError(f"{path} has no rows.")
        self.columns = list(dict.fromkeys(name for _, row in self.rows for name in row))
        self.require(key)

    def require(self, *names: str) -> None:
        if missing := [name for name in names if name not in self.columns]:
            found = shorten(", ".join(self.columns), 200)
            raise InputError(f"{self.path} has no column {missing[0]!r}. It has: {found}.")

    def convert(self, read: Callable[[int, Json], T]) -> list[T]:
        """Read every row. A `ValueError` is a problem of its row, and any problem is an error."""
        made = []
        for number, row in self.rows:
            try:
                made.append(read(number, row))
            except ValueError as error:
                name = row.get("id")
                self._problem(number, str(error), "" if name in (None, "") else f" (id {name})")
        self.check()
        return made

    def check(self) -> None:
        if self._problems:
            lines = [line for _, line in sorted(self._problems)]
            raise InputError(listing(f"{self.path} has problems in {len(lines):,} row", lines))

    def _problem(self, number: int, text: str, label: str = "") -> None:
        self._problems.append((number, f"row {number}{shorten(label, 60)}: {text}"))

    def _bad_line(self, number: int, cause: str) -> None:
        self._problem(number, f"it is not valid JSON ({cause})")

    def _named(self, number: int, row: Any) -> Json | None:
        if not isinstance(row, dict):
            self._problem(number, "it is not a JSON object")
            return None
        named = {column_name(name): value for name, value in row.items()}
        if len(named) < len(row) and (twice := self._repeated(map(column_name, row))):
            self._problem(number, f"it has {twice!r} twice")
            return None
        return named

    def _repeated(self, names: Iterable[str]) -> str | None:
        used = [name for name in names if name in self._columns]
        return next((name for name in used if used.count(name) > 1), None)

    def _read(self, extra: str) -> _Numbered:
        with self.path.open("rb") as file:
            head = file.read(4)
        if head == b"PAR1":
            return enumerate(_parquet(self.path, extra), 1)
        if head in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            raise InputError(f"{self.path} is a workbook or an archive. Save the rows as CSV.")
        text = read_text(self.path)
        if text.lstrip().startswith(("{", "[")):
            return self._json(text)
        if self.path.suffix.lower() in (".json", ".jsonl", ".ndjson") and not self._header(text):
            return self._json(text)
        return self._delimited(text)

    def _json(self, text: str) -> _Numbered:
        try:
            whole = loads(text)
        except ValueError:
            return self._json_in_parts(text)
        if isinstance(whole, dict):
            # Its keys may be ids, and only the slower parser sees one that is repeated.
            whole = parse_json_text(text, str(self.path))
        return enumerate(self._unwrap(whole), 1)

    def _json_in_parts(self, text: str) -> _Numbered:
        # Not `splitlines`, which also breaks at characters that JSON allows inside strings.
        lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        whole = (line.strip().endswith("}") and line.startswith("{") for line in lines)
        if not text.lstrip().startswith("[") and any(whole):
            return json_lines(lines, self._bad_line)
        with suppress(ValueError, RecursionError):
            return list(_concatenated(text))
        return enumerate(self._unwrap(parse_json_text(text, str(self.path))), 1)

    def _unwrap(self, value: Any) -> list[Any]:
        """The rows of a list, of an object around one list, or of an object keyed by id."""
        if not isinstance(value, dict):
            return value if isinstance(value, list) else [value]
        if self.key in map(column_name, value):
            return [value]
        if all(isinstance(row, dict) for row in value.values()):
            return [{"id": name, **row} for name, row in value.items()]
        lists = [v for v in value.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
        return lists[0] if len(lists) == 1 else [value]

    def _header(self, text: str) -> tuple[str, int, list[str]] | None:
        """The delimiter, number and names of the row that has most of our columns."""
        found = []
        for delimiter in _DELIMITERS:
            with suppress(_csv().Error):
                rows = islice(_cells(text[:200_000], delimiter, strict=False), _TITLE_ROWS)
                for number, cells in enumerate(rows, 1):
                    if self.key in (names := list(map(column_name, cells))):
                        known = len(self._columns.intersection(names))
                        found.append(((known, -number, len(names)), (delimiter, number, names)))
        return max(found)[1] if found else None

    def _delimited(self, text: str) -> _Numbered:
        if not (header := self._header(text)):
            first = shorten(text.strip().partition("\n")[0].strip(), 200)
            raise InputError(f"{self.path} has no column {self.key!r}. It starts: {first}")
        delimiter, number, names = header
        if twice := self._repeated(names):
            raise InputError(f"{self.path} has two columns named {twice!r}.")
        rows = islice(_cells(text, delimiter, strict=True), number, None)
        key_at = names.index(self.key)
        width = max(index for index, name in enumerate(names) if name) + 1
        try:
            for cells in rows:
                number += 1
                again = key_at < len(cells) and cells[key_at].strip("\ufeff ").lower() == self.key
                if again and list(map(column_name, cells)) == names:
                    continue
                if "".join(cells[width:]).strip():
                    fix = f"Put quotes around a value that holds {delimiter!r}"
                    self._problem(number, f"it has {len(cells)} cells for {width} columns. {fix}")
                elif "".join(cells).strip():
                    yield number, dict(zip(names, cells, strict=False))
        except _csv().Error:
            self._problem(number + 1, "a quote is not closed, or is not doubled inside quotes")


def listing(counted: str, lines: Sequence[str]) -> str:
    """A heading that ends in a noun to be made plural, and the first of the lines."""
    shown = list(lines[:SHOWN_PROBLEMS])
    if len(lines) > len(shown):
        shown.append(f"and {len(lines) - len(shown):,} more")
    return "\n  ".join([f"{counted}{'s' * (len(lines) > 1)}:", *shown])


@lru_cache(maxsize=1024)
def column_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.replace("\ufeff", "").strip().lower())


@cache
def _csv() -> Any:
    """A private copy of the `csv` module's parser, because `csv`'s cell limit is process-wide."""
    spec: Any = find_spec("_csv")
    spec.loader.exec_module(module := module_from_spec(spec))
    module.field_size_limit(MAX_TEXT_BYTES)
    return module


def _cells(text: str, delimiter: str, *, strict: bool) -> Any:
    if strict:  # it would refuse the spaces that people leave after a closing quote
        text = re.sub(rf'(?<!")" +(?=[{re.escape(delimiter)}\r\n]|\Z)', '"', text)
    stream = io.StringIO(text, newline="")
    return _csv().reader(stream, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _concatenated(text: str) -> _Numbered:
    """Objects that follow one another over several lines each, as `jq` writes them."""
    decoder, at, number = json.JSONDecoder(), 0, 0
    while start := _NOT_SPACE.search(text, at):
        value, at = decoder.raw_decode(text, start.start())
        for row in value if isinstance(value, list) else [value]:
            number += 1
            yield number, row


def _parquet(path: Path, extra: str) -> list[Json]:
    parquet = import_extra("pyarrow.parquet", extra)
    try:
        with parquet.ParquetFile(path) as file:
            return [row for batch in file.iter_batches(4096) for row in batch.to_pylist()]
    except (ValueError, OSError) as error:
        raise InputError(f"{path} is not a whole Parquet file: {error}") from error
