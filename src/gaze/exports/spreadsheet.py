"""Lines of CSV, written for a spreadsheet.

A spreadsheet runs text that looks like a formula, and models and data sets write the text. An
apostrophe before it keeps it text. Numbers are written bare, so that they stay numbers.
"""

import csv
import io
import re
from collections.abc import Iterable

from gaze.core.util.values import json_text, shorten

BYTE_ORDER_MARK = "\ufeff".encode()
"""Without it, Excel does not read UTF-8."""
_CELL_BYTES = 2 * 32_767
"""Excel's limit, which counts UTF-16."""
_FORMULA = re.compile(
    r"\A(?=[\t\r]|\s*[-+=@\uff0b\uff0d\uff1d\uff20])"
    # Where the list separator is not a comma, a new cell starts after any of these.
    r'|(?<=[;\t\r\n])(?=[ "]*(?:=|[-+@][^;\t\r\n]*[(|!]))'
)
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")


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
