"""SQLite files whose header says what each one is, and which version of its format it has."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from gaze.core.errors import InputError


@dataclass(frozen=True)
class Format:
    name: str
    magic: bytes
    version: int
    tables: tuple[str, ...]

    @contextmanager
    def open(self, path: Path, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Open a file. To write, the connection holds one transaction and sets up an empty file."""
        if not write and not path.is_file():
            raise InputError(f"{path}: there is no such {self.name}.")
        # Unlike `ro`, `rw` can roll back a write that was killed, and it opens read-only files too.
        uri = f"{path.resolve().as_uri()}?mode={'rwc' if write else 'rw'}"
        try:
            with closing(sqlite3.connect(uri, uri=True, timeout=60, isolation_level=None)) as db:
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                if write and not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                    db.execute(f"PRAGMA application_id = {int.from_bytes(self.magic)}")
                    db.execute(f"PRAGMA user_version = {self.version}")
                    for table in self.tables:
                        db.execute(table)
                self._check(db, path)
                yield db
                db.commit()
        except sqlite3.Error as error:
            raise InputError(f"{path} cannot be used as a GAZE {self.name}: {error}.") from error

    def check(self, path: Path) -> None:
        with self.open(path):
            pass

    def _check(self, db: sqlite3.Connection, path: Path) -> None:
        if db.execute("PRAGMA application_id").fetchone()[0] != int.from_bytes(self.magic):
            raise InputError(f"{path} is not a GAZE {self.name}.")
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) > self.version:
            raise InputError(
                f"{path} is a {self.name} of format {version}, from a newer GAZE. "
                f"This one reads format {self.version}: upgrade it."
            )
