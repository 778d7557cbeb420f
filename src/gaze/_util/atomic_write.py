"""Writing a file whole or not at all."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DRAFT_NAME = ".gaze-*.part"
"""The pattern of the temporary files, which a killed process may leave behind."""


def draft_beside(path: Path) -> Path:
    return path.with_name(DRAFT_NAME.replace("*", uuid.uuid4().hex))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary file to write, which is then renamed to `path`. A link there is not followed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_beside(path)
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
