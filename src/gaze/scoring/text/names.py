"""This module gives the key by which distinct diagnoses are counted. It decides no match.

A run's identity includes how many cases share each key, so a change here makes stored runs differ.
"""

import re
from functools import lru_cache

from gaze.scoring.text.tables import any_of, phrases_in, read_table
from gaze.scoring.text.words import Synonyms, terms, vocabulary, words

_TABLE = read_table("names")
_SYNONYMS = Synonyms.of(_TABLE["synonyms"])
_PREAMBLE = re.compile(f"^(?:{any_of(phrases_in(_TABLE['preambles']))} )+| (?:most )?likely$")
_RANK = re.compile(r"^\s*\d[.)] (?=.*\w)")
_ASIDE = re.compile(r"\(([^()]{1,200})\)")
_NUMBERED = vocabulary(_TABLE["numbered"])
_ROMAN = {numeral: str(n) for n, numeral in enumerate(_TABLE["roman_numerals"].split(), 1)}
_NO_INITIAL = vocabulary(_TABLE["not_in_initials"])


@lru_cache(maxsize=65536)
def normalise_diagnosis(text: str) -> str:
    """Return a key that spellings of one diagnosis share. It is empty only for blank text."""
    text = _RANK.sub("", text)
    text = _without_restatements(text) if "(" in text else text
    found = terms(_PREAMBLE.sub("", " ".join(words(text))))
    numbered = [
        _ROMAN.get(word, word) if index and found[index - 1] in _NUMBERED else word
        for index, word in enumerate(found)
    ]
    return " ".join(_SYNONYMS(numbered)) or " ".join(words(text))


def _without_restatements(text: str) -> str:
    """Remove brackets that only repeat the name, or give its initials."""
    name = set(_SYNONYMS(terms(_ASIDE.sub(" ", text))))
    initials = "".join(word[0] for word in words(text.partition("(")[0]) if word not in _NO_INITIAL)

    def restates(aside: str) -> bool:
        abbreviates = len(initials) > 1 and aside.strip().casefold() == initials
        return abbreviates or name.issuperset(_SYNONYMS(terms(aside)))

    return _ASIDE.sub(lambda aside: " " if restates(aside[1]) else aside[0], text)
