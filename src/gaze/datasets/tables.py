"""This is the one reader of tables. It takes JSON Lines, JSON, CSV, TSV and Parquet.

A file's content gives its format. Rows are numbered as their author sees them: by line in JSON
Lines, as a spreadsheet numbers them in CSV and TSV, and by position in the other formats.
"""

import csv
import io
import re
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from gaze.core.errors import InputError, import_extra
from gaze.core.util.files import MAX_TEXT_BYTES, parse_json_text, read_text
from gaze.core.util.values import Json, shorten
from gaze.datasets.cells import Cells, Faults, empty
from gaze.datasets.footers import without_footers

T = TypeVar("T")
_Numbered: TypeAlias = Iterable[tuple[int, Any]]

_SHOWN_PROBLEMS = 20
_DELIMITERS = "\t;,|"
_TITLE_ROWS = 30
_JSON_START = re.compile(r'\s*(\{|\[\s*[\[\]{"])')
_OBJECT_ON_ONE_LINE = re.compile(r"^\{.*\}[ \t]*$", re.MULTILINE)
_LINE = re.compile("^.*", re.MULTILINE)
_CSV_LIMIT_LOCK = threading.Lock()


class Table:
    """This holds a file's numbered rows, with their column names in `lower_snake_case`.

    The column `key` must be there, and neither it nor any of `columns` may appear twice. `extra`
    is the extra to suggest if Parquet cannot be read. Given `rows`, the file is not opened.
    Totals and footnotes are left out, but never a row whose key is among `real`.
    """

    def __init__(
        self,
        path: Path,
        key: str,
        columns: Collection[str] = (),
        extra: str = "nova",
        rows: Sequence[Json] | None = None,
        real: Collection[str] = (),
    ) -> None:
        self.path, self._key, self._known = path, key, {key, *columns}
        try:
            found = self._read(extra) if rows is None else enumerate(rows, 1)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
        self.rows = [(number, row) for number, row in _read_each(path, found, self._named) if row]
        if rows is None:
            self.rows = without_footers(path, self.rows, key, real)
        if not self.rows:
            raise InputError(f"{path} has no rows.")
        self.columns = list(dict.fromkeys(chain.from_iterable(row for _, row in self.rows)))
        self.require(key)

    def require(self, *names: str) -> None:
        if missing := [name for name in names if name not in self.columns]:
            found = shorten(", ".join(self.columns), 200)
            raise InputError(f"{self.path} has no column {missing[0]!r}. It has: {found}.")

    def is_filled(self, column: str) -> bool:
        return any(not empty(row.get(column)) for _, row in self.rows)

    def readable(self, reader: Callable[[Cells, str], T], column: str) -> Iterator[T | None]:
        """Yield what `reader` makes of each cell of a column, or `None` for one that it refuses."""
        return (Faults().read(reader, row, column) for _, row in self.rows)

    def convert(self, read: Callable[[int, Json], T]) -> list[T]:
        """Call `read` on every row, and report all its `ValueError`s in one `InputError`.

        This empties the table. Each row is freed once it is read, to save memory.
        """
        self.rows.reverse()
        return list(_read_each(self.path, (self.rows.pop() for _ in range(len(self.rows))), read))

    def rewrite(self, change: Callable[[Json], Json]) -> None:
        """Replace each row with what `change` returns. Problems are reported as by `convert`."""
        self.rows = self.convert(lambda number, row: (number, change(row)))

    def _read(self, extra: str) -> _Numbered:
        with self.path.open("rb") as file:
            head = file.read(4)
        if head == b"PAR1":
            return enumerate(_parquet_rows(self.path, extra), 1)
        if head in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            raise InputError(f"{self.path} is a workbook or an archive. Save the rows as CSV.")
        text = read_text(self.path)
        if not _JSON_START.match(text) and (header := self._find_header(text)):
            return self._csv_rows(text, *header)
        if _is_json(self.path, text):
            return _json_rows(self.path, text, self._rows_within)
        first = shorten(text.strip().partition("\n")[0].strip(), 200)
        raise InputError(f"{self.path} has no column {self._key!r}. It starts: {first}")

    def _named(self, number: int, row: Any) -> tuple[int, Json]:
        names = _column_names(tuple(_as_object(number, row)))
        named = dict(zip(names, row.values(), strict=True))
        if len(named) < len(row) and (twice := self._repeated(names)):
            raise ValueError(f"it has {twice!r} twice")
        return number, named

    def _repeated(self, names: Iterable[str]) -> str | None:
        used = [name for name in names if name in self._known]
        return next((name for name in used if used.count(name) > 1), None)

    def _rows_within(self, whole: Json) -> list[Any]:
        """Return the rows of an object that is one row, is keyed by id or wraps a list of rows."""
        if self._key in map(column_name, whole):
            return [whole]
        if all(isinstance(row, dict) for row in whole.values()):
            return [{"id": name, **row} for name, row in whole.items()]
        lists = [v for v in whole.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
        return lists[0] if len(lists) == 1 else [whole]

    def _find_header(self, text: str) -> tuple[str, int, list[str]] | None:
        """Return the delimiter, number and names of the row that has the most known columns."""
        found = []
        for delimiter in _DELIMITERS:
            rows = _split(self.path, text[:200_000], delimiter, strict=False)
            for number, cells in enumerate(rows[:_TITLE_ROWS], 1):
                if self._key in (names := list(map(column_name, cells))):
                    known = len(self._known.intersection(names))
                    found.append(((known, -number, len(names)), (delimiter, number, names)))
        return max(found)[1] if found else None

    def _csv_rows(self, text: str, delimiter: str, header_at: int, names: list[str]) -> _Numbered:
        if twice := self._repeated(names):
            raise InputError(f"{self.path} has two columns named {twice!r}.")
        width = max(index for index, name in enumerate(names) if name) + 1

        def read(number: int, cells: list[str]) -> tuple[int, Json]:
            if "".join(cells[width:]).strip():
                fix = f"Put quotes around a value that holds {delimiter!r}"
                raise ValueError(f"it has {len(cells)} cells for {width} columns. {fix}")
            row = dict(zip(names, cells, strict=False))
            # Files that were joined end to end repeat their header.
            is_header = all(column_name(cell) == name for name, cell in row.items())
            return number, {} if is_header or not "".join(cells).strip() else row

        below = _split(self.path, text, delimiter, strict=True)[header_at:]
        return _read_each(self.path, enumerate(below, header_at + 1), read)


def read_rows(path: Path) -> list[Json]:
    """Return the rows of JSON Lines or of a JSON list, with their field names as written."""
    rows = _json_rows(path, read_text(path), lambda row: [row])
    return list(_read_each(path, rows, _as_object))


def read_headerless(path: Path) -> Any:
    """Return a JSON file's value, or the filled cells of each row of a CSV file with no header."""
    if _is_json(path, text := read_text(path)):
        return parse_json_text(text, str(path))

    def divided_rows(delimiter: str) -> int:
        rows = _split(path, text, delimiter, strict=False)
        return sum(len(row) > 1 for row in rows if "".join(row).strip(" " + _DELIMITERS))

    rows = _split(path, text, max(_DELIMITERS, key=divided_rows), strict=True)
    filled = ([cell for cell in row if cell.strip(" " + _DELIMITERS)] for row in rows)
    return [cells for cells in filled if cells]


@lru_cache(maxsize=1024)
def column_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.replace("\ufeff", "").strip().lower())


@lru_cache(maxsize=64)
def _column_names(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(column_name, names))


def listing(heading: str, lines: Sequence[str]) -> str:
    """Return a heading and the first few lines. The heading's last word is made plural to fit."""
    shown = list(lines[:_SHOWN_PROBLEMS])
    if len(lines) > len(shown):
        shown.append(f"and {len(lines) - len(shown):,} more")
    return "\n  ".join([f"{heading}{'s' * (len(lines) > 1)}:", *shown])


def _read_each(path: Path, rows: _Numbered, read: Callable[[int, Any], T]) -> Iterator[T]:
    """Yield what `read` makes of each row, and at the end raise the problems of them all."""
    problems = []
    for number, row in rows:
        try:
            yield read(number, row)
        except ValueError as error:
            name = row.get("id") if isinstance(row, dict) else None
            label = "" if name in (None, "") else shorten(f" (id {name})", 60)
            problems.append(f"row {number}{label}: {error}")
    if problems:
        raise InputError(listing(f"{path} has problems in {len(problems):,} row", problems))


def _is_json(path: Path, text: str) -> bool:
    return bool(_JSON_START.match(text)) or path.suffix.lower() in (".json", ".jsonl", ".ndjson")


def _as_object(_number: int, row: Any) -> Json:
    if not isinstance(row, dict):
        raise ValueError("it is not a JSON object")
    return row


def _json_rows(path: Path, text: str, rows_within: Callable[[Json], list[Any]]) -> _Numbered:
    """Read one JSON value or, failing that, JSON Lines. `rows_within` unpacks a lone object."""
    try:
        whole = parse_json_text(text, str(path))
    except InputError:
        # Files that were joined end to end keep their byte-order marks.
        text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")
        if text.lstrip().startswith("[") or not _OBJECT_ON_ONE_LINE.search(text.lstrip()):
            raise
        lines = ((n, line[0]) for n, line in enumerate(_LINE.finditer(text), 1) if line[0].strip())
        return _read_each(path, lines, lambda number, line: (number, parse_json_text(line, "it")))
    if isinstance(whole, dict):
        return enumerate(rows_within(whole), 1)
    return enumerate(whole if isinstance(whole, list) else [whole], 1)


def _split(path: Path, text: str, delimiter: str, *, strict: bool) -> list[list[str]]:
    """Split CSV text into rows of cells. With `strict`, a misplaced quote is an error."""
    if strict:  # The parser would refuse the spaces that people leave after a closing quote.
        text = re.sub(rf'(?<!")" +(?=[{re.escape(delimiter)}\r\n]|\Z)', '"', text)
    stream, rows = io.StringIO(text, newline=""), list[list[str]]()
    # The limit on a cell's length belongs to the whole process, so it is put back at once.
    with _CSV_LIMIT_LOCK:
        usual_limit = csv.field_size_limit(MAX_TEXT_BYTES)
        try:
            rows += csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=strict)
        except csv.Error:
            cause = "a quote is not closed, or is not doubled inside quotes"
            raise InputError(f"{path} has a problem in row {len(rows) + 1}: {cause}.") from None
        finally:
            csv.field_size_limit(usual_limit)
    return rows


def _parquet_rows(path: Path, extra: str) -> list[Json]:
    parquet = import_extra("pyarrow.parquet", extra)
    try:
        with parquet.ParquetFile(path) as file:
            return [row for batch in file.iter_batches(4096) for row in batch.to_pylist()]
    except (ValueError, OSError) as error:
        raise InputError(f"{path} is not a whole Parquet file: {error}") from error
