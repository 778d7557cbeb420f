"""This module reads a description, such as "osteonecrosis of the lunate", as a disease's name."""

from collections import defaultdict
from functools import cache, lru_cache

from gaze.scoring.text import word_classes
from gaze.scoring.text.anatomy import enclosing
from gaze.scoring.text.concepts import NO_WORDS, Concept, Words, concept_of
from gaze.scoring.text.lexicon import standard_words
from gaze.scoring.text.matching.diagnosis import Diagnosis
from gaze.scoring.text.tables import read_table
from gaze.scoring.text.word_classes import CLASSES, VAGUE, as_noun, implied, is_noun, is_specific
from gaze.scoring.text.words import vocabulary

_TABLE = read_table("glossary")
NAMING_WORDS = vocabulary(" ".join(_TABLE))
_EPONYMS = vocabulary(" ".join(w for w in " ".join(_TABLE).split() if w[0].isupper() and w[1:]))


@lru_cache(maxsize=4096)
def by_name(found: Diagnosis, *, of_truth: bool) -> list[Diagnosis]:
    """Return how a diagnosis reads with each name in place of the statements that define it."""
    stated = (each for each in found.statements if each.role not in ("or", "denied"))
    affirmed = {each: _meanings(each.concept, of_truth=of_truth) for each in stated}
    given, readings = sorted(NO_WORDS.union(*affirmed.values())), []
    for name, parts in (row for word in given for row in _definitions().get(word, ())):
        if not all(any(w <= each for w in part for each in affirmed.values()) for part in parts):
            continue
        known = NO_WORDS.union(name, *(wording for part in parts for wording in part))
        used = [s for s in affirmed if affirmed[s] & known and not _is_other(s.concept, known)]
        if any(wording <= affirmed[s] for wording in parts[0] for s in used):
            # Whatever else the text says, such as a side, still counts.
            own = NO_WORDS.union(*(each.concept.own_words for each in used))
            rest = {w for w in own - known if of_truth or not is_noun(w)}
            places = () if of_truth else filter(word_classes.is_description, own)
            words = [*(w for w in used[0].concept.words if w in rest), *name]
            named = used[0]._replace(concept=concept_of(words, rest.union(places) - {*words}))
            kept = (s for s in found.statements if s not in used[1:])
            readings.append(Diagnosis(tuple(named if s is used[0] else s for s in kept)))
    return readings


def _meanings(concept: Concept, *, of_truth: bool) -> Words:
    """Return the words that a concept affirms. A truth's site is not widened to a larger one."""
    nouns = (noun for word in concept.own_words for noun in as_noun(word))
    marks = ["unplaced"] * (not concept.sites) + ["plain"] * (len(concept.core - VAGUE) == 1)
    return concept.all_words.union(() if of_truth else enclosing(concept.sites), nouns, marks)


def _is_other(concept: Concept, known: Words) -> bool:
    """Return whether a concept names a disease or a person that a definition does not."""
    rivals = (w for w in concept.words if w not in known and (is_specific(w) or w in _EPONYMS))
    return any(not is_noun(word) or implied(word).isdisjoint(known - CLASSES) for word in rivals)


@cache
def _definitions() -> dict[str, list[tuple[tuple[str, ...], list[list[Words]]]]]:
    """Return each name with the parts of a definition, under a word of each first wording."""
    rows = defaultdict(list)
    for name, definitions in _TABLE.items():
        for definition in definitions.split(";"):
            wordings = (map(standard_words, part.split("/")) for part in definition.split(","))
            parts = [[concept_of(each).own_words for each in part] for part in wordings]
            for word in {max(wording) for wording in parts[0]}:
                rows[word].append((concept_of(standard_words(name)).words, parts))
    return rows
