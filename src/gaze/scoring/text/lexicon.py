"""This module gives each term, site, grade and cue of a diagnosis one standard spelling.

The ontology's names are stored in these words, so run `scripts/write_mondo.py` after a change here.
"""

import re
from collections.abc import Iterable
from functools import cache

from gaze.scoring.text.anatomy import SITE_NAMES
from gaze.scoring.text.clauses import MARKS
from gaze.scoring.text.negation import DIAGNOSIS_CUES
from gaze.scoring.text.tables import Rewrites, phrases_in, read_table
from gaze.scoring.text.word_classes import FILLERS, PREPOSITIONS
from gaze.scoring.text.words import Synonyms, fold, terms, vocabulary

LETTER_A = "a1"
"""This word stands for the letter in "hepatitis A", so that it is not dropped as an article."""
_TABLE = read_table("lexicon")
_rewrite_punctuation = Rewrites(_TABLE["punctuation"])
_rewrite_wording = Rewrites(_TABLE["wording"])
_MARK = re.compile(r"([(),;/:])")
_FIRST_ITEM = re.compile(r"(?:^|[:\n])[ *]{0,4}1[.)] ")
_LATER_ITEM = re.compile(r"\s[2-9][.)] ")
_ROMAN = {numeral: str(n) for n, numeral in enumerate(_TABLE["roman_numerals"].split(), 1)}
_NUMBERED = vocabulary(_TABLE["numbered"])
_MAY_BE_NUMBERED = frozenset({*_ROMAN, "grade", "a"})
_NOT_IN_KEYS = FILLERS | PREPOSITIONS | MARKS | {"with", "and", "dueto"}


def standard_words(text: str) -> tuple[str, ...]:
    """Return the standard words of a text, with the marks that divide it."""
    # The items of a numbered list are alternatives.
    text, is_list = _FIRST_ITEM.subn(": ", fold(text), count=1)
    if is_list:
        text = _LATER_ITEM.sub(" or ", text)
    if not text.replace(" ", "").isalnum():
        text = _rewrite_punctuation(text)
    found: list[str] = []
    for piece in _MARK.split(_rewrite_wording(text)):
        if piece in MARKS:
            found.append(piece)
        elif any(map(str.isalnum, piece)):
            found += _synonyms()(_with_standard_numbers(terms(piece)))
    return tuple(found)


def key_of(words: Iterable[str]) -> str:
    """Return the ontology's key for a name, which is the same for every order of its words."""
    return " ".join(sorted(set(words) - _NOT_IN_KEYS))


def _with_standard_numbers(words: tuple[str, ...]) -> list[str]:
    """Make numerals Arabic, join a grade to its number, and tell the letter A from "a"."""
    if _MAY_BE_NUMBERED.isdisjoint(words):
        return list(words)
    found: list[str] = []
    for index, word in enumerate(words):
        before = words[index - 1] if index else ""
        is_label = before in _NUMBERED or (before != "" and index == len(words) - 1)
        is_label = is_label or (word == "i" and words[index + 1 : index + 2] in (("a",), ("b",)))
        number = _ROMAN.get(word, word) if is_label or len(word) > 1 else word
        if before == "grade" and number.isdigit():
            found[-1] += number
        else:
            is_letter = word == "a" and is_label and before not in FILLERS - _NUMBERED
            is_letter |= word == "a" and index > 1 and words[index - 2] == "type"
            found.append(LETTER_A if is_letter else number)
    return found


@cache
def _synonyms() -> Synonyms:
    table = read_table("synonyms")
    cues = {link: ",".join(each) for link, each in DIAGNOSIS_CUES.items()}
    joined = {f"{name.replace(' ', '')} disease": name for name in phrases_in(table["look_alikes"])}
    return Synonyms.of(SITE_NAMES, table["terms"], table["connectives"], cues, joined)
