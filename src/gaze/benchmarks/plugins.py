"""Importing a user's benchmark class."""

from __future__ import annotations

import copyreg
import hashlib
import importlib.util
import inspect
import sys
from pathlib import Path
from types import ModuleType

from gaze.benchmarks.base import Benchmark
from gaze.exceptions import InputError


def plug_in(reference: str) -> type[Benchmark]:
    """The class that `package.module:Class` or `file.py:Class` names."""
    where, _, name = reference.rpartition(":")
    path = Path(where).expanduser().resolve() if where.endswith(".py") else None
    if path and not path.is_file():
        raise InputError(f"{where} does not exist.")
    # The installed command does not search the user's folder by itself.
    if (folder := str(path.parent if path else Path.cwd())) not in sys.path:
        sys.path.append(folder)
    try:
        module = _from_file(path) if path else importlib.import_module(where)
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"Cannot import {where}: {type(error).__name__}: {error}") from error
    kind = getattr(module, name, None)
    if not (isinstance(kind, type) and issubclass(kind, Benchmark)):
        raise InputError(f"{where} has no subclass of gaze.Benchmark named {name}.")
    if inspect.isabstract(kind):
        raise InputError(f"{name} must define {' and '.join(sorted(kind.__abstractmethods__))}.")
    if path:
        # A worker process cannot import the file by its module's name, so it is given the path.
        whole = f"{path}:{name}"
        copyreg.pickle(kind, lambda made: (_blank, (whole,), made.__getstate__()))
    return kind


def _from_file(path: Path) -> ModuleType:
    name = f"gaze_plug_in_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        assert spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _blank(reference: str) -> Benchmark:
    return object.__new__(plug_in(reference))
