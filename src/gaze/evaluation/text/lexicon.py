"""The standard words of a diagnosis: one spelling for each term, site, grade and connective.

The ontology's table holds its names in these words. Build it again after a change here.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache

from gaze.evaluation.text.anatomy import SITE_NAMES
from gaze.evaluation.text.word_classes import FILLERS, PREPOSITIONS
from gaze.evaluation.text.word_tables import CONNECTIVE_TABLE, LOOK_ALIKES, WORD_TABLE
from gaze.evaluation.text.words import Synonyms, fold, terms, vocabulary

# Each line is "standard words: what else is written for them".
CONNECTIVES = vocabulary("with dueto after and or unsure no likely but")
MARKS = frozenset("(),;/:")
_PIECES = re.compile(r"([(),;/:])")
_TUMOR = r"(?:\w*(?:carcinoma|sarcoma|melanoma)|cancer)"
_MARK_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"[*_`\"\u201c\u201d]| \u0301s\b", " "),
        (r"\b([ie])\.([eg])\.?", r"\1\2"),
        (r"\b(vs|st|dr)\.|(?<![\w.])([a-z])\.(?= ?[a-z])", r"\1\2 "),
        (r"\|", " or "),
        (r"(?<=[a-z]{3})\+(?=[a-z]{3})|\u2022", " and "),
        (r"\.(?!\d)|[\n!?]", ";"),
        (r"\s[-\u2013\u2014]+\s|\u2014|=", ":"),
        (r"[\[{]", "("),
        (r"[\]}]", ")"),
        (r"(?<=\w) ?(?:\+|\(\+\))(?=$|[ ,;/)])(?<! \+)", " positive"),
        (r"(?<=\w) ?(?:-|\(-\))(?=$|[,;/)])", " negative"),
        (r"&|\s\+\s", " and "),
        (r"\b(s|r|and|at)/(p|o|or|rt)\b|(teratoid)/", r"\1\3 \2 "),
    )
]
"""Each of these needs a character that is no letter, digit or space."""
_WORD_REWRITES = [
    (needed, re.compile(pattern), replacement)
    for needed, pattern, replacement in (
        ("negative", r"\b(?:dwi|mri?|ct|pet|angiogram)[- ]negative\b", " "),
        ("ra", r"\b(extra|in[tf]ra|supra)[- ](?=pontine|ventricular|cranial|orbital|sella)", r"\1"),
        ("2", r"\b([ld])-?(2)\b", r"\1 \2"),
        ("i", r"\b(i{1,3}|iv)([a-d])\b", r"\1 \2"),
        ("19q", r"\b1p\W{0,3}19q", "chr1p19q"),
        ("idh", r"\bidh\W?[12]?\W{0,2}(?:r132h\W)?(?:muta\w+|positive)", "idhmutant"),
        ("idh", r"\bidh\W?[12]?\W{0,2}(?:wild\W?type|wt|negative)", "idhwildtype"),
        ("k27", r"\b(?:h3\W?)?k27m?(?:\W(?:muta\w+|alter\w+))?", "h3k27"),
        ("who", r"\b(?:cns )?who\W{1,2}(?:grade )?(?=(?:[1-4]|i+|iv)\b)", "grade "),
        ("", r"\b(non|pseudo|para|peri|hemi|sub)[-\u2010\u2011 ](?:(co)-)?(?=[a-z]{3})", r"\1\2"),
        ("like", r"(?<=[a-z]{3})[-\u2010\u2011]like\b", "like"),
        (
            "metastatic",
            rf"\bmetastatic ((?:[\w-]+ ){{0,4}}?{_TUMOR})(?: (?:to|in) ([\w ]+))?",
            r"\2 metastasis from \1",
        ),
        (
            "metastas",
            rf"^((?:[\w-]+ ){{0,4}}?{_TUMOR}) ((?:\w+ ){{0,2}}metastas[ei]s)",
            r"\2 from \1",
        ),
        (
            "metastas",
            r"\b(metastas[ei]s) of (?=(?:[\w-]+ ){0,5}(?:\w+oma|cancer|tumou?r))",
            r"\1 from ",
        ),
    )
]
"""A pattern is tried only on a text that holds its `needed` letters."""
_FIRST_ITEM = re.compile(r"(?:^|[:\n])[ *]{0,4}1[.)] ")
_LATER_ITEM = re.compile(r"\s[2-9][.)] ")
_ROMAN = dict(zip(terms("i ii iii iv v vi vii viii"), "12345678", strict=True))
_NUMBERED = vocabulary("grade type stage chiari class group hepatitis influenza vitamin")
_MAY_BE_NUMBERED = frozenset({*_ROMAN, "grade", "a"})
_UNKEYED = FILLERS | PREPOSITIONS | MARKS | {"with", "and", "dueto"}


def standard_words(text: str) -> tuple[str, ...]:
    """The words of a text, with the marks that divide it."""
    text, is_list = _FIRST_ITEM.subn(": ", fold(text), count=1)
    if is_list:
        text = _LATER_ITEM.sub(" or ", text)
    for pattern, replacement in () if text.replace(" ", "").isalnum() else _MARK_REWRITES:
        text = pattern.sub(replacement, text)
    for needed, pattern, replacement in _WORD_REWRITES:
        text = pattern.sub(replacement, text) if needed in text else text
    found: list[str] = []
    for piece in _PIECES.split(text):
        if piece in MARKS:
            found.append(piece)
        elif any(map(str.isalnum, piece)):
            found += _synonyms()(_numbered(terms(piece)))
    return tuple(found)


def key_of(words: Iterable[str]) -> str:
    """What all orders of a name's words have in common."""
    return " ".join(sorted(set(words) - _UNKEYED))


def _numbered(words: tuple[str, ...]) -> list[str]:
    """With Arabic numerals, a grade as one word, and the letter A told from the article."""
    if _MAY_BE_NUMBERED.isdisjoint(words):
        return list(words)
    found: list[str] = []
    for index, word in enumerate(words):
        before = words[index - 1] if index else ""
        counted = before in _NUMBERED or (before != "" and index == len(words) - 1)
        counted = counted or (word == "i" and words[index + 1 : index + 2] in (("a",), ("b",)))
        number = _ROMAN.get(word, word) if counted or len(word) > 1 else word
        if before == "grade" and number.isdigit():
            found[-1] += number
        else:
            is_letter = word == "a" and counted and before not in FILLERS - _NUMBERED
            is_letter |= word == "a" and index > 1 and words[index - 2] == "type"
            found.append("a1" if is_letter else number)
    return found


@cache
def _synonyms() -> Synonyms:
    table = dict(SITE_NAMES)
    for line in filter(None, (WORD_TABLE + CONNECTIVE_TABLE).splitlines()):
        name, _, others = line.partition(": ")
        table[name] = f"{table.get(name, name)}, {others}"
    for name in LOOK_ALIKES.split(","):
        table["".join(name.split()) + " disease"] = name
    return Synonyms(table)
