"""This module writes a file whole or not at all."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DRAFT_NAME = ".gaze-*.part"
"""Temporary files are named like this. A killed process may leave one behind."""


def draft_beside(path: Path) -> Path:
    return path.with_name(DRAFT_NAME.replace("*", uuid.uuid4().hex))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary file to write, then rename it to `path`, replacing any link there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_beside(path)
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
