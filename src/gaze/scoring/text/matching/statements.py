"""This module sorts a text into its diagnosis, other names for it, causes and further findings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile

from gaze.scoring.text.anatomy import SITES
from gaze.scoring.text.clauses import LIST_LINKS, Clause
from gaze.scoring.text.lexicon import key_of
from gaze.scoring.text.matching.ontology import mondo
from gaze.scoring.text.matching.phrases import Phrase
from gaze.scoring.text.negation import resolved_clauses, role_of
from gaze.scoring.text.word_classes import (
    FILLERS,
    GENERIC,
    OPTIONAL,
    PREPOSITIONS,
    SIDES,
    is_noun,
)

_IGNORED = FILLERS | PREPOSITIONS
_NOT_PRESENT = ("denied", "past")
# A phrase caches what it looks up in the ontology, so equal phrases share one object.
_shared_phrase = lru_cache(maxsize=16384)(Phrase)


@dataclass
class Statement:
    names: list[Phrase] = field(default_factory=list)
    """The diagnosis comes first, then the other names that follow a bracket, colon or "likely"."""
    others: dict[str, list[Phrase]] = field(default_factory=dict)
    """The other phrases are kept by their role: listed, and, or, with, cause, past or denied."""

    def of(self, *roles: str) -> list[Phrase]:
        return [phrase for role in roles for phrase in self.others.get(role, ())]

    def further(self) -> list[Phrase]:
        """Return the findings and causes that are affirmed besides the diagnosis."""
        return self.of("listed", "and", "with", "cause")

    def add(self, role: str, phrase: Phrase) -> None:
        (self.names if role == "name" else self.others.setdefault(role, [])).append(phrase)


@lru_cache(maxsize=16384)
def statement(words: tuple[str, ...]) -> Statement:
    found, role = Statement(), "name"
    for clause in _merge_clauses(resolved_clauses(words)):
        role = role_of(clause.link, role, after_name=bool(found.names))
        asides = [statement(tuple(each)) for each in clause.brackets]
        for aside in asides:
            described = (p for p in aside.names if not p.is_disease or p.is_vague)
            clause.details += [word for p in described for word in (*p.words, *p.details)]
        phrase = _phrase_of(clause)
        # In "... with lesions, in keeping with Susac syndrome", the conclusion is the diagnosis.
        if (role, clause.link) == ("with", "likely") and phrase.names and not phrase.is_effect:
            role = "name"
        found.add(role, phrase)
        # "Ataxia in Wilson disease" gives a cause.
        if role == "name" and any(map(is_noun, phrase.details - frozenset(clause.details))):
            found.add("cause", _phrase([w for w in clause.words if w in phrase.details]))
        for aside in asides if role not in _NOT_PRESENT else ():
            _add_aside(found, role, phrase, aside)
    return found


def _add_aside(found: Statement, role: str, host: Phrase, aside: Statement) -> None:
    """Add the diseases in a phrase's brackets, which mostly take that phrase's role."""
    for name in aside.names:
        if name.is_disease and not name.is_vague:
            found.add(role, Phrase(name.words, name.details | inherited_place(host, name)))
    for own_role, phrases in aside.others.items():
        for each in phrases:
            found.add(own_role if role == "name" or own_role in _NOT_PRESENT else role, each)


def inherited_place(host: Phrase, name: Phrase) -> frozenset[str]:
    """Return the site and side of a phrase, which also hold for a name in its brackets."""
    return host.all_words & SIDES | (frozenset() if name.sites else host.sites)


def _phrase_of(clause: Clause) -> Phrase:
    """What follows a preposition is only a detail, if a disease has been named before it."""
    before = list(takewhile(lambda word: word not in PREPOSITIONS, clause.words))
    after = clause.words[len(before) :]
    if not any(map(is_noun, before)) and not _phrase(before).is_disease:
        before, after = clause.words, []
    return _phrase(before, [*after, *clause.details])


def _phrase(words: Sequence[str], details: Sequence[str] = ()) -> Phrase:
    kept = tuple(word for word in words if word not in _IGNORED)
    return _shared_phrase(kept, frozenset(details) - _IGNORED)


def _merge_clauses(clauses: list[Clause]) -> Iterator[Clause]:
    """Join clauses that make one name, and join a description to the disease that it is of."""
    start, last = 0, None
    while start < len(clauses):
        end = _end_of_name(clauses, start)
        clause = clauses[start]
        for more in clauses[start + 1 : end]:
            clause.words += ["no"] * (more.link == "no") + more.words
            clause.brackets += more.brackets
        start = end
        if last is None or not _merge_description(last, clause):
            if last is not None:
                yield last
            last = clause
    if last is not None:
        yield last


def _end_of_name(clauses: Sequence[Clause], start: int) -> int:
    """Return where a name that spans clauses, such as "dementia with Lewy bodies", ends."""
    words, end = list(clauses[start].words), start + 1
    for index, clause in enumerate(clauses[start + 1 : start + 6], start + 2):
        if clause.link not in (",", "and", "with", "dueto", "/", "no"):
            break
        is_named = any(is_noun(word) and word not in GENERIC for word in words)
        if is_named and clause.link == "with" and _phrase(clause.words).is_effect:
            break
        words += ["no"] * (clause.link == "no") + clause.words
        if key_of(words) in mondo().terms and len(set(words)) == len(words):
            end = index
    return end


def _merge_description(last: Clause, clause: Clause) -> bool:
    """Add a clause to the last one if either is only a description, and says whether it did."""
    if clause.link not in (*LIST_LINKS, ";", ":", "likely"):
        return False
    before, after = _phrase(last.words), _phrase(clause.words)
    is_detail = (SITES | OPTIONAL).issuperset
    if not before.is_disease and (last.link != "no" or clause.link in LIST_LINKS):
        if clause.link in (":", ";", "likely"):
            last.details, last.words = last.details + last.words, clause.words
        elif clause.link in ("or", "/") and not is_detail(before.words):
            if len(after.words) < 2 and after.is_disease:
                return False
            # Of "viral or bacterial pneumonia", only the pneumonia is affirmed.
            last.words = list(after.words[1:])
        else:
            last.words += clause.words
    elif after.is_disease or (clause.link in ("or", "/") and not is_detail(after.words)):
        return False
    elif clause.link in (";", "and"):
        last.details += clause.words
    elif clause.link == "," and PREPOSITIONS.isdisjoint(clause.words):
        last.words = clause.words + last.words
    else:
        last.words += clause.words
    last.brackets += clause.brackets
    return True
