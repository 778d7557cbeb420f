"""This module recognises a word of the other text when it is inflected, misspelt or shortened."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise

from gaze.scoring.text.anatomy import SITES
from gaze.scoring.text.lexicon import standard_words
from gaze.scoring.text.ontology import ontology
from gaze.scoring.text.word_classes import (
    CONTRASTING_PARTS,
    FILLERS,
    SKIPPED_IN_ABBREVIATIONS,
    as_noun,
    is_noun,
)
from gaze.scoring.text.words import stem, terms

_WORD = re.compile(r"-?[^\W\d_]+")


def has_form(words: frozenset[str], word: str) -> bool:
    """Return whether a word is among others as a noun, as an adjective or misspelt."""
    if word.endswith("ia") and f"{word}l" in words:
        return True
    # Two nouns with one stem, such as "diverticulosis" and "diverticulitis", are two diseases.
    forms = (o for o in words - SITES if not (is_noun(o) and is_noun(word)))
    is_inflected = not words.isdisjoint(as_noun(word)) or stem(word) in map(stem, forms)
    return is_inflected or any(misspelt(word, other) for other in words)


def misspelt(one: str, other: str) -> bool:
    """Return whether two words are equal but for a slip. Two that the ontology knows never are."""
    if one == other:
        return True
    if min(len(one), len(other)) < 7 or abs(len(one) - len(other)) > 3:
        return False
    if (one[0], one[-1]) != (other[0], other[-1]) or {one, other} <= ontology().words:
        return False
    ours, theirs = CONTRASTING_PARTS.findall(one), CONTRASTING_PARTS.findall(other)
    if ours != theirs and (ours and theirs):
        return False
    return SequenceMatcher(None, one, other).ratio() >= (0.86 if ours == theirs else 0.95)


def respelt(words: tuple[str, ...], others: tuple[str, ...]) -> tuple[str, ...]:
    """Correct each word that the ontology lacks to the other text's spelling of it."""
    known = ontology().words
    spellings = [other for other in others if other in known or other in SITES]
    return tuple(
        word if word in known else next((s for s in spellings if misspelt(word, s)), word)
        for word in words
    )


def spelt_out(text: str, other: str) -> str:
    """Write an abbreviation such as "MPNST", or a compound, as `other` has it in several words."""
    found = list(_WORD.finditer(other))
    words = [match[0].casefold() for match in found]
    joined = {"".join(pair).replace("-", ""): " ".join(pair) for pair in pairwise(words)}

    def long_form(match: re.Match[str]) -> str:
        short = match[0].lstrip("-")
        # An abbreviation in brackets only repeats the name before it.
        is_alone = text[match.start() - 1 : match.start()] != "("
        if is_alone and short.isupper() and 3 <= len(short) <= 8 and _is_unknown(short):
            for start in range(len(words)):
                if end := _end_of_long_form(short.casefold(), words, start):
                    return f" {other[found[start].start() : found[end - 1].end()]}"
        return joined.get(short.casefold(), match[0])

    return _WORD.sub(long_form, text)


def _is_unknown(short: str) -> bool:
    (word, *_) = terms(short)
    is_known = word in SITES or word in FILLERS or is_noun(word)
    return not is_known and standard_words(short) == (word,)


def _end_of_long_form(letters: str, words: Sequence[str], start: int) -> int:
    """Return the end of the longest run of three or more words that the letters stand for, or 0.

    Each word gives its initial, and one of them may give a further letter. A word such as "of", or
    one that follows a hyphen, may give none.
    """
    # `reached` holds each number of letters that the words so far can account for.
    reached, last = {0}, 0
    for end, word in enumerate(words[start : start + 2 * len(letters)], start + 1):
        begun = {at + 1 for at in reached if letters[at : at + 1] == word.lstrip("-")[0]}
        inside = {at + 1 for at in begun if at < len(letters) and letters[at] in word[3:]}
        kept = reached - {0} if word in SKIPPED_IN_ABBREVIATIONS or word[0] == "-" else set()
        if not (reached := begun | inside | kept):
            break
        counted = sum(each not in SKIPPED_IN_ABBREVIATIONS for each in words[start:end])
        if len(letters) in begun | inside and counted >= max(3, len(letters) - 1):
            last = end
    return last
