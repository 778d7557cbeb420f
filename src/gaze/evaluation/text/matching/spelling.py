"""Whether two words are forms or misspellings of one."""

from __future__ import annotations

import re
from difflib import SequenceMatcher

from gaze.evaluation.text.anatomy import SITES
from gaze.evaluation.text.matching.ontology import mondo
from gaze.evaluation.text.words import stem

_OPPOSED = re.compile(
    "hyper|hypo|micro|macro|intra|inter|extra|infra|supra|^pre|^post|blast|cyt|sarc"
)


def has_form(words: frozenset[str], word: str) -> bool:
    """Whether a word is among others as a noun, as an adjective or misspelt."""
    if word.endswith("ia") and f"{word}l" in words:
        return True
    return any(o[0] == word[0] and (stem(o) == stem(word) or misspelt(word, o)) for o in words)


def misspelt(one: str, other: str) -> bool:
    """Whether two words are one. Two that the ontology knows are never a slip for each other."""
    if one == other:
        return True
    if min(len(one), len(other)) < 7 or abs(len(one) - len(other)) > 3:
        return False
    if (one[0], one[-1]) != (other[0], other[-1]) or {one, other} <= mondo().words:
        return False
    ours, theirs = _OPPOSED.findall(one), _OPPOSED.findall(other)
    if ours != theirs and (ours and theirs):
        return False
    return SequenceMatcher(None, one, other).ratio() >= (0.86 if ours == theirs else 0.95)


def respelt(words: tuple[str, ...], others: tuple[str, ...]) -> tuple[str, ...]:
    """The words, with each that the ontology lacks spelt as the other text has it."""
    known = mondo().words
    models = [other for other in others if other in known or other in SITES]
    return tuple(
        word if word in known else next((m for m in models if misspelt(word, m)), word)
        for word in words
    )
