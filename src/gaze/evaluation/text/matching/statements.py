"""What a text affirms: its diagnosis, other names for that, causes and further findings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile

from gaze.evaluation.text.anatomy import ORGANS, SITES
from gaze.evaluation.text.lexicon import CONNECTIVES, MARKS, key_of
from gaze.evaluation.text.matching.ontology import mondo
from gaze.evaluation.text.matching.phrases import Phrase
from gaze.evaluation.text.word_classes import (
    COMMON,
    FILLERS,
    KINDS,
    OPTIONAL,
    PREPOSITIONS,
    SIDES,
    is_noun,
)

_DENIALS = frozenset({"absent", "negative", "free", "none", "false", "wrong", "incorrect"})
_LISTING = frozenset({",", "and", "or", "/"})
_UNTELLING = FILLERS | PREPOSITIONS
# A phrase keeps what it has looked up.
_shared_phrase = lru_cache(maxsize=16384)(Phrase)
_ROLES = {"with": "with", "dueto": "cause", "after": "past", "no": "denied", "or": "or", "/": "or"}


@dataclass
class Clause:
    link: str
    """The connective or mark before it."""
    words: list[str] = field(default_factory=list)
    brackets: list[Sequence[str]] = field(default_factory=list)
    details: list[str] = field(default_factory=list)

    def phrase(self) -> Phrase:
        """What follows a preposition is a detail, unless it holds a disease's noun."""
        before = list(takewhile(lambda word: word not in PREPOSITIONS, self.words))
        after = self.words[len(before) :]
        if not any(map(is_noun, before)) and not _phrase(before).is_disease:
            before, after = self.words, []
        return _phrase(before, [*after, *self.details])


@dataclass
class Statement:
    names: list[Phrase] = field(default_factory=list)
    """The diagnosis, then each name that is set beside it by brackets, a comma or "likely"."""
    others: dict[str, list[Phrase]] = field(default_factory=dict)
    """By role: listed, and, or, with, cause, past or denied."""

    def of(self, *roles: str) -> list[Phrase]:
        return [phrase for role in roles for phrase in self.others.get(role, ())]

    def add(self, role: str, phrase: Phrase) -> None:
        (self.names if role == "name" else self.others.setdefault(role, [])).append(phrase)


@lru_cache(maxsize=16384)
def statement(words: tuple[str, ...]) -> Statement:
    found, role = Statement(), "name"
    for clause in _joined(_denied(_clauses(words))):
        role = _role(clause.link, role, found)
        asides = [statement(tuple(each)) for each in clause.brackets]
        for aside in asides:
            described = (p for p in aside.names if not p.is_disease or p.is_vague)
            clause.details += [word for p in described for word in (*p.words, *p.details)]
        phrase = clause.phrase()
        # "... with callosal lesions, in keeping with Susac syndrome" concludes from all before.
        if (role, clause.link) == ("with", "likely") and phrase.names and not phrase.is_effect:
            role = "name"
        found.add(role, phrase)
        # "Ataxia in Wilson disease" gives a cause.
        if role == "name" and any(map(is_noun, phrase.details - frozenset(clause.details))):
            found.add("cause", _phrase([w for w in clause.words if w in phrase.details]))
        for aside in asides if role not in ("denied", "past") else ():
            for name in aside.names:
                if name.is_disease and not name.is_vague:
                    found.add(role, Phrase(name.words, name.details | setting(phrase, name)))
            for inner, phrases in aside.others.items():
                for each in phrases:
                    found.add(
                        inner if role == "name" or inner in ("denied", "past") else role, each
                    )
    return found


def setting(host: Phrase, name: Phrase) -> frozenset[str]:
    """The site and side of a phrase, which hold for another name in its brackets."""
    return host.said & SIDES | (frozenset() if name.sites else host.sites)


def _role(link: str, previous: str, found: Statement) -> str:
    if link in _LISTING and previous in ("denied", "past"):
        return previous
    if link in (",", "and", "/", "likely") and previous in ("with", "cause"):
        return previous
    if link in _ROLES:
        return "cause" if link == "or" and previous == "cause" else _ROLES[link]
    if not found.names or link in (":", "likely"):
        return "name"
    return "and" if link == "and" else "listed"


def _phrase(words: Sequence[str], details: Sequence[str] = ()) -> Phrase:
    kept = tuple(word for word in words if word not in _UNTELLING)
    return _shared_phrase(kept, frozenset(details) - _UNTELLING)


def _clauses(words: Sequence[str]) -> list[Clause]:
    """Brackets inside brackets are read as commas."""
    clauses, depth = [Clause(";")], 0
    inside: list[str] = []
    for word in words:
        if word == "(" and not depth:
            depth, inside = 1, []
            clauses[-1].brackets.append(inside)
        elif word in ("(", ")"):
            depth = max(0, depth + (1 if word == "(" else -1))
            inside += [","] if depth else []
        elif depth:
            inside.append(word)
        elif word in CONNECTIVES or word in MARKS:
            clauses.append(Clause(word))
        elif _starts_finding(clauses[-1].words, word):
            clauses.append(Clause("with", [word]))
        else:
            clauses[-1].words.append(word)
    return clauses


def _starts_finding(before: Sequence[str], word: str) -> bool:
    """Whether a word starts a second finding, as "right" does in "left cyst right infarct"."""
    if not before or not is_noun(before[-1]):
        return False
    return any(word in kind and (kind - {word}).intersection(before) for kind in (*KINDS, ORGANS))


def _is_empty(clause: Clause) -> bool:
    """In "glioma unlikely (no enhancement)", the brackets only give the reason."""
    is_reason = clause.link in ("no", "unsure")
    return FILLERS.issuperset(clause.words) and (is_reason or not clause.brackets)


def _retracts(words: Sequence[str]) -> bool:
    """Whether brackets take back what they follow, as "(unlikely)" does."""
    clauses = _clauses(words)
    if len(words) == 1 and words[0] in _DENIALS:
        return True
    opening = list(takewhile(_is_empty, clauses))
    rest = clauses[len(opening) :]
    doubted = any(clause.link in ("no", "or", "unsure", "after") for clause in opening)
    return doubted and not (rest and rest[0].link in ("likely", "no", "or", ":"))


def _denied(clauses: list[Clause]) -> list[Clause]:
    """The clauses that have words. A cue with none after it is about the clause before."""
    kept: list[Clause] = []
    pending = ""
    for index, clause in enumerate(clauses):
        if _is_empty(clause):
            following = clauses[index + 1].link if index + 1 < len(clauses) else ";"
            if clause.link in ("no", "or", "unsure") and following not in (
                "likely",
                "no",
                "or",
                ":",
            ):
                if kept and (following in MARKS or not pending):
                    kept[-1].link = "no" if clause.link == "no" else "or"
                pending = "no" if following not in MARKS and following != "but" else ""
            elif pending not in _ROLES or clause.link in ("no", ";"):
                pending = clause.link
            continue
        if pending in _ROLES and clause.link != "no":
            clause.link = pending
        elif pending == ";" and clause.link == "likely" and not kept:
            clause.link = ";"
        pending, words = "", [word for word in clause.words if word not in FILLERS]
        if words and words[-1] in _DENIALS and len(words) == 1 and kept:
            kept[-1].link = "no"
            continue
        ends_denied = len(words) > 1 and words[-1] in _DENIALS and is_noun(words[-2])
        if ends_denied or any(map(_retracts, clause.brackets)):
            clause.link = "no"
        elif clause.link == "unsure" and kept:
            kept[-1].link = "or"
        clause.words = ["agenesis" if word == "absent" else word for word in clause.words]
        kept.append(clause)
    return kept


def _joined(clauses: list[Clause]) -> Iterator[Clause]:
    """Clauses that make one name together, and descriptions with the disease that they describe."""
    start, last = 0, None
    while start < len(clauses):
        end = _end_of_name(clauses, start)
        clause = clauses[start]
        for more in clauses[start + 1 : end]:
            clause.words += ["no"] * (more.link == "no") + more.words
            clause.brackets += more.brackets
        start = end
        if last is None or not _absorbs(last, clause):
            if last is not None:
                yield last
            last = clause
    if last is not None:
        yield last


def _end_of_name(clauses: Sequence[Clause], start: int) -> int:
    """Where a name of the ontology ends that spans clauses, as "dementia with Lewy bodies" does."""
    words, end = list(clauses[start].words), start + 1
    for index, clause in enumerate(clauses[start + 1 : start + 6], start + 2):
        if clause.link not in (",", "and", "with", "dueto", "/", "no"):
            break
        is_named = any(is_noun(word) and word not in COMMON for word in words)
        if is_named and clause.link == "with" and _phrase(clause.words).is_effect:
            break
        words += ["no"] * (clause.link == "no") + clause.words
        if key_of(words) in mondo().terms and len(set(words)) == len(words):
            end = index
    return end


def _absorbs(last: Clause, clause: Clause) -> bool:
    """Adds a clause to the last one, if either is only a description."""
    if clause.link not in (*_LISTING, ";", ":", "likely"):
        return False
    before, after = _phrase(last.words), _phrase(clause.words)
    plain = (SITES | OPTIONAL).issuperset
    if not before.is_disease and (last.link != "no" or clause.link in _LISTING):
        if clause.link in (":", ";", "likely"):
            last.details, last.words = last.details + last.words, clause.words
        elif clause.link in ("or", "/") and not plain(before.words):
            if len(after.words) < 2 and after.is_disease:
                return False
            # Of "viral or bacterial pneumonia", only the pneumonia is affirmed.
            last.words = list(after.words[1:])
        else:
            last.words += clause.words
    elif after.is_disease or (clause.link in ("or", "/") and not plain(after.words)):
        return False
    elif clause.link in (";", "and"):
        last.details += clause.words
    elif clause.link == "," and PREPOSITIONS.isdisjoint(clause.words):
        last.words = clause.words + last.words
    else:
        last.words += clause.words
    last.brackets += clause.brackets
    return True
