"""The one folder that a client may read."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path, PurePath

from gaze.exceptions import InputError
from gaze.imaging.readers.study import MAX_FILES

_MOST_ENTRIES = 5 * MAX_FILES


class Root:
    def __init__(self, path: Path) -> None:
        self.path = _real(path.expanduser())
        if not self.path.is_dir():
            raise InputError(f"--root must be a folder, and {path} is not one.")

    def find(self, name: str) -> Path:
        """What a client's path leads to. A refusal does not say whether anything is there."""
        if "\0" in name or ".." in PurePath(name).parts or not self.holds(self.path / name):
            raise InputError(f"{name} is outside the root folder, or has '..' in it.")
        if not (path := _real(self.path / name)).exists():
            raise InputError(f"{name}: no such file or folder. list_studies shows what there is.")
        return path

    def find_study(self, name: str) -> Path:
        """As `find`. A folder is read whole, so no link anywhere in it may lead outside either."""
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
        """A message whose paths are given from the root. A client is not told where that is."""
        if self.path == self.path.parent:
            return text
        return text.replace(f"{self.path}{os.sep}", "").replace(str(self.path), ".")

    @contextmanager
    def unnamed(self) -> Iterator[None]:
        """Whatever goes wrong within is raised again without the root's own path."""
        try:
            yield
        except Exception as error:  # a reader's library may raise anything, with the path in it
            raise InputError(self.relative(str(error))) from None

    def holds(self, path: Path) -> bool:
        """Resolving stops short at a loop of links, so its result must resolve to itself."""
        real = _real(path)
        return real.is_relative_to(self.path) and _real(real) == real


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
