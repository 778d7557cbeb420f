"""This module reads the TOML files that ship inside the package."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any


@cache
def read_data(module_file: str, name: str) -> dict[str, Any]:
    """Return the TOML file `name` that lies beside a module, given that module's `__file__`."""
    return tomllib.loads((Path(module_file).parent / name).read_text("utf-8"))
