"""This module reads a caption's modality, its clinical terms, and whether it is abnormal."""

import re
from functools import lru_cache
from itertools import groupby, repeat
from operator import attrgetter

from gaze.scoring.text.lexicon import standard_words
from gaze.scoring.text.negation import Term, signed_terms
from gaze.scoring.text.tables import read_table
from gaze.scoring.text.words import Synonyms, overlap_f1, stem, terms, vocabulary

_TABLE = read_table("captions")
_MODALITY_NAMES = Synonyms.of(_TABLE["modality_names"])
_MODALITIES = vocabulary(_TABLE["modalities"])
_NOT_CLINICAL = _MODALITIES | vocabulary(_TABLE["not_clinical"])
_NORMAL = vocabulary(_TABLE["normal"])
_FINDINGS = vocabulary(_TABLE["findings"])
_FINDING_ENDING = re.compile(_TABLE["finding_pattern"])
_PLAIN_WORDS = Synonyms.of(_TABLE["plain_words"])
_IGNORED = vocabulary(_TABLE["ignored_in_agreement"])
_COMPARTMENT = re.compile(r"\b(intra|extra)[-\u2010\u2011\u2013 ]axial", re.IGNORECASE)
_SIDES = ("left", "right")
_KEPT_IF_CONTRADICTED = 0.25


@lru_cache(maxsize=16)
def modality_terms(caption: str) -> frozenset[str]:
    return _MODALITIES.intersection(_MODALITY_NAMES(terms(_join_axial(caption))))


def clinical_terms(caption: str) -> frozenset[Term]:
    """Return the words that carry meaning, apart from modalities, numbers and single letters."""
    return frozenset(term for term in signed_terms(_join_axial(caption)) if _is_clinical(term.word))


@lru_cache(maxsize=16)
def is_abnormal(caption: str) -> bool | None:
    """Return whether a caption affirms a finding, or `None` if it names none and not "normal"."""
    claims = {
        denied if word in _NORMAL else not denied
        for word, denied in signed_terms(caption)
        if _tells_normality(word)
    }
    return any(claims) if claims else None


def agreement(caption: str, truth: str) -> float | None:
    """Return the F1 of the two captions' claims, or `None` if the truth makes none.

    It is 0 if only one of them is normal, and is reduced if a term or the side is contradicted.
    """
    said, true = _claims(caption), _claims(truth)
    if not true:
        return None
    if {is_abnormal(caption), is_abnormal(truth)} == {True, False}:
        return 0.0
    opposed = not (true - said).isdisjoint((word, not denied) for word, denied in said - true)
    sides = [{word for word, _ in claims if word in _SIDES} for claims in (said, true)]
    contradicts = opposed or (all(sides) and not sides[0] <= sides[1])
    return overlap_f1(said, true) * (_KEPT_IF_CONTRADICTED if contradicts else 1)


def _claims(caption: str) -> frozenset[Term]:
    found = {Term(word, False) for word in modality_terms(caption)}
    for denied, run in groupby(signed_terms(_join_axial(caption)), attrgetter("denied")):
        plain = _PLAIN_WORDS(standard_words(" ".join([term.word for term in run])))
        found.update(filter(None, map(_claim, plain, repeat(denied))))
    return frozenset(found)


@lru_cache(maxsize=65536)
def _tells_normality(word: str) -> bool:
    return word in _NORMAL or word in _FINDINGS or bool(_FINDING_ENDING.search(word))


@lru_cache(maxsize=65536)
def _claim(word: str, denied: bool) -> Term | None:
    return Term(stem(word), denied) if _is_clinical(word) and word not in _IGNORED else None


@lru_cache(maxsize=65536)
def _is_clinical(word: str) -> bool:
    return word not in _NOT_CLINICAL and word[0].isalpha() and (len(word) > 1 or not word.isascii())


@lru_cache(maxsize=16)
def _join_axial(caption: str) -> str:
    """Make one word of "extra-axial", which is a place in the head and not a plane."""
    return _COMPARTMENT.sub(r"\1axial", caption)
