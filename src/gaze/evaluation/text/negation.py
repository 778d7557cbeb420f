"""Which words of an English text are denied, by cues and scopes in the manner of NegEx.

A cue such as "no" denies what follows, up to the end of the clause. A comma ends the clause
unless it is inside a list: "no oedema, haemorrhage or mass". A cue such as "is absent" denies
what came before it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from gaze.evaluation.text.words import fold, terms, vocabulary

_CLAUSE = re.compile(r"[;:!?\n()]|\.(?!\d)|\s[-\u2013\u2014]\s")
_NOT_DENIALS = re.compile(
    r"\b(?:not (?:be |been )?(?:excluded|ruled out)|not only|(?:no|without) "
    r"(?:significant |interval )*(?=(?:change|increase|decrease)))"
)
_DENIES_BEFORE = re.compile(
    r"\b(?:not (?:seen|present|identified|visible|visuali[sz]ed|detected|evident|observed|noted)"
    r"|ruled out|excluded|(?:absent|unlikely)(?=\s*(?:,|$|(?:in|on|from|and|but)\b)))"
)
_DENIES_AFTER = re.compile(
    r"\b(?:negative for|free of|absence of|lack of|rather than|instead of)\b"
)
_NON = re.compile(r"\bnon(?=(?:enhanc|contrast|calcif|displac|obstruct))")
_WORDY = re.compile(r"\w")
_BACKWARD = "backwardcue"
_CUES = vocabulary("no not without neither nor never absent unlikely")
_TURNS = vocabulary("but however although though except whereas while yet because which with")
_PLACES = vocabulary("of in within around")
_RESUMES = _CUES | {"or", "and"}
_CHANGE_SIGNS = _CUES | {_BACKWARD, "non"}
_VERBS = vocabulary("is are there show shows showing reveal demonstrate")


class Term(NamedTuple):
    word: str
    denied: bool


@lru_cache(maxsize=65536)
def _affirmed(word: str) -> Term:
    return Term(word, False)


@lru_cache(maxsize=4096)
def signed_terms(text: str) -> tuple[Term, ...]:
    """The terms of a text. Every cue becomes the term "no", so that wordings compare equal."""
    found: list[Term] = []
    for clause in filter(None, _CLAUSE.split(fold(text))):
        clause = _DENIES_BEFORE.sub(f" {_BACKWARD} ", _NOT_DENIALS.sub(" ", clause))
        clause = _NON.sub("non ", _DENIES_AFTER.sub("no", clause))
        for phrase in _phrases(clause):
            found += _signed(phrase)
    return tuple(found) or tuple(Term(word, False) for word in terms(text))


def _phrases(clause: str) -> Iterator[Sequence[str]]:
    if "," not in clause:
        yield from [terms(clause)] if _WORDY.search(clause) else []
        return
    parts = [terms(part) for part in clause.split(",") if _WORDY.search(part)]
    last_or = max((n for n, part in enumerate(parts) if {"or", "nor"} & set(part)), default=0)
    phrase: list[str] = []
    for index, part in enumerate(parts):
        phrase += part
        if index >= last_or or part == ("no",):
            yield phrase
            phrase = []


def _signed(phrase: Sequence[str]) -> list[Term]:
    if _CHANGE_SIGNS.isdisjoint(phrase):
        return list(map(_affirmed, phrase))
    found: list[Term] = []
    start, cue, taken_as_given = 0, None, False
    for index, word in enumerate(phrase):
        taken_as_given = _is_place(phrase, index) or (taken_as_given and word not in _RESUMES)
        if word == _BACKWARD:
            found[start:] = [Term(term.word, term.word != "no") for term in found[start:]]
            start, cue = index + 1, None
        elif word in _CUES:
            cue = index
        elif word in _TURNS and not _follows(cue, index, within=2 if word == "with" else 0):
            start, cue = index, None
        elif word in _VERBS and not _follows(cue, index, within=1):
            cue = None
        if word == _BACKWARD or word in _CUES:
            found.append(Term("no", False))
        else:
            denied = cue is not None and not taken_as_given
            found.append(Term(word, denied or (index > 0 and phrase[index - 1] == "non")))
    return found


def _is_place(phrase: Sequence[str], index: int) -> bool:
    """Whether a place starts here. "No enhancement of the lesion" says that there is a lesion."""
    if index < 2 or phrase[index] != "the" or phrase[index - 1] not in _PLACES:
        return False
    return phrase[index - 2] not in _CUES | {"evidence", "sign"}


def _follows(cue: int | None, index: int, *, within: int) -> bool:
    """Whether a word belongs to the cue itself, as in "not show" and "not consistent with"."""
    return cue is not None and index - cue <= within
