"""This module says what part each standard word plays in the name of a disease.

`data/word_classes.toml` lists the words of each class, and says what they have in common.
"""

import re
from functools import lru_cache

from gaze.scoring.text.tables import any_of, read_table
from gaze.scoring.text.words import terms, vocabulary

_TABLE = read_table("word_classes")
FILLERS = vocabulary(_TABLE["fillers"])
PREPOSITIONS = vocabulary(_TABLE["prepositions"])
SKIPPED_IN_ABBREVIATIONS = vocabulary(_TABLE["skipped_in_abbreviations"])

VAGUE = vocabulary(_TABLE["vague"])
EFFECTS = vocabulary(_TABLE["effects"])
STANDALONE_EFFECTS = vocabulary(_TABLE["standalone_effects"])
CLASSES = vocabulary(_TABLE["classes"])
GENERIC = VAGUE | EFFECTS | CLASSES | vocabulary(_TABLE["generic"])
EXPLAINING_LESIONS = vocabulary(_TABLE["explaining_lesions"])
_NOUNS = GENERIC | vocabulary(_TABLE["diseases"])

SIDES = vocabulary(_TABLE["sides"])
EXCLUSIVE_GROUPS = (SIDES, *map(vocabulary, _TABLE["exclusive_groups"]))
OPTIONAL = SIDES | vocabulary(_TABLE["optional"])
TRIVIAL = SIDES | vocabulary(_TABLE["trivial"])
DECISIVE = vocabulary(_TABLE["decisive"])
SUBTYPES = DECISIVE | vocabulary(_TABLE["subtypes"])
OMISSIBLE_COURSES = vocabulary(_TABLE["omissible_courses"])
PAST_CAUSES = vocabulary(_TABLE["past_causes"])
INTRACRANIAL_SPACES = vocabulary(_TABLE["intracranial_spaces"])
IMPLIED = {word: vocabulary(also) for key, also in _TABLE["implies"].items() for word in terms(key)}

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
    return word in _NOUNS or bool(_DISEASE_ENDING.search(word))


def is_specific(word: str) -> bool:
    """Return whether a noun is a diagnosis that competes with others."""
    return is_noun(word) and not (word in VAGUE or word in EFFECTS or word in CLASSES)
