"""Words, in any script, and the forms in which they are compared."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TypeGuard

# These scripts have no spaces, so each character is a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
# `\w` leaves out combining marks, which are the vowels of many scripts.
_MARKS = "".join(c for c in map(chr, range(0x300, 0x2000)) if unicodedata.category(c)[0] == "M")
_WORD = re.compile(
    rf"[{_UNSPACED}]|(?:(?<!\S)-)?(?:\d+(?:\.\d+)?|(?<![\w.])\.\d+)|[<>\u2264\u2265](?= ?\d)|\+"
    rf"|[^\W\d_{_UNSPACED}](?:[^\W_{_UNSPACED}]|[{_MARKS}])*"
)
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\bcan(?:['\u2019]|no)t\b", "can not"),
        (r"n['\u2019]t\b", " not"),
        (r"['\u2019]s\b", ""),
        (r"(?<=\d) ?[x\u00d7] ?(?=\d)", " x "),
        (r"(?<=\d),(?=\d{3}\b)", ""),
    )
]
_NEEDS_REWRITING = re.compile(r"['\u2019]|cannot|\d(?: ?[x\u00d7]|,)")
_LATIN_ACCENT = re.compile("(?<=[a-z])[\u0300-\u036f]+")
_BRITISH = re.compile(r"[ao](?=e[a-z]{2})|(?<=[a-z]{2}o)u(?=r)")
_PLURALS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=metasta)ses$|(?<=[a-z]{3}o)ses$", "sis"),
        (r"(?<=[a-z]{2})ies$", "y"),
        (r"(?<=ss)es$|(?<=sinus)es$|(?<=[a-z]{2}[^siu])s$", ""),
    )
]
_SUFFIX = re.compile(
    r"(?<=.{4})(?:otic|osis|itic|itis|ical|ic|ia|al|ous|es|ar|ive|ion|ity|ed|ing|[aeyo]|us|um)$"
)
_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
_SAME = {word: str(number) for number, word in enumerate(_NUMBERS.split())} | {
    "grey": "gray",
    "pres": "pres",  # An abbreviation, and no plural of "pre".
}


def given(text: str | None) -> TypeGuard[str]:
    return bool(text and not text.isspace())


def fold(text: str) -> str:
    """Lower case, without contractions or the accents of Latin letters."""
    text = unicodedata.normalize("NFKC", text).casefold()
    if not text.isascii():
        text = _LATIN_ACCENT.sub("", unicodedata.normalize("NFD", text))
        text = unicodedata.normalize("NFC", text)
    for pattern, replacement in _REWRITES if _NEEDS_REWRITING.search(text) else ():
        text = pattern.sub(replacement, text)
    return text


@lru_cache(maxsize=4096)
def words(text: str) -> tuple[str, ...]:
    """The words and numbers of a text or, if it has none, its symbols."""
    folded = fold(text)
    return tuple(_WORD.findall(folded) or folded.split())


@lru_cache(maxsize=65536)
def base_form(word: str) -> str:
    """A key that British and American, singular and plural, "2.0" and "two" have in common."""
    if word in _SAME:
        return _SAME[word]
    if number := re.fullmatch(r"(-?)(\d*)\.(\d*)", word):
        sign, whole, fraction = number[1], number[2], number[3].rstrip("0")
        return f"{sign}{whole or 0}.{fraction}".rstrip(".") if word.strip("-.") else word
    for pattern, replacement in _PLURALS:
        word, changed = pattern.subn(replacement, word)
        if changed:
            break
    return _BRITISH.sub("", word)


@lru_cache(maxsize=65536)
def stem(word: str) -> str:
    """What a medical noun and its adjective share: "necrosis" and "necrotic"."""
    return _SUFFIX.sub("", word)


def terms(text: str) -> tuple[str, ...]:
    return tuple(map(base_form, words(text)))


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(terms(text))


class Synonyms:
    """Replaces phrases with the name that they stand for, the longest phrase first."""

    def __init__(self, table: Mapping[str, str]) -> None:
        """Each name maps to its other names, with commas between them."""
        self._names = {
            terms(phrase): terms(name)
            for name, others in table.items()
            for phrase in (name, *others.split(","))
        }
        # For each first word, the length of its longest phrase.
        self._longest = {phrase[0]: len(phrase) for phrase in sorted(self._names, key=len)}

    def __call__(self, found: Sequence[str]) -> tuple[str, ...]:
        result: list[str] = []
        found, done = tuple(found), 0
        for start, longest in enumerate(map(self._longest.get, found)):
            if longest and start >= done:
                for end in range(start + longest, start, -1):
                    if (phrase := found[start:end]) in self._names:
                        result += found[done:start] + self._names[phrase]
                        done = start + len(phrase)
                        break
        return (*result, *found[done:])


def overlap_f1(predicted: Iterable[Hashable], truth: Iterable[Hashable]) -> float:
    """F1 of two bags of items, and 0 if either is empty."""
    if isinstance(predicted, frozenset) and isinstance(truth, frozenset) and predicted:
        return 2 * len(predicted & truth) / (len(predicted) + len(truth))
    one, other = Counter(predicted), Counter(truth)
    return 2 * (one & other).total() / (one.total() + other.total()) if one and other else 0.0
