"""Load the segmenter that a user names."""

import os
from functools import cache
from typing import Any

from gaze.core.errors import GazeError, InputError
from gaze.core.mask import Voxels
from gaze.core.util.importing import import_named
from gaze.specialists.protocol import Hints, Segmenter, Slices
from gaze.specialists.sam import DEFAULT_WEIGHTS, SamSegmenter, is_installed
from gaze.specialists.weightless import WeightlessSegmenter

DEFAULT_SEGMENTER = WeightlessSegmenter()
"""Every installation has this one, so it is the only one that replay runs again."""


def load_segmenter(given: Segmenter | str | None) -> Segmenter:
    """Return a segmenter that is ready, so that any fault shows before an episode begins.

    With none given or named in `GAZE_SEGMENTER`, it is SAM if that is installed with its weights.
    """
    given = os.environ.get("GAZE_SEGMENTER", "").strip() or None if given is None else given
    if given is None:
        return SamSegmenter() if is_installed() else DEFAULT_SEGMENTER
    if given == DEFAULT_SEGMENTER.name:
        return DEFAULT_SEGMENTER
    return _named(given) if isinstance(given, str) else _checked(given)


@cache
def _named(name: str) -> Segmenter:
    kind, _, weights = name.partition(":")
    if kind == "sam2":
        return SamSegmenter(weights or DEFAULT_WEIGHTS).loaded()
    if not weights:
        forms = "weightless, sam2, sam2:WEIGHTS, module:Class or file.py:Class"
        raise InputError(f"A segmenter is {forms}, not {name!r}.")
    return _PluggedIn(name)


class _PluggedIn:
    """Wrap a user's class, so that a worker process is sent only its name and loads its own."""

    def __init__(self, reference: str) -> None:
        kind, self._reference = import_named(reference)
        if not callable(kind):
            raise InputError(f"{reference} names no class of segmenter.")
        try:
            self._segmenter = _checked(kind())
        except GazeError:
            raise
        except Exception as error:  # The user's code may raise anything.
            cause = f"{type(error).__name__}: {error}"
            raise InputError(f"The segmenter {reference} cannot load. {cause}") from error
        self.name = self._segmenter.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self._reference,)

    def segment(self, stack: Slices, hints: Hints) -> Voxels:
        return self._segmenter.segment(stack, hints)


def _checked(made: object) -> Segmenter:
    if isinstance(made, type) or not (isinstance(made, Segmenter) and isinstance(made.name, str)):
        raise InputError(f"A segmenter is an object with a `name` and `segment`, not {made!r}.")
    if made.name == DEFAULT_SEGMENTER.name and type(made) is not WeightlessSegmenter:
        raise InputError(f"{made.name!r} is a built-in segmenter's name. Give yours another.")
    return made
