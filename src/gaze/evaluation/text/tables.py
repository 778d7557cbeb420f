"""Reading the tables of the `data` folder. The header of each file says what it holds."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterable, Mapping
from importlib.resources import files
from typing import Any

DATA = files(__package__) / "data"


def read_table(name: str) -> dict[str, Any]:
    return tomllib.loads((DATA / f"{name}.toml").read_text(encoding="utf-8"))


def phrases_in(listed: str) -> list[str]:
    """Splits a list that has commas between its phrases."""
    return [phrase.strip() for phrase in listed.split(",")]


def any_of(patterns: Iterable[str]) -> str:
    """Joins regular expressions into one that matches any of them."""
    return f"(?:{'|'.join(patterns)})"


class Rewrites:
    """Applies a table's rewrites to a text, one after another."""

    def __init__(self, rows: Iterable[Mapping[str, str]], flags: int = 0) -> None:
        self._rows = [
            (row.get("needs", ""), re.compile(row["pattern"], flags), row["to"]) for row in rows
        ]

    def __call__(self, text: str) -> str:
        for needed, pattern, replacement in self._rows:
            if needed in text:
                text = pattern.sub(replacement, text)
        return text
