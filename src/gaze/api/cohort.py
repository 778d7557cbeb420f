"""Reading scans that have no truth."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gaze.api.evaluating import evaluate
from gaze.core.errors import InputError
from gaze.core.util.blocking import run_blocking
from gaze.core.util.files import input_path
from gaze.core.util.values import Json
from gaze.datasets.batch import Batch


async def batch(
    inputs: str | Path | Iterable[str | Path],
    out: Path | str,
    *,
    image_dir: Path | str | None = None,
    **options: Any,
) -> Json:
    """Read each scan, study or row of a cases file on its own, into the run `out`.

    Nothing is scored. Further keywords are those of `evaluate`.
    """
    named = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not named:
        raise InputError("Name some scans, a folder of them or a cases file.")
    paths = [input_path(os.fspath(each)) for each in named]
    return await evaluate(Batch(paths, Path(image_dir) if image_dir else None), out, **options)


def batch_sync(inputs: str | Path | Iterable[str | Path], out: Path | str, **options: Any) -> Json:
    """`batch`, blocking."""
    return run_blocking(batch(inputs, out, **options))
