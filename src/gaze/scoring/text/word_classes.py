"""This module says what part each standard word plays in the name of a disease.

`data/word_classes.toml` lists the words of each class, and says what they have in common.
"""

import re
from functools import lru_cache

from gaze.scoring.text.anatomy import SITES
from gaze.scoring.text.tables import any_of, read_table
from gaze.scoring.text.words import terms, vocabulary


def _meanings(table: dict[str, str]) -> dict[str, str]:
    """Turn a table that lists the words of each meaning into one that gives each word's meaning."""
    return {word: meaning for meaning, words in table.items() for word in terms(words)}


_TABLE = read_table("word_classes")
FILLERS = vocabulary(_TABLE["fillers"])
PREPOSITIONS = vocabulary(_TABLE["prepositions"])
SKIPPED_IN_ABBREVIATIONS = vocabulary(_TABLE["skipped_in_abbreviations"])

VAGUE = vocabulary(_TABLE["vague"])
EMPTY_NOUNS = vocabulary(_TABLE["empty_nouns"])
MAY_BE_NORMAL = EMPTY_NOUNS | vocabulary(_TABLE["may_be_normal"])
PARTS = vocabulary(_TABLE["parts"])
EFFECTS = vocabulary(_TABLE["effects"])
STANDALONE_EFFECTS = vocabulary(_TABLE["standalone_effects"])
BACKGROUNDS = vocabulary(_TABLE["backgrounds"])
COMPLICATIONS = vocabulary(_TABLE["complications"])
CLASSES = vocabulary(_TABLE["classes"])
GENERIC = VAGUE | EFFECTS | CLASSES | vocabulary(_TABLE["generic"])
EXPLAINING_LESIONS = vocabulary(_TABLE["explaining_lesions"])
_NOUNS = GENERIC | vocabulary(_TABLE["diseases"]) | frozenset(_TABLE["adjectives"])

SIDES = vocabulary(_TABLE["sides"])
EXCLUSIVE_GROUPS = (SIDES, *map(vocabulary, _TABLE["exclusive_groups"]))
POSITIONS = [_meanings(group) for group in _TABLE["positions"]]
SEVERITIES = _meanings(_TABLE["severities"])
CHANGES = _meanings(_TABLE["changes"])
ATTRIBUTES = SIDES.union(SEVERITIES, CHANGES)
OPTIONAL = ATTRIBUTES.union(vocabulary(_TABLE["optional"]), *POSITIONS)
_NOUN_OF = _meanings(_TABLE["adjectives"])
_SIZE = re.compile(r"\d[\d.]*mm")
_VERTEBRA = re.compile(_TABLE["vertebra_pattern"])
TRIVIAL = SIDES | vocabulary(_TABLE["trivial"])
DECISIVE = vocabulary(_TABLE["decisive"])
SUBTYPES = DECISIVE | vocabulary(_TABLE["subtypes"])
OMISSIBLE_COURSES = vocabulary(_TABLE["omissible_courses"])
PAST_CAUSES = vocabulary(_TABLE["past_causes"])
INTRACRANIAL_SPACES = vocabulary(_TABLE["intracranial_spaces"])
_IMPLIES = [(vocabulary(key), vocabulary(also)) for key, also in _TABLE["implies"].items()]

_DISEASE_ENDING = re.compile(f"..{any_of(_TABLE['disease_endings'].split())}$")
LESION_ENDINGS = tuple(_TABLE["lesion_endings"].split())
ENDINGS_MET_BY_ADJECTIVE = tuple(_TABLE["endings_met_by_adjective"].split())
ADJECTIVE = re.compile(_TABLE["adjective_pattern"])
CONTRASTING_PARTS = re.compile(_TABLE["contrasting_parts_pattern"])

TUMOR_SYNDROME_KEYS: list[str] = _TABLE["ontology"]["tumor_syndromes"]
INTRACRANIAL_KEYS: list[str] = _TABLE["ontology"]["intracranial"]


@lru_cache(maxsize=65536)
def is_noun(word: str) -> bool:
    """Return whether a word names a disease or a finding, and does not only describe one."""
    is_other = word in FILLERS or word in SITES or word in OPTIONAL
    return word in _NOUNS or (not is_other and bool(_DISEASE_ENDING.search(word)))


def is_specific(word: str) -> bool:
    """Return whether a noun is a diagnosis that competes with others."""
    return is_noun(word) and not (word in VAGUE or word in EFFECTS or word in CLASSES)


def as_nouns(words: tuple[str, ...]) -> tuple[str, ...]:
    """Read "thickened pleura" as "thickening pleura". Beside a noun, an adjective is left alone."""
    if _NOUN_OF.keys().isdisjoint(words) or any(is_noun(w) and w not in EMPTY_NOUNS for w in words):
        return words
    return tuple(_NOUN_OF.get(word, word) for word in words if word not in EMPTY_NOUNS)


@lru_cache(maxsize=65536)
def as_noun(word: str) -> tuple[str, ...]:
    return as_nouns((word,))


@lru_cache(maxsize=65536)
def implied(word: str) -> frozenset[str]:
    """Return a word with all that it implies, as "glioblastoma" implies "malignant"."""
    found = frozenset({word})
    while (more := found.union(*(also for key, also in _IMPLIES if key & found))) != found:
        found = more
    return found


@lru_cache(maxsize=65536)
def is_vertebra(word: str) -> bool:
    return bool(_VERTEBRA.match(word))


@lru_cache(maxsize=65536)
def is_size(word: str) -> bool:
    return word.endswith("mm") and bool(_SIZE.fullmatch(word))


@lru_cache(maxsize=65536)
def is_place(word: str) -> bool:
    """Return whether a word is a site, a position such as "upper", or a vertebra such as "L4"."""
    return word in SITES or any(word in each for each in POSITIONS) or is_vertebra(word)


@lru_cache(maxsize=65536)
def is_description(word: str) -> bool:
    """Return whether a word says where a finding is or what it is like, and not which it is."""
    return word in OPTIONAL or is_place(word) or is_size(word)
