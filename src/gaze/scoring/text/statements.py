"""This module is the reader of medical text. It turns any text into statements.

The lexicon gives the text's standard words, and `clauses` divides them and applies the cues. Here,
each clause that names a finding takes in the clauses that only describe it, and becomes a
`Statement`. Each sentence is read alone, so the order of sentences makes no difference.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby, takewhile
from typing import NamedTuple

from gaze.scoring.text.clauses import LIST_LINKS, VERBS, Clause, Presence, read_clauses
from gaze.scoring.text.concepts import Concept, Words, concept_of
from gaze.scoring.text.lexicon import Span, key_of, report_words
from gaze.scoring.text.ontology import ontology
from gaze.scoring.text.word_classes import (
    CHANGES,
    GENERIC,
    MAY_BE_NORMAL,
    PARTS,
    PREPOSITIONS,
    SEVERITIES,
    SIDES,
    as_nouns,
    is_noun,
    is_place,
    is_size,
)

_ROLES = {"with": "with", "dueto": "cause", "in": "cause", "after": "past", "or": "or", "/": "or"}
_CONCLUDING = (":", "likely", "maybe")
_SAME_PLACE = ("likely", "maybe", "or", "/")
_CHANGES_IN_ORDER = list(CHANGES.values())
_MOST_MERGED = 100
"""A statement takes in no more words than this, which keeps reading linear in time."""


class Statement(NamedTuple):
    """A statement is what a text says of one finding."""

    concept: Concept
    presence: Presence
    span: Span
    """The statement's start and end in the text."""
    role: str = "name"
    """How it stands to the first statement of its sentence, which has the role `name`. So has a
    conclusion. The others are `listed`, `and`, `or`, `with`, `cause`, `past` and `denied`."""

    @property
    def site(self) -> Words:
        """These are the parts of the body, and positions such as "upper" or "L4"."""
        return frozenset(filter(is_place, self.concept.all_words))

    @property
    def side(self) -> str | None:
        """This is `left`, `right` or `bilateral`. A left line in the right atrium is left."""
        given = self.concept.own_words & SIDES
        sides = given.intersection(self.concept.words) or given
        return "bilateral" if len(sides) > 1 or "bilateral" in given else min(sides, default=None)

    @property
    def size_mm(self) -> tuple[float, ...]:
        """These are the lengths that are given, the longest first."""
        sizes = (float(word[:-2]) for word in filter(is_size, self.concept.all_words))
        return tuple(sorted(sizes, reverse=True))

    @property
    def severity(self) -> Words:
        """This holds `mild`, `moderate` or `severe`, or two of them for a range."""
        return frozenset(SEVERITIES[w] for w in self.concept.all_words & SEVERITIES.keys())

    @property
    def change(self) -> str | None:
        """This is `new`, `worse`, `stable`, `better` or `resolved`, if the text compares."""
        found = {CHANGES[word] for word in self.concept.all_words & CHANGES.keys()}
        return min(found, key=_CHANGES_IN_ORDER.index, default=None)


@lru_cache(maxsize=256)
def read_statements(text: str) -> tuple[Statement, ...]:
    """Return what a medical text states, in the order of the text."""
    words, spans = report_words(text)
    found: list[Statement] = []
    at = 0
    for is_stop, run in groupby(words, ".".__eq__):
        sentence = tuple(run)
        for each in () if is_stop else read_sentence(sentence):
            span = spans[at + each.span[0]][0], spans[at + each.span[1] - 1][1]
            found.append(Statement(each.concept, each.presence, span, each.role))
        at += len(sentence)
    return tuple(found)


@lru_cache(maxsize=4096)
def read_sentence(words: tuple[str, ...]) -> tuple[Statement, ...]:
    """Return the statements of a sentence's standard words. Their spans count words."""
    found: list[Statement] = []
    role, is_named = "name", False
    for clause in _merged(_without_advice(read_clauses(words))):
        _read_normal(clause)
        role = _role(clause, role, after_name=is_named)
        # In "diverticulitis (perforated)", the adjective is no finding of its own.
        clause.details += [each[0] for _, each in clause.brackets if _is_adjective(each)]
        asides = [
            each._replace(span=(at + each.span[0], at + each.span[1]))
            for at, inside in clause.brackets
            for each in (() if _is_adjective(inside) else read_sentence(tuple(inside)))
        ]
        described = [a for a in asides if a.role == "name" and a.concept.is_description]
        clause.details += [word for each in described for word in each.concept.own_words]
        concept = _concept(clause)
        # In "... with lesions, in keeping with Susac syndrome", the conclusion is the diagnosis.
        if role == "with" and clause.link == "likely" and concept.names and not concept.is_effect:
            role = "name"
        if found and clause.link in _SAME_PLACE:
            concept = _share_place(found, concept, both_ways=clause.link in ("or", "/"))
        is_named |= role == "name"
        # A cue is part of what is stated, so the span of "no effusion" starts at "no".
        start = clause.start - (clause.start > 0 and words[clause.start - 1] in ("no", "maybe"))
        end = clause.end + (words[clause.end : clause.end + 1] in (("gone",), ("resolved",)))
        host = Statement(concept, clause.presence, (start, end), role)
        found += [host] if concept.own_words and clause.start < clause.end else []
        if role not in ("denied", "past"):
            found += (_in_brackets(each, host) for each in asides if each not in described)
    return tuple(found)


def _share_place(found: list[Statement], concept: Concept, *, both_ways: bool) -> Concept:
    """A conclusion is at the place of its sign, and alternatives are at one place."""
    last = found[-1]
    if both_ways:
        found[-1] = last._replace(concept=last.concept.at_place_of(concept))
    return concept.at_place_of(last.concept)


def _is_adjective(words: Sequence[str]) -> bool:
    return len(words) == 1 and as_nouns(tuple(words)) != tuple(words)


def _without_advice(clauses: list[Clause]) -> list[Clause]:
    """Drop what a report recommends, as in "CT is advised to exclude a mass"."""
    kept, is_advice = [], False
    for clause in clauses:
        is_advice = clause.link == "advice" or (is_advice and clause.link != ";")
        kept += [] if is_advice else [clause]
    return kept


def _read_normal(clause: Clause) -> None:
    """Read "normal" as "no abnormality", and "not normal" as "abnormality"."""
    if "normal" in clause.words and concept_of(clause.words).nouns <= MAY_BE_NORMAL:
        clause.words = ["abnormality" if word in MAY_BE_NORMAL else word for word in clause.words]
        clause.presence = "present" if clause.presence == "absent" else "absent"


def _role(clause: Clause, previous: str, *, after_name: bool) -> str:
    link = clause.link
    if clause.presence == "absent":
        return "denied"
    if link in LIST_LINKS and previous == "past":
        return previous
    if link in (",", "and", "/", "likely", "maybe") and previous in ("with", "cause"):
        return previous
    if link == "in" and previous != "name":
        return previous if previous != "denied" else "with"
    if link in _ROLES:
        return "cause" if link == "or" and previous == "cause" else _ROLES[link]
    if not after_name or link in _CONCLUDING:
        return "name"
    return "and" if link == "and" else "listed"


def _in_brackets(aside: Statement, host: Statement) -> Statement:
    """A finding in brackets mostly takes the role of its host, and another name takes its place."""
    if aside.role == "name":
        return aside._replace(concept=aside.concept.at_place_of(host.concept), role=host.role)
    keeps_role = host.role == "name" or aside.role in ("denied", "past")
    return aside if keeps_role else aside._replace(role=host.role)


def _concept(clause: Clause) -> Concept:
    """What follows a preposition is only a detail, if a finding has been named before it."""
    before = list(takewhile(lambda word: word not in PREPOSITIONS, clause.words))
    if len(before) == len(clause.words) or not concept_of(before).is_disease:
        return concept_of(clause.words, clause.details)
    return concept_of(before, [*clause.words[len(before) :], *clause.details])


def _merged(clauses: list[Clause]) -> Iterator[Clause]:
    """Join clauses that make one name, and join a description to the finding that it is of."""
    start, last = 0, None
    while start < len(clauses):
        end = _end_of_name(clauses, start)
        clause = clauses[start]
        for more in clauses[start + 1 : end]:
            clause.words += ["no"] * (more.link == "no") + more.words
            clause.brackets += more.brackets
            clause.end = more.end
        start = end
        if last is not None and _merge(last, clause):
            last.brackets += clause.brackets
            last.end = clause.end
            continue
        if last is not None:
            yield last
        last = clause
    if last is not None:
        yield last


def _end_of_name(clauses: Sequence[Clause], start: int) -> int:
    """Return where a name that spans clauses, such as "dementia with Lewy bodies", ends."""
    words, end = list(clauses[start].words), start + 1
    for index, clause in enumerate(clauses[start + 1 : start + 6], start + 2):
        if clause.link not in (",", "and", "with", "dueto", "/", "no", "in") or clause.has_verb:
            break
        is_named = any(is_noun(word) and word not in GENERIC for word in words)
        if is_named and clause.link == "with" and concept_of(clause.words).is_effect:
            break
        words += ["no"] * (clause.link == "no") + clause.words
        if key_of(words) in ontology().terms and len(set(words)) == len(words):
            end = index
    return end


def _merge(last: Clause, clause: Clause) -> bool:
    """Add a clause to the last one if either is only a description, and say whether it did."""
    before, after = concept_of(last.words), concept_of(clause.words)
    if len(last.words) + len(last.details) > _MOST_MERGED:
        return False
    sides = [SIDES.intersection(each.words) for each in (last, clause)]
    if clause.link in (",", "and") and all(sides) and sides[0].isdisjoint(sides[1]):
        # "Nodules in the left apex and the right base" are two findings.
        clause.words = [*(() if after.core else before.core_words), *clause.words]
        last.words += () if before.core else after.core_words
        return False
    if before.is_disease or (last.presence == "absent" and clause.link not in LIST_LINKS):
        is_attribute = (
            clause.link == "," and _is_adjective(clause.words) and "normal" not in last.words
        )
        return (is_attribute or not after.is_disease) and _add_description(last, clause)
    is_joined = clause.link in (*LIST_LINKS, *_CONCLUDING, ";") and not last.has_verb
    # "The mesorectal nodes are not enlarged" is one statement, though no list has its second word.
    is_joined |= clause.link == "no" and bool(before.sites) and last.words[-1] in ("is", "are")
    is_whole = before.core or (last.has_verb and clause.has_verb and clause.link == "and")
    if clause.link in ("dueto", "after") or (is_whole and not is_joined):
        return False
    if clause.link not in LIST_LINKS:
        # "The heart is not enlarged" and "lungs: no consolidation" start with the place.
        last.details, last.words = last.details + last.words, clause.words
    elif clause.link in ("or", "/") and before.core:
        if (len(after.words) < 2 and after.is_disease) or last.presence == "absent":
            return False
        # Of "viral or bacterial pneumonia", only the pneumonia is affirmed.
        last.words = list(after.words[1:])
    else:
        last.words += clause.words
    last.details += clause.details
    if clause.presence == "absent" or (last.presence == "present" and clause.link != "or"):
        last.presence = clause.presence
    return True


def _add_description(last: Clause, clause: Clause) -> bool:
    """Add a clause that names no finding to the finding before it, unless it stands alone."""
    is_apart = (last.presence == "absent") != (clause.presence == "absent")
    own = concept_of(clause.words)
    # "With a depth of 5 mm" and "from the left kidney" only say how large it is, or where.
    is_detail = clause.link in ("with", "dueto") and not own.core and not clause.has_verb
    if clause.link not in (*LIST_LINKS, *_CONCLUDING, ";") and not is_detail:
        return False
    is_new = clause.has_verb or is_apart or (clause.link == "and" and own.sites)
    if own.core - PARTS and (clause.link in ("or", "/") or is_new):
        return False
    has_subject = clause.has_verb and clause.words[0] not in (*VERBS, "which")
    if own.sites and has_subject and clause.link in (",", "and"):
        return False
    if clause.link in (";", "and") or is_detail:
        last.details += clause.words
    elif clause.link == "," and PREPOSITIONS.isdisjoint(clause.words):
        last.words = clause.words + last.words
    else:
        last.words += clause.words
    return True
