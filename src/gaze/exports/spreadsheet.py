"""Lines of CSV, written for a spreadsheet.

Models and data sets write the text, and a spreadsheet would run any that looks like a formula, so
such text gets an apostrophe in front. Numbers are written bare, so that they stay numbers.
"""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator

from gaze.core.util.values import Json, json_text, shorten

_CELL_BYTES = 2 * 32_767
"""The most that a cell can hold in Excel, which counts it in UTF-16."""
_FORMULA = re.compile(
    r"\A(?=[\t\r]|\s*[-+=@\uff0b\uff0d\uff1d\uff20])"
    # Where the list separator is not a comma, a new cell starts after any of these.
    r'|(?<=[;\t\r\n])(?=[ "]*(?:=|[-+@][^;\t\r\n]*[(|!]))'
)
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")


def csv_lines(columns: Iterable[str], rows: Iterable[Json]) -> Iterator[bytes]:
    """Yield the lines of a file. Without a byte-order mark, Excel would not read it as UTF-8."""
    yield codecs.BOM_UTF8 + csv_line(columns)
    yield from (csv_line(row.values()) for row in rows)


def csv_line(values: Iterable[object]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(map(_cell, values))
    return text.getvalue().encode()


def _cell(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return value
    text = _UNWRITABLE.sub("\ufffd", value if isinstance(value, str) else json_text(value))
    text = _FORMULA.sub("'", text)
    fits = text.encode("utf-16-le")[:_CELL_BYTES].decode("utf-16-le", "ignore")
    return shorten(text, len(fits))
