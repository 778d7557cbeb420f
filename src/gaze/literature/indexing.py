"""Building the offline index, one record at a time. A failed build changes nothing."""

import sqlite3
from collections.abc import Callable, Iterable
from pathlib import Path

from gaze.core.errors import InputError
from gaze.core.util.atomic_write import replacing
from gaze.core.util.values import json_text
from gaze.literature.corpus import read_corpus
from gaze.literature.hits import Hit
from gaze.literature.index import FORMAT


def build_index(
    files: Iterable[Path | str],
    out: Path | str,
    *,
    append: bool = False,
    progress: Callable[[int], object] = lambda _bytes_read: None,
) -> int:
    """Index files in order, and return how many records the index then holds.

    A record replaces any earlier one of its id. `progress` is told how many bytes have been read.
    """
    paths, out = [Path(file) for file in files], Path(out)
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path}: {'it is not a file' if path.exists() else 'no such file'}.")
    if out.is_dir():
        raise InputError(f"{out} is a folder. Name a file for the index.")
    if append or (out.exists() and out.stat().st_size):
        FORMAT.check(out)  # A mistyped `out` must not destroy a file of another kind.
    if append:
        return _write(paths, out, progress)
    try:
        with replacing(out) as draft:
            return _write(paths, draft, progress)
    except OSError as error:
        raise InputError(f"{out}: it cannot be written ({error.strerror}).") from error


def _write(paths: list[Path], out: Path, progress: Callable[[int], object]) -> int:
    with FORMAT.open(out, write=True) as db:
        db.execute("PRAGMA cache_size = -32000")
        db.execute("INSERT INTO words (words, rank) VALUES ('hashsize', 16000000)")
        done = 0
        for path in paths:
            for number, (record, position) in enumerate(read_corpus(path)):
                _remove(db, record if isinstance(record, str) else record.id)
                if isinstance(record, Hit):
                    _add(db, record)
                if number % 256 == 0:
                    progress(done + position)
            progress(done := done + path.stat().st_size)
        return _finish(db)


def _remove(db: sqlite3.Connection, name: str) -> None:
    if old := db.execute("SELECT row, title, text FROM records WHERE id = ?", (name,)).fetchone():
        db.execute("INSERT INTO words (words, rowid, title, text) VALUES ('delete', ?, ?, ?)", old)
        db.execute("DELETE FROM records WHERE row = ?", old[:1])


def _add(db: sqlite3.Connection, hit: Hit) -> None:
    details = {k: v for k, v in hit.to_json().items() if v and k not in ("id", "title", "text")}
    values = (hit.id, hit.title, hit.text, json_text(details))
    row = db.execute("INSERT INTO records VALUES (NULL, ?, ?, ?, ?)", values).lastrowid
    db.execute("INSERT INTO words (rowid, title, text) VALUES (?, ?, ?)", (row, *values[1:3]))


def _finish(db: sqlite3.Connection) -> int:
    """Count the words and the records for ranking, and return the number of records."""
    for statement in (
        "INSERT INTO words (words) VALUES ('optimize')",
        "CREATE VIRTUAL TABLE temp.vocabulary USING fts5vocab(main, words, row)",
        "DELETE FROM stems",
        "INSERT INTO stems SELECT term, doc FROM vocabulary",
        "DELETE FROM totals",
        "INSERT INTO totals SELECT count(*), avg(length(title) + length(text)) FROM records",
    ):
        db.execute(statement)
    return int(db.execute("SELECT records FROM totals").fetchone()[0])
