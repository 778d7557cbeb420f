"""This module finds the benchmark that a name, a file or a class path refers to."""

import copy
import copyreg
import difflib
import inspect
import os
import re
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from gaze.core.errors import InputError
from gaze.core.util.importing import import_named
from gaze.datasets.base import Benchmark

OWN_CASES = "own-cases"
BATCH = "batch"
_CLASSES = {
    "nova": "gaze.datasets.benchmarks.nova:Nova",
    "vqa-rad": "gaze.datasets.benchmarks.vqa_rad:VqaRad",
    "pubmedqa": "gaze.datasets.benchmarks.pubmedqa:PubMedQA",
    "gemex": "gaze.datasets.benchmarks.gemex:Gemex",
    "agentclinic": "gaze.datasets.benchmarks.agentclinic:AgentClinic",
    OWN_CASES: "gaze.datasets.own:OwnCases",
    BATCH: "gaze.datasets.batch:Batch",
}
BENCHMARKS = tuple(name for name in _CLASSES if name not in (OWN_CASES, BATCH))


def find_benchmark(
    name: str | Path | Benchmark, data: Path | None = None, **options: Any
) -> tuple[Benchmark, Path | None]:
    """Return the benchmark, and the `data` to pass to its `load`.

    `name` is a built-in name, a file of cases, a data set's folder, `package.module:Class` or
    `file.py:Class`.
    An option that is `None` was not given. Every benchmark accepts `check_images`.
    """
    options = {key: value for key, value in options.items() if value is not None}
    data = None if data is None else Path(data).expanduser().absolute()
    if data is not None and not data.exists():
        raise InputError(f"--data: {data} does not exist.")
    if not isinstance(name, str | os.PathLike):
        return _given(name, options), data
    text, path = os.fspath(name), Path(name).expanduser()
    if isinstance(name, str) and (key := text.lower().replace("_", "-")) in BENCHMARKS:
        return _make(resolve_name(_CLASSES[key]), options), data
    is_table = os.path.isfile(path) and path.suffix != ".py"  # noqa: PTH113 (Path may raise)
    if is_table or (os.path.isdir(path) and data is None):  # noqa: PTH112
        if data is not None:
            if not data.is_dir():
                raise InputError(f"--data must be the folder of the images that {path} names.")
            options.setdefault("image_dir", data)
        return _make(resolve_name(_CLASSES[OWN_CASES]), options), path.absolute()
    if re.fullmatch(r"(.+\.py|\w[\w.]*):[^\W\d]\w*", text):
        return _make(_plug_in(text), options), data
    raise InputError(_unknown(text, path))


def is_own_cases(name: str) -> bool:
    """Return whether a name is that of a cases file or a data set's folder."""
    is_built_in = name.lower().replace("_", "-") in BENCHMARKS
    return not is_built_in and os.path.exists(Path(name).expanduser())  # noqa: PTH110


def restore_benchmark(name: str, options: Mapping[str, Any]) -> Benchmark | None:
    """Return the benchmark that a run recorded, if it is built in. No plug-in is imported."""
    return _make(resolve_name(_CLASSES[name]), dict(options)) if name in _CLASSES else None


def _make(kind: type[Benchmark], options: dict[str, Any]) -> Benchmark:
    signature = inspect.signature(kind)
    takes = signature.parameters
    if "check_images" not in takes:
        options.pop("check_images", None)
    if not any(each.kind is each.VAR_KEYWORD for each in takes.values()):
        options = {key: v for key, v in options.items() if key in takes or v is not False}
        if unknown := [key for key in options if key not in takes]:
            offered = ", ".join(_flag(key) for key in takes if key != "check_images") or "none"
            raise InputError(f"{kind.name} takes no {_flag(unknown[0])}. Its options: {offered}.")
    try:
        signature.bind(**options)
    except TypeError as error:
        raise InputError(f"{kind.__name__} cannot be made: {error}.") from None
    return kind(**options)


def _given(benchmark: object, options: dict[str, Any]) -> Benchmark:
    if isinstance(benchmark, type) and issubclass(benchmark, Benchmark):
        return _make(benchmark, options)
    if not isinstance(benchmark, Benchmark):
        kind = type(benchmark).__name__
        raise InputError(f"A benchmark is a name, a file or a gaze.Benchmark, not {kind}.")
    if not options.pop("check_images", True) and hasattr(benchmark, "check_images"):
        benchmark = copy.copy(benchmark)
        vars(benchmark)["check_images"] = False
    if given := [key for key, value in options.items() if value is not False]:
        raise InputError(f"Give {given[0]} to {type(benchmark).__name__} when you make it.")
    return benchmark


def _flag(option: str) -> str:
    return "--" + option.replace("_", "-")


def _unknown(text: str, path: Path) -> str:
    if os.path.isdir(path):  # noqa: PTH112
        return f"{text} is a folder, which holds its own images. Leave out --data."
    if path.suffix == ".py":
        return f"Name the class as well, as in {text}:MyBenchmark."
    if path.suffix or len(path.parts) > 1:
        return f"{text} does not exist."
    nearest = difflib.get_close_matches(text.lower(), BENCHMARKS, 1, 0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return (
        f"There is no benchmark or file named {text!r}.{hint} Give one of "
        f"{', '.join(BENCHMARKS)}, a file of cases, or a plug-in as module:Class."
    )


def _plug_in(reference: str) -> type[Benchmark]:
    """Import the class that `package.module:Class` or `file.py:Class` names."""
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
    return object.__new__(_plug_in(reference))
