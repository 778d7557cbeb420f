"""A key for counting distinct diagnoses. `matching` decides whether one is right.

A run's identity includes how many cases share each key, so a change here makes stored runs differ.
"""

from __future__ import annotations

import re
from functools import lru_cache

from gaze.evaluation.text.words import Synonyms, terms, vocabulary, words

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
_FILLERS = vocabulary("the of in lobe sided side region")


@lru_cache(maxsize=65536)
def normalise_diagnosis(text: str) -> str:
    """A key that spellings of one diagnosis share. It is empty only for blank text."""
    text = _RANK.sub("", text)
    text = _without_restatements(text) if "(" in text else text
    found = terms(_PREAMBLE.sub("", " ".join(words(text))))
    numbered = [
        _ROMAN.get(word, word) if index and found[index - 1] in _NUMBERED else word
        for index, word in enumerate(found)
    ]
    return " ".join(_SYNONYMS(numbered)) or " ".join(words(text))


def _without_restatements(text: str) -> str:
    """Less any words in brackets that only repeat the name, or give its initials."""
    name = set(_SYNONYMS(terms(_ASIDE.sub(" ", text))))
    initials = "".join(word[0] for word in words(text.partition("(")[0]) if word not in _FILLERS)

    def restates(aside: str) -> bool:
        abbreviates = len(initials) > 1 and aside.strip().casefold() == initials
        return abbreviates or name.issuperset(_SYNONYMS(terms(aside)))

    return _ASIDE.sub(lambda aside: " " if restates(aside[1]) else aside[0], text)
