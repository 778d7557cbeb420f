"""Reading the files that can be indexed, as streams. A file's first bytes give its format."""

import gzip
import io
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, NoReturn, cast

from gaze.core.errors import InputError
from gaze.core.util.files import json_lines
from gaze.core.util.values import Json
from gaze.literature.dates import earliest, read_date
from gaze.literature.hits import Hit, pubmed_url
from gaze.literature.pubmed_xml import read_records
from gaze.literature.text import VOCABULARY, plain

_FIELD = re.compile(r"(?=.{4}-)([A-Z][A-Z0-9]{1,3}) *-(?: |$)")
_LINKS_TO_PAPERS = VOCABULARY["pubmed"]["links"].values()
_BEFORE_THE_TEXT = b"\xef\xbb\xbf\xfe\xff \t\r\n"
"""The bytes of byte-order marks and of white space."""


def read_corpus(path: Path) -> Iterator[tuple[Hit | str, int]]:
    """Yield each record or deleted id, with the number of bytes that have been read."""
    try:
        with path.open("rb") as file:
            zipped = file.peek(2).startswith(b"\x1f\x8b")
            stream = cast("IO[bytes]", gzip.GzipFile(fileobj=file)) if zipped else file
            for record in _records(stream):
                yield record, file.tell()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {str(error).rstrip('.')}.") from error


def _records(stream: IO[bytes]) -> Iterator[Hit | str]:
    head = stream.read(4096)
    stream.seek(0)
    start = head.replace(b"\0", b"").lstrip(_BEFORE_THE_TEXT)  # UTF-16 pads ASCII with zeros.
    if start.startswith(b"<"):
        return read_records(stream)
    # The decoding is that of `read_text`, which cannot be used as it holds a whole file in memory.
    lines = io.TextIOWrapper(stream, json.detect_encoding(head))
    if start.startswith(b"{"):
        return _json_records(lines)
    if re.search(rb"(?:^|[\r\n])PMID- ", start):
        return _medline(lines)
    if start.startswith(b"["):
        raise ValueError("it is a JSON array. Write one object a line, as `jq -c '.[]'` does")
    formats = "PubMed XML, a MEDLINE export (PubMed's format 'PubMed') or JSON Lines"
    raise ValueError(f"it is not {formats}" if start else "it is empty")


def _json_records(lines: Iterable[str]) -> Iterator[Hit]:
    for number, record in json_lines(lines, _refuse_line):
        if not isinstance(record, dict):
            _refuse_line(number)
        try:
            yield _from_json({key.strip().lower(): value for key, value in record.items()})
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None


def _refuse_line(number: int, _cause: str = "") -> NoReturn:
    raise ValueError(f"line {number} is not one whole JSON object")


def _from_json(record: Json) -> Hit:
    name, title, text, url, doi, journal, date = (
        _string(record.get(key), key)
        for key in ("id", "title", "text", "url", "doi", "journal", "published")
    )
    if not name or "text" not in record:
        raise ValueError(f"a record needs 'id' and 'text'. This has: {', '.join(record)}")
    if date and not re.match(r"\d{4}", date):
        raise ValueError(f"write 'published' year first, as in 2021-03-04, not {date!r}")
    if (retracted := record.get("retracted")) not in (None, True, False):
        raise ValueError(f"'retracted' must be true or false, not {retracted!r}")
    url = url or (pubmed_url(name) if name.isdecimal() else "")
    published = read_date(date)
    return Hit(name, title, text, url, bool(retracted), (), journal, published, doi=doi)


def _string(value: Any, key: str) -> str:
    if isinstance(value, list) and key == "text":
        return " ".join(_string(paragraph, "a paragraph") for paragraph in value)
    if isinstance(value, float) and (value != value or value.is_integer()):
        value = int(value) if value == value else None  # pandas writes ids and gaps as floats.
    if isinstance(value, bool | dict | list):
        raise ValueError(f"{key!r} must be text")
    return "" if value is None else plain(str(value))


def _medline(lines: Iterable[str]) -> Iterator[Hit]:
    fields, tag = defaultdict[str, list[str]](list), ""
    for number, line in enumerate(lines, 1):
        line = line.lstrip("\ufeff").rstrip()  # Joined files keep their byte-order marks.
        if match := _FIELD.match(line):
            tag, line = match[1], line[match.end() :]
            if tag == "PMID":
                if not line.strip().isdecimal():
                    raise ValueError(f"line {number}: {line!r} is not a PMID")
                if "PMID" in fields:
                    yield _from_medline(fields)
                fields.clear()
            fields[tag].append(plain(line))
        elif not line:
            tag = ""
        elif tag:
            fields[tag][-1] += f" {plain(line)}"
        elif fields:
            raise ValueError(f"line {number} belongs to no MEDLINE field")
    if "PMID" in fields:
        yield _from_medline(fields)


def _from_medline(fields: defaultdict[str, list[str]]) -> Hit:
    def first(*tags: str) -> str:
        return next((value.strip() for tag in tags for value in fields[tag]), "")

    dois = (each for each in fields["AID"] + fields["LID"] if each.endswith("[doi]"))
    about = re.findall(
        r"PMID: (\d+)", " ".join(each for tag in _LINKS_TO_PAPERS for each in fields[tag])
    )
    revised = read_date(first("DRDT", "CTDT")) if fields["BTI"] else ""
    return Hit(
        first("PMID"),
        first("TI", "BTI", "TT"),
        first("AB"),
        pubmed_url(first("PMID")),
        retracted=bool(fields["RIN"]) or "Retracted Publication" in fields["PT"],
        authors=(*fields["AU"], *fields["CN"]),
        journal=first("TA", "JT", "BTI"),
        published=revised or earliest(first("DP"), first("DEP")),
        types=tuple(fields["PT"]),
        doi=next(dois, "").removesuffix("[doi]").strip(),
        aliases=(*fields["PMC"], *about),
    )
