"""List the files of a folder or zip, or of a part of it: one study, or some series.

The path of a part ends in a name that no file has, as in `pacs.zip/#study=3f2a9c1b7d04` or
`patient/#series=flair`. A case or a trace can then hold it as it holds any other path.
"""

from __future__ import annotations

import hashlib
import os
import re
import zipfile
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path, PurePath
from typing import TypeAlias
from urllib.parse import parse_qs, urlencode

from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import InputError
from gaze.scans.readers.checks import Opener, check_bytes, opener, reading, recognise
from gaze.scans.readers.dicom_index import DICOM, DicomEntry, entry_of, read_entry, state_of
from gaze.scans.readers.dicom_studies import studies_in

Members: TypeAlias = dict[str, Opener]
"""These are files by their paths within their folder or zip. A lone file has an empty name."""

_MOST_MEMBERS = 1_000_000
_IN_TWO_FILES = {".hdr", ".img", ".par", ".rec", ".mhd", ".nhdr", ".raw"}


@dataclass(frozen=True)
class Part:
    whole: Path
    """This is the file or folder that exists."""
    study: str = ""
    """A study is known by a hash of the name of one of its files, which tells nothing of it."""
    series: tuple[str, ...] = ()
    """Series are chosen by their numbers, modalities or descriptions."""

    @classmethod
    def at(cls, path: Path | str) -> Part:
        if not (path := Path(path)).name.startswith(("#study=", "#series=")):
            return cls(path)
        chosen = parse_qs(path.name[1:])
        return cls(path.parent, "".join(chosen.get("study", ())), tuple(chosen.get("series", ())))

    @classmethod
    def holding(cls, whole: Path, name: PurePath) -> Part:
        """Return the study to which a file belongs, given its path within `whole`."""
        return cls(whole, _key_of(name))

    @property
    def path(self) -> Path:
        chosen = urlencode({"study": self.study or (), "series": self.series}, doseq=True)
        return self.whole / f"#{chosen}" if chosen else self.whole

    def entries(self, config: ImageProcessingConfig) -> Sequence[DicomEntry]:
        """Return the part's DICOM files, with their names within the whole."""
        entries, studies = _index(self.whole, config, file_states(self.whole))
        if self.study and (entries := studies.get(self.study, ())) == ():
            raise InputError(f"{self.whole} no longer holds the study {self.study}.")
        return [each for each in entries if not self.series or self._is_chosen(each)]

    @contextmanager
    def members(self, config: ImageProcessingConfig) -> Iterator[Members]:
        names = None if self.path == self.whole else [each.name for each in self.entries(config)]
        with _members_of(self.whole, config) as members:
            yield members if names is None else {name: members[name] for name in sorted(names)}

    def _is_chosen(self, entry: DicomEntry) -> bool:
        def fits(wanted: str) -> bool:
            if modality := DICOM["modalities"].get(wanted.upper()):
                return bool(entry.modality == modality)
            if wanted.isdecimal():
                return entry.number.isdecimal() and int(entry.number) == int(wanted)
            return mentions(entry.description or entry.protocol, wanted)

        return any(map(fits, self.series))


def mentions(text: str, wanted: str) -> bool:
    """Return whether each wanted word begins a word of a text. "T1" is in "AxT1w", not "T12"."""
    words = _spaced(wanted).split()
    patterns = (rf"\b{word}" + _ending_of(word) for word in words)
    spellings = f"{_spaced(text)} {_spaced(text.lower())}"
    return bool(words) and all(re.search(pattern, spellings) for pattern in patterns)


def _ending_of(word: str) -> str:
    return r"(?!\d)" if word[-1].isdigit() else r"\b" if len(word) == 1 else ""


def _spaced(text: str) -> str:
    text = text.replace("+", " plus ").replace("*", " star ")
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=\d)(?=[^\W\d])", " ", text).casefold()


def exists(path: Path | str) -> bool:
    """Return whether a scan's file or folder exists, also if the path names only a part of it."""
    return os.path.exists(path) or os.path.exists(Part.at(path).whole)  # noqa: PTH110


def file_states(path: Path) -> Hashable:
    """Return a value that changes when any file that is read for this path changes."""
    files: Iterable[Path] = [path := Part.at(path).whole]
    if path.is_dir():
        files = path.rglob("*")
    elif Path(path.name.lower().removesuffix(".gz")).suffix in _IN_TWO_FILES:
        files = path.parent.glob("*")
    states = []
    for file in files:
        with suppress(OSError):  # the reader says what is wrong
            states.append((str(file), state_of(file)))
    return hash(frozenset(states))


@lru_cache(maxsize=4)
def _index(
    whole: Path, config: ImageProcessingConfig, _states: Hashable
) -> tuple[Sequence[DicomEntry], dict[str, Sequence[DicomEntry]]]:
    """Return every DICOM file, and the study of each by its key. Many cases share one index."""
    with reading(str(whole)), _members_of(whole, config) as members:
        if whole.is_dir() or "" in members:
            found = [read_entry(whole / name, name) for name in members]
        else:
            found = [entry_of(name, member) for name, member in members.items()]
    entries = list(filter(None, found))
    return entries, {_key_of(e.path): study for study in studies_in(entries) for e in study}


def _key_of(name: PurePath) -> str:
    return hashlib.sha256(os.fsencode(name.as_posix())).hexdigest()[:12]


@contextmanager
def _members_of(path: Path, config: ImageProcessingConfig) -> Iterator[Members]:
    if path.is_dir():
        files = islice(filter(Path.is_file, path.rglob("*")), _MOST_MEMBERS + 1)
        yield _checked({str(each.relative_to(path)): opener(each) for each in files})
        return
    kind, _, open_file = recognise(opener(path), config)
    if kind != "zip":
        yield {"": open_file}
        return
    with open_file() as file, zipfile.ZipFile(file) as archive:
        yield members_of_zip(archive, config)


def members_of_zip(archive: zipfile.ZipFile, config: ImageProcessingConfig) -> Members:
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    check_bytes(max((entry.file_size for entry in entries), default=0), config)
    if any(entry.flag_bits & 1 for entry in entries):
        raise InputError("it is protected by a password. Unpack it first.")
    return _checked({entry.filename: partial(archive.open, entry) for entry in entries})


def _checked(members: Members) -> Members:
    """Put files in order, and leave out those in which macOS keeps other files' attributes."""
    if len(members) > _MOST_MEMBERS:
        raise InputError(f"it holds more than {_MOST_MEMBERS:,} files. Name a folder within it.")
    return {n: members[n] for n in sorted(members) if not PurePath(n).name.startswith("._")}
