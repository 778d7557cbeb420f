"""Whether two names are the same diagnosis.

Looking for the truth inside a prediction would accept "not glioma" and "glioma or abscess". So
every word must be accounted for: the prediction has the truth's own words, and anything more is
a known qualifier that the truth does not contradict. What needs medical knowledge, such as a
subtype, is left to a judge.
"""

from __future__ import annotations

import re
from functools import lru_cache

from gaze.evaluation.metrics.text import Synonyms, terms, vocabulary, words

# Only abbreviations that are not also words, and that have one usual meaning in imaging.
_SYNONYMS = Synonyms(
    {
        "abdominal aortic aneurysm": "aaa",
        "acute disseminated encephalomyelitis": "adem",
        "acute respiratory distress syndrome": "ards",
        "amyotrophic lateral sclerosis": "als",
        "arteriovenous malformation": "avm, arterio-venous malformation",
        "brain": "cerebral",
        "cavernous malformation": "cavernoma, cavernous angioma",
        "central nervous system": "cns",
        "chronic obstructive pulmonary disease": "copd",
        "congestive heart failure": "chf",
        "creutzfeldt-jakob disease": "cjd",
        "deep vein thrombosis": "dvt, deep venous thrombosis",
        "diffuse axonal injury": "dai",
        "epidural": "extradural",
        "epidural hematoma": "edh, extradural hematoma",
        "glioblastoma": "gbm, glioblastoma multiforme",
        "hepatocellular carcinoma": "hcc",
        "infarct": "infarction",
        "lung": "pulmonary",
        "middle cerebral artery": "mca",
        "multiple sclerosis": "ms",
        "myocardial infarct": "heart attack",
        "neurofibromatosis type 1": "nf1, von recklinghausen disease",
        "neurofibromatosis type 2": "nf2",
        "normal pressure hydrocephalus": "nph",
        "posterior reversible encephalopathy syndrome": "pres",
        "progressive multifocal leukoencephalopathy": "pml",
        "pulmonary embolism": "pulmonary embolus",
        "renal cell carcinoma": "rcc",
        "subarachnoid hemorrhage": "sah",
        "subdural hematoma": "sdh",
        "transient ischemic attack": "tia",
        "tuberculosis": "tb",
        "tumor": "neoplasm",
        "vestibular schwannoma": "acoustic neuroma, acoustic schwannoma",
    }
)
_PREAMBLE = re.compile(
    r"^(?:(?:the|an?|most|very|likely|probable|probably|possible|suspected|presumed|findings?"
    r"|(?:final |primary )?diagnosis|is|are|it|this|(?:consistent|compatible) with"
    r"|suggestive of) )+| (?:most )?likely$"
)
_RANK = re.compile(r"^\s*\d[.)] (?=.*\w)")
_ASIDE = re.compile(r"\(([^()]{1,200})\)")
_NUMBERED = vocabulary("grade type stage chiari")
_ROMAN = {"i": "1", "ii": "2", "iii": "3", "iv": "4", "v": "5"}
_GRADE = re.compile(r"\b(?:who )?grade (\d)\b|\b(low|high) grade\b")
_FILLERS = vocabulary("the of in lobe sided side region")
_DIRECTED = vocabulary("from to by due secondary causing after with without no not non on cell")
_SIDES = vocabulary("left right bilateral")
_ORGANS = vocabulary("brain intracranial spinal lung hepatic liver renal kidney")
# With an organ before it, each of these is another disease, and not the same one in a place.
_SYSTEMIC = vocabulary("hypertension hypotension")
_QUALIFIERS = (
    _SIDES,
    _ORGANS,
    vocabulary(
        "frontal parietal temporal occipital frontoparietal frontotemporal temporoparietal "
        "parietooccipital insular thalamic cerebellar pontine brainstem sellar suprasellar "
        "parasagittal parafalcine convexity intraventricular supratentorial infratentorial"
    ),
    vocabulary("upper middle lower apical basal"),
    vocabulary("acute subacute chronic"),
    vocabulary("mild moderate severe"),
    vocabulary("small large giant"),
    vocabulary("gradelow gradehigh"),
    vocabulary("grade1 grade2 grade3 grade4"),
)
_ANY_QUALIFIER = frozenset[str]().union(*_QUALIFIERS)


@lru_cache(maxsize=65536)
def normalise_diagnosis(text: str) -> str:
    """A key that spellings of one diagnosis share. It is empty only for blank text."""
    text = _RANK.sub("", text)
    name = _SYNONYMS(terms(_ASIDE.sub(" ", text)))
    text = _ASIDE.sub(lambda aside: " " if _restates(aside[1], name, text) else aside[0], text)
    found = terms(_PREAMBLE.sub("", " ".join(words(text))))
    numbered = [
        _ROMAN.get(word, word) if index and found[index - 1] in _NUMBERED else word
        for index, word in enumerate(found)
    ]
    return " ".join(_SYNONYMS(numbered)) or " ".join(words(text))


def diagnosis_matches(predicted: str, truth: str) -> bool:
    """Whether a prediction names the true diagnosis and no other."""
    predicted, truth = normalise_diagnosis(predicted), normalise_diagnosis(truth)
    if predicted == truth:
        return bool(truth)
    (core, said), (true_core, wanted) = _parts(predicted), _parts(truth)
    if not true_core or not _same_core(core, true_core):
        return False
    if _SYSTEMIC.intersection(true_core) and said & _ORGANS != wanted & _ORGANS:
        return False
    if _DIRECTED.intersection(true_core):
        # With two things in the name, it matters which one each word belongs to.
        ending = _unfilled(truth)
        if _unfilled(predicted)[-len(ending) :] != ending:
            return False
    return _agree(said, wanted)


def _restates(aside: str, name: tuple[str, ...], text: str) -> bool:
    """Whether words in brackets only repeat the name, or give its initials."""
    if set(_SYNONYMS(terms(aside))) <= set(name):
        return True
    initials = "".join(word[0] for word in words(text.partition("(")[0]) if word not in _FILLERS)
    return len(initials) > 1 and aside.strip().casefold() == initials


def _unfilled(name: str) -> list[str]:
    name = _GRADE.sub(lambda grade: f"grade{grade[1] or grade[2]}", name)
    return [word for word in name.split() if word not in _FILLERS]


@lru_cache(maxsize=65536)
def _parts(name: str) -> tuple[tuple[str, ...], frozenset[str]]:
    found = _unfilled(name)
    return tuple(w for w in found if w not in _ANY_QUALIFIER), _ANY_QUALIFIER.intersection(found)


def _same_core(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """Order is free ("lymphoma, primary") unless it could tie a number or a sign to a word."""
    movable = sum(not (word.isascii() and word.isalpha()) for word in other) < 2
    return one == other or (movable and sorted(one) == sorted(other))


def _agree(said: frozenset[str], wanted: frozenset[str]) -> bool:
    """Each kind of qualifier that the truth has must be the same, but a side may be left out."""
    return all(
        not wanted & kind or said & kind == wanted & kind or (kind is _SIDES and not said & kind)
        for kind in _QUALIFIERS
    )
