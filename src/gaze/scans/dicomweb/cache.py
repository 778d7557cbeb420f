"""Downloaded studies, in a folder that only their user can open.

An entry is `KEY_BYTES/STUDY`, and appears only once it is whole. A study whose images change gets
a new entry, so that a run can always find the files that it read. The file `needed_by` lists the
folders of results that were made from an entry, which is kept as long as any of them exists.
"""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

import filelock

from gaze.core.errors import InputError
from gaze.core.util.files import cache_folder


def cached(key: str, name: str, files: Iterable[bytes], out: Path) -> Path:
    """Return the folder of a study, and keep it for `out`. `files` is read only if it is new."""
    (root := cache_folder() / "pacs").mkdir(parents=True, exist_ok=True)
    root.chmod(0o700)
    out.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(root / "lock"):
        draft = root / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        try:
            folder = next(root.glob(f"{key}_*/{name}"), None) or _add(draft, key, name, files)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        with (folder.parent / "needed_by").open("ab") as file:
            file.write(os.fsencode(out.resolve()) + b"\0")
    return folder


def _add(draft: Path, key: str, name: str, files: Iterable[bytes]) -> Path:
    (draft / name).mkdir(parents=True)
    (draft / "needed_by").touch()
    size = room = 0
    for number, content in enumerate(files):
        if (size := size + len(content)) > room:
            room = _make_room(draft.parent, size)
        (draft / name / f"{number:06}.dcm").write_bytes(content)
    return draft.rename(draft.with_name(f"{key}_{size}")) / name


def _make_room(root: Path, wanted: int) -> int:
    """Remove the longest unused entries that nothing needs, and return the room that there is."""
    limit = _limit()
    sizes = {entry: int(entry.name.partition("_")[2]) for entry in root.glob("*_[0-9]*")}
    if (room := limit - sum(sizes.values())) >= wanted:
        return room
    for entry in sorted(sizes, key=lambda each: (each / "needed_by").stat().st_mtime):
        if not any(map(os.path.exists, (entry / "needed_by").read_bytes().split(b"\0"))):
            # It is moved first, so that a kill cannot leave a part of it to be read as whole.
            shutil.rmtree(entry.rename(root / "draft" / "removed"))
            if (room := room + sizes[entry]) >= wanted:
                return room
    raise InputError(
        f"The downloads in {root} would pass their limit of {limit / 1e9:g} GB. A study stays "
        "while a run that read it exists, so delete old runs, or raise GAZE_DICOMWEB_CACHE_GB."
    )


def _limit() -> int:
    try:
        return int(float(os.environ.get("GAZE_DICOMWEB_CACHE_GB") or 50) * 1e9)
    except (ValueError, OverflowError):
        raise InputError("GAZE_DICOMWEB_CACHE_GB must be a number.") from None
