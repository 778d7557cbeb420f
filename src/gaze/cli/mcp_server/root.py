"""This keeps a client inside the one folder that it may read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path, PurePath

from gaze.core.errors import InputError
from gaze.scans.readers.study import MAX_FILES

_MOST_ENTRIES = 5 * MAX_FILES


class Root:
    def __init__(self, path: Path) -> None:
        self.path = _real(path.expanduser())
        if not self.path.is_dir():
            raise InputError(f"--root must be a folder, and {path} is not one.")

    def find(self, name: str) -> Path:
        """Resolve a client's path, without revealing whether anything exists outside the root."""
        if "\0" in name or ".." in PurePath(name).parts or not self.holds(self.path / name):
            raise InputError(f"{name} is outside the root folder, or has '..' in it.")
        if not (path := _real(self.path / name)).exists():
            raise InputError(f"{name}: no such file or folder. list_studies shows what there is.")
        return path

    def find_study(self, name: str) -> Path:
        """Resolve a study's path. A folder is read whole, so no link in it may lead outside."""
        path = self.find(name)
        members = list(islice(path.rglob("*"), _MOST_ENTRIES + 1)) if path.is_dir() else []
        if len(members) > _MOST_ENTRIES:
            raise InputError(f"{name} holds too many files. Name one study's folder.")
        for member in members:
            if not self.holds(member):
                link = member.relative_to(self.path)
                raise InputError(f"{link} is a link to somewhere outside the root folder.")
        return path

    def relative(self, text: str) -> str:
        """Make a message's paths relative, so that a client never learns where the root is."""
        if self.path == self.path.parent:
            return text
        return text.replace(f"{self.path}{os.sep}", "").replace(str(self.path), ".")

    @contextmanager
    def hidden_in_errors(self) -> Iterator[None]:
        """Raise any error again as an `InputError` that leaves out the root's own path."""
        try:
            yield
        except Exception as error:  # a reader's library may raise anything, with the path in it
            raise InputError(self.relative(str(error))) from None

    def holds(self, path: Path) -> bool:
        real = _real(path)
        # Resolving stops early at a loop of links, so the result must also resolve to itself.
        return real.is_relative_to(self.path) and _real(real) == real


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
