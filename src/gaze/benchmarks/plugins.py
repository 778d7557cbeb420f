"""Importing a user's benchmark class."""

from __future__ import annotations

import copyreg
import inspect

from gaze._util.importing import import_named
from gaze.benchmarks.base import Benchmark
from gaze.exceptions import InputError


def plug_in(reference: str) -> type[Benchmark]:
    """The class that `package.module:Class` or `file.py:Class` names."""
    where, _, name = reference.rpartition(":")
    kind, whole = import_named(reference)
    if not (isinstance(kind, type) and issubclass(kind, Benchmark)):
        raise InputError(f"{where} has no subclass of gaze.Benchmark named {name}.")
    if inspect.isabstract(kind):
        raise InputError(f"{name} must define {' and '.join(sorted(kind.__abstractmethods__))}.")
    if where.endswith(".py"):
        # A worker process cannot import the file by its module's name, so it is given the path.
        copyreg.pickle(kind, lambda made: (_blank, (whole,), made.__getstate__()))
    return kind


def _blank(reference: str) -> Benchmark:
    return object.__new__(plug_in(reference))
