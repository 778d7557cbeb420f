"""Applying a user's synonyms: all names of a group become one of them."""

from __future__ import annotations

from functools import lru_cache

from gaze.evaluation.match_options import MatchOptions
from gaze.evaluation.text.lexicon import key_of, standard_words
from gaze.evaluation.text.matching.ontology import mondo

Name = tuple[str, ...]


def renamed(words: Name, options: MatchOptions) -> Name:
    """The longest name is replaced first."""
    first_names = _first_names(options)
    result: list[str] = []
    while words:
        starts = (words[:size] for size in range(len(words), 0, -1))
        start = next((each for each in starts if each in first_names), words[:1])
        result += first_names.get(start, start)
        words = words[len(start) :]
    return tuple(result)


@lru_cache(maxsize=8)
def _first_names(options: MatchOptions) -> dict[Name, Name]:
    """Groups that share a name are one."""
    earlier: dict[Name, Name] = {}

    def first(name: Name) -> Name:
        while (other := earlier.setdefault(name, name)) != name:
            name = other
        return name

    for group in options.synonyms:
        written = (standard_words(name.strip(" .,;")) for name in group)
        firsts = [first(name) for name in written if name]
        for name in firsts:
            earlier[name] = firsts[0]
    groups: dict[Name, list[Name]] = {}
    for name in earlier:
        groups.setdefault(first(name), []).append(name)
    # A name that the ontology knows brings its kinds with it.
    chosen = {
        root: next((name for name in names if key_of(name) in mondo().terms), root)
        for root, names in groups.items()
    }
    return {name: chosen[first(name)] for name in earlier}
