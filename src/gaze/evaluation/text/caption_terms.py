"""What a caption says: how the image was made, its clinical terms, and whether it is abnormal."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import groupby, repeat
from operator import attrgetter

from gaze.evaluation.text.lexicon import standard_words
from gaze.evaluation.text.negation import Term, signed_terms
from gaze.evaluation.text.words import Synonyms, overlap_f1, stem, terms, vocabulary

_MODALITY_NAMES = Synonyms(
    {
        "t1": "t1w, t1wi",
        "t2": "t2w, t2wi",
        "flair": "fluid attenuated inversion recovery",
        "dwi": "diffusion weighted",
        "adc": "apparent diffusion coefficient",
        "swi": "susceptibility weighted",
        "ct": "computed tomography",
        "pet": "positron emission tomography",
        "ultrasound": "sonography, ultrasonography",
        "radiograph": "x-ray, xray",
        "axial": "transaxial",
    }
)
_MODALITIES = vocabulary("t1 t2 flair dwi adc swi ct pet ultrasound radiograph")
_MODALITIES |= vocabulary("axial sagittal coronal")
# "Extra-axial" is a place in the head, not a plane.
_COMPARTMENT = re.compile(r"\b(intra|extra)[-\u2010\u2011\u2013 ]axial", re.IGNORECASE)
_NOT_CLINICAL = _MODALITIES | vocabulary(
    "an the this that these those it its there their which who and or but also as at by for from "
    "in into of on onto to with within is are was were be been being has have had do does did can "
    "may no non some any both other than then however while well very more most such "
    "show shows showed showing shown demonstrate demonstrated demonstrating reveal revealed seen "
    "note noted observed identified present visible evidence appear appearance arrow arrowhead "
    "image imaging scan view slice section sequence plane figure fig weighted mr mri magnetic "
    "resonance t1w t1wi t2w t2wi xray ray patient"
)
_NORMAL = vocabulary("normal unremarkable healthy clear intact")
_FINDINGS = vocabulary(
    "abnormal abnormality anomaly pathology pathological disease lesion mass tumor neoplasm cancer "
    "malignancy metastasis nodule cyst cystic abscess collection edema swelling hemorrhage "
    "hemorrhagic bleed bleeding infarct infarction ischemia ischemic stroke aneurysm occlusion "
    "thrombus embolism dissection malformation hydrocephalus herniation hernia shift compression "
    "atrophy atrophic enlarged enlargement dilated dilation dilatation thickened thickening "
    "hyperintense hyperintensity hypointense hypointensity hyperdense hyperdensity hypodense "
    "hypodensity enhancing enhancement restricted restriction calcification calcified "
    "demyelination agenesis defect deformity fracture dislocation tear opacity consolidation "
    "infiltrate infiltration effusion pneumothorax pneumonia atelectasis emphysema obstruction "
    "ascites infection inflammation injury"
)
_FINDING_ENDING = re.compile(
    r"(?<!diagn)(?<!progn)osis$|..(?:oma|itis|pathy|megaly|plasia|malacia)$"
)
_CONTRADICTED = 0.25
_SIDES = ("left", "right")
_PLAIN_WORDS = Synonyms(
    {
        "lesion": "mass, tumor, neoplasm, focus, foci, abnormality",
        "edema": "swelling",
        "hyperintense": "high signal, high signal intensity, increased signal, bright",
        "hypointense": "low signal, low signal intensity, decreased signal, dark",
        "enhancing": "enhancement, enhances, enhanced, contrast uptake, contrast enhancement",
        "surrounding": "perilesional, peritumoral, adjacent, around, surrounded",
        "ring": "rim",
        "large": "big, sizeable",
        "normal": "unremarkable",
    }
)
_EMPTY_WORDS = vocabulary("side sided lobe region area located likely dueto after unsure")


@lru_cache(maxsize=16)
def modality_terms(caption: str) -> frozenset[str]:
    return _MODALITIES.intersection(_MODALITY_NAMES(terms(_joined(caption))))


def clinical_terms(caption: str) -> frozenset[Term]:
    """Every other word that carries meaning. Numbers and the letters of panels do not."""
    return frozenset(term for term in signed_terms(_joined(caption)) if _is_clinical(term.word))


@lru_cache(maxsize=16)
def is_abnormal(caption: str) -> bool | None:
    """True if it affirms a finding, false if it only denies them or says normal, else unknown."""
    claims = {
        denied if word in _NORMAL else not denied
        for word, denied in signed_terms(caption)
        if _tells_normality(word)
    }
    return any(claims) if claims else None


def agreement(caption: str, truth: str) -> float | None:
    """F1 of the terms in standard words, cut for a contradiction. `None` if the truth has none."""
    said, true = _claims(caption), _claims(truth)
    if not true:
        return None
    if {is_abnormal(caption), is_abnormal(truth)} == {True, False}:
        return 0.0
    opposed = not (true - said).isdisjoint((word, not denied) for word, denied in said - true)
    sides = [{word for word, _ in claims if word in _SIDES} for claims in (said, true)]
    contradicts = opposed or (all(sides) and not sides[0] <= sides[1])
    return overlap_f1(said, true) * (_CONTRADICTED if contradicts else 1)


def _claims(caption: str) -> frozenset[Term]:
    found = {Term(word, False) for word in modality_terms(caption)}
    for denied, run in groupby(signed_terms(_joined(caption)), attrgetter("denied")):
        plain = _PLAIN_WORDS(standard_words(" ".join([term.word for term in run])))
        found.update(filter(None, map(_claim, plain, repeat(denied))))
    return frozenset(found)


@lru_cache(maxsize=65536)
def _tells_normality(word: str) -> bool:
    return word in _NORMAL or word in _FINDINGS or bool(_FINDING_ENDING.search(word))


@lru_cache(maxsize=65536)
def _claim(word: str, denied: bool) -> Term | None:
    return Term(stem(word), denied) if _is_clinical(word) and word not in _EMPTY_WORDS else None


@lru_cache(maxsize=65536)
def _is_clinical(word: str) -> bool:
    return word not in _NOT_CLINICAL and word[0].isalpha() and (len(word) > 1 or not word.isascii())


@lru_cache(maxsize=16)
def _joined(caption: str) -> str:
    return _COMPARTMENT.sub(r"\1axial", caption)
