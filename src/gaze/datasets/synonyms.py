"""This module reads a user's own synonyms for diagnoses."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from gaze.core.errors import InputError
from gaze.core.util.values import json_text, shorten
from gaze.datasets.base import Benchmark
from gaze.datasets.tables import read_headerless
from gaze.scoring.match_options import STRICT, MatchOptions

GivenSynonyms: TypeAlias = Path | str | Mapping[str, str | Sequence[str]] | Sequence[Sequence[str]]
MOST_NAMES = 100_000
LONGEST_NAME = 300


def match_options(
    rule: str | None, synonyms: GivenSynonyms | None, recorded: MatchOptions = STRICT
) -> MatchOptions:
    """Return the `recorded` options, with the rule and the synonyms replaced where given."""
    groups = recorded.synonyms if synonyms is None else _groups(synonyms)
    return MatchOptions(recorded.rule if rule is None else rule, groups)


def with_own_synonyms(options: MatchOptions, benchmark: Benchmark | None) -> MatchOptions:
    """Add the synonyms that a benchmark brings, unless the options have them already."""
    own = map(tuple, _groups(benchmark.synonyms if benchmark else ()))
    return MatchOptions(options.rule, [*dict.fromkeys([*map(tuple, options.synonyms), *own])])


def _groups(given: GivenSynonyms) -> list[list[str]]:
    where = str(given) if isinstance(given, str | Path) else "synonyms"
    found: object = given
    if isinstance(given, str | Path):
        if not (path := Path(given)).is_file():
            raise InputError(f"There is no file of synonyms at {path}.")
        if not (found := read_headerless(path)) and path.suffix.lower() != ".json":
            raise InputError(f"{path} has no synonyms.")
    if isinstance(found, Mapping):
        found = [[k, *v] if isinstance(v, list | tuple) else [k, v] for k, v in found.items()]
    if not isinstance(found, list | tuple):
        raise InputError(f"{where} must hold groups of names, or map each name to its synonyms.")
    groups = []
    for group in found:
        names = list(group) if isinstance(group, list | tuple) else []
        if len(names) < 2 or not all(map(_is_name, names)):
            raise InputError(
                f"{where}: a group needs two or more names, each of at most {LONGEST_NAME} "
                f"characters, and this is not one: {shorten(json_text(group), 80)}"
            )
        groups.append([" ".join(name.split()) for name in names])
    if sum(map(len, groups)) > MOST_NAMES:
        raise InputError(f"{where} has more than {MOST_NAMES:,} names.")
    return groups


def _is_name(name: object) -> bool:
    return isinstance(name, str) and len(name) <= LONGEST_NAME and any(map(str.isalnum, name))
