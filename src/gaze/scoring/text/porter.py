"""METEOR pairs words by the Porter stemmer, whose suffix rules are in `data/porter.toml`.

A word's shape has "c" for each consonant and "v" for each vowel. Porter measures the length of a
stem by m, the number of times that "vc" occurs in its shape.
"""

from collections.abc import Callable, Mapping
from functools import cache, lru_cache

from gaze.scoring.text.tables import read_table

_read_table = cache(read_table)
_CONDITIONS: dict[str, Callable[[str], bool]] = {
    "always": lambda stem: True,
    "one letter": lambda stem: len(stem) == 1,
    "has a vowel": lambda stem: "v" in _shape(stem),
    "ends in a consonant that is not its first letter": lambda stem: _shape(stem)[1:][-1:] == "c",
    "m > 0": lambda stem: _measure(stem) > 0,
    "m > 1": lambda stem: _measure(stem) > 1,
    "m > 1 and ends in l": lambda stem: _measure(stem) > 1 and stem.endswith("l"),
    "m > 1 and ends in s or t": lambda stem: _measure(stem) > 1 and stem.endswith(("s", "t")),
    "m = 1 and ends in a long syllable": lambda stem: _measure(stem) == 1 and not _is_short(stem),
}


@lru_cache(maxsize=65536)
def porter_stem(word: str) -> str:
    """Return the stem that NLTK's stemmer gives in its default mode."""
    table, stem = _read_table("porter"), word.lower()
    if len(word) <= 2 or stem in table["irregular"]:
        return str(table["irregular"].get(stem, stem))
    for step, rules in table["steps"].items():
        before, stem = stem, _replace_suffix(stem, rules)
        if step == "1b" and len(before) - len(stem) >= len("ed"):
            stem = _mend(stem)
    return stem


def _replace_suffix(word: str, rules: Mapping[str, Mapping[str, str]]) -> str:
    if not (suffix := max(filter(word.endswith, rules), key=len, default="")):
        return word
    stem = word.removesuffix(suffix)
    return next((stem + to for name, to in rules[suffix].items() if _CONDITIONS[name](stem)), word)


def _mend(stem: str) -> str:
    """Undo the change in spelling that "-ed" or "-ing" brought, as in "dilated" or "hopping"."""
    if stem.endswith(("at", "bl", "iz")):
        return f"{stem}e"
    if stem[-2:] == 2 * stem[-1] and _shape(stem).endswith("c"):
        return stem if stem[-1] in "lsz" else stem[:-1]
    return f"{stem}e" if _measure(stem) == 1 and _is_short(stem) else stem


def _shape(stem: str) -> str:
    shape = ""
    for letter in stem:
        is_vowel = letter in "aeiou" or (letter == "y" and shape.endswith("c"))
        shape += "v" if is_vowel else "c"
    return shape


def _measure(stem: str) -> int:
    return _shape(stem).count("vc")


def _is_short(stem: str) -> bool:
    """Return whether a stem ends in a short syllable, as "hop" and "us" do."""
    shape = _shape(stem)
    return shape == "vc" or (shape.endswith("cvc") and stem[-1] not in "wxy")
