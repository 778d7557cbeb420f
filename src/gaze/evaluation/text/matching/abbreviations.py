"""Abbreviations that the lexicon does not have, read from the text that they are compared with."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gaze.evaluation.text.anatomy import SITES
from gaze.evaluation.text.lexicon import standard_words
from gaze.evaluation.text.matching.ontology import mondo
from gaze.evaluation.text.word_classes import FILLERS
from gaze.evaluation.text.words import terms

_CAPITALS = re.compile(r"\b[A-Z]{3,8}\b")
_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_SKIPPED = frozenset({"of", "the", "with", "and", "to", "in", "type", "s", "after"})


def spelt_out(text: str, other: str) -> str:
    """A text with the other's words for each abbreviation of them: "MPNST", "SMART syndrome"."""
    found = list(_WORD.finditer(other))
    words = [match[0].casefold() for match in found]

    def long_form(match: re.Match[str]) -> str:
        short = match[0]
        if _is_unknown(short):
            for start in range(len(words)):
                if end := _end(short.casefold(), words, start):
                    return other[found[start].start() : found[end - 1].end()]
        return short

    return _CAPITALS.sub(long_form, text)


def _is_unknown(short: str) -> bool:
    (word,) = terms(short)
    is_known = word in mondo().words or word in SITES or word in FILLERS
    return not is_known and standard_words(short) == (word,)


def _end(letters: str, words: Sequence[str], start: int) -> int:
    """Where the longest run of three words or more ends that the letters stand for, or 0.

    Each word gives its initial, and one may give a letter more, as "low-grade" gives "LG".
    """
    reached, last = {0}, 0
    for end, word in enumerate(words[start : start + 2 * len(letters)], start + 1):
        begun = {at + 1 for at in reached if letters[at : at + 1] == word[0]}
        inside = {at + 1 for at in begun if at < len(letters) and letters[at] in word[3:]}
        kept = reached - {0} if word in _SKIPPED else set()
        if not (reached := begun | inside | kept):
            break
        telling = sum(each not in _SKIPPED for each in words[start:end])
        if len(letters) in begun | inside and telling >= max(3, len(letters) - 1):
            last = end
    return last
