"""This module reads what English text affirms, denies or doubts, by `data/negation.toml`.

A cue such as "no" denies what follows it, and one such as "is absent" denies what came before. How
far a cue reaches depends on the kind of text, so this module has three parts:

- In prose, each word is affirmed or denied. A cue reaches to the end of its clause, and a comma
  ends the clause unless it is inside a list, as in "no oedema, haemorrhage or mass".
- In a diagnosis, each clause names one disease, which is affirmed, denied, past or one of several.
- In a reply to a closed question, a clause with any cue of doubt gives no answer.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from gaze.scoring.text.clauses import LIST_LINKS, MARKS, Clause, split_clauses
from gaze.scoring.text.tables import any_of, phrases_in, read_table
from gaze.scoring.text.word_classes import FILLERS, is_noun
from gaze.scoring.text.words import base_form, fold, terms

_TABLE = read_table("negation")


def _cues(reader: str, *meanings: str) -> list[str]:
    rows = (row for meaning in meanings for row in _TABLE[meaning].items())
    return [cue for readers, cues in rows if reader in readers.split() for cue in phrases_in(cues)]


def _cue_words(reader: str, meaning: str) -> frozenset[str]:
    return frozenset(base_form(cue) for cue in _cues(reader, meaning) if " " not in cue)


def _cue_pattern(reader: str, *meanings: str) -> str:
    return any_of(_cues(reader, *meanings)).replace("*", r"\w*").replace("+", r"\w+")


# Prose

_PROSE = _TABLE["patterns"]["prose"]
_CLAUSE_END = re.compile(r"[;:!?\n()]|\.(?!\d)|\s[-\u2013\u2014]\s")
_WORD_CHARACTER = re.compile(r"\w")
_NOT_A_DENIAL = re.compile(
    rf"\b(?:{_cue_pattern('prose', 'leaves_open', 'false_cues')}|{_PROSE['no_change']})"
)
_DENIES_PREVIOUS = re.compile(
    rf"\b(?:{_cue_pattern('prose', 'denies_previous')}"
    rf"|{_cue_pattern('prose', 'denies_when_last')}(?={_PROSE['phrase_end']}))"
)
_DENYING_PHRASE = re.compile(rf"\b{any_of(c for c in _cues('prose', 'denies') if ' ' in c)}\b")
_JOINED_PREFIX = re.compile(
    rf"\b({_cue_pattern('prose', 'denying_prefixes')})(?={_PROSE['prefixed_stems']})"
)
_BACKWARD = "backwardcue"
"""This word stands in for every cue that denies what precedes it."""
_DENIALS = _cue_words("prose", "denies")
_PREFIXES = _cue_words("prose", "denying_prefixes")
_ANY_DENIAL = _DENIALS | _PREFIXES | {_BACKWARD}
_SCOPE_ENDS = _cue_words("prose", "ends_scope")
_VERBS = _cue_words("prose", "starts_statement")
_PLACE_STARTS = _cue_words("prose", "introduces_place")
_PLACE_ENDS = _DENIALS | {"or", "and"}
_BEFORE_DENIED_THING = _DENIALS | _cue_words("prose", "evidence")


class Term(NamedTuple):
    word: str
    denied: bool


@lru_cache(maxsize=4096)
def signed_terms(text: str) -> tuple[Term, ...]:
    """Return the terms of prose. Every cue becomes the term "no", so that wordings agree."""
    found: list[Term] = []
    for clause in filter(None, _CLAUSE_END.split(fold(text))):
        clause = _DENIES_PREVIOUS.sub(f" {_BACKWARD} ", _NOT_A_DENIAL.sub(" ", clause))
        clause = _JOINED_PREFIX.sub(r"\1 ", _DENYING_PHRASE.sub("no", clause))
        for phrase in _split_at_commas(clause):
            found += _sign_words(phrase)
    return tuple(found) or tuple(map(_affirmed, terms(text)))


@lru_cache(maxsize=65536)
def _affirmed(word: str) -> Term:
    return Term(word, False)


def _split_at_commas(clause: str) -> Iterator[Sequence[str]]:
    """Yield the terms between commas, but keeps a list together as far as its last "or"."""
    if "," not in clause:
        yield from [terms(clause)] if _WORD_CHARACTER.search(clause) else []
        return
    parts = [terms(part) for part in clause.split(",") if _WORD_CHARACTER.search(part)]
    last_or = max((n for n, part in enumerate(parts) if "or" in part or "nor" in part), default=0)
    phrase: list[str] = []
    for index, part in enumerate(parts):
        phrase += part
        if index >= last_or or part == ("no",):
            yield phrase
            phrase = []


def _sign_words(phrase: Sequence[str]) -> list[Term]:
    if _ANY_DENIAL.isdisjoint(phrase):
        return list(map(_affirmed, phrase))
    found: list[Term] = []
    start, cue, in_place = 0, None, False
    for index, word in enumerate(phrase):
        in_place = _starts_place(phrase, index) or (in_place and word not in _PLACE_ENDS)
        if word == _BACKWARD:
            found[start:] = [Term(term.word, term.word != "no") for term in found[start:]]
            start, cue = index + 1, None
        elif word in _DENIALS:
            cue = index
        elif word in _SCOPE_ENDS and not _follows(cue, index, within=2 if word == "with" else 0):
            start, cue = index, None
        elif word in _VERBS and not _follows(cue, index, within=1):
            cue = None
        if word == _BACKWARD or word in _DENIALS:
            found.append(Term("no", False))
        else:
            denied = cue is not None and not in_place
            found.append(Term(word, denied or (index > 0 and phrase[index - 1] in _PREFIXES)))
    return found


def _starts_place(phrase: Sequence[str], index: int) -> bool:
    """Return whether a place starts here. "No enhancement of the lesion" affirms a lesion."""
    if index < 2 or phrase[index] != "the" or phrase[index - 1] not in _PLACE_STARTS:
        return False
    return phrase[index - 2] not in _BEFORE_DENIED_THING


def _follows(cue: int | None, index: int, *, within: int) -> bool:
    """Return whether a word belongs to the cue, as in "not show" and "not consistent with"."""
    return cue is not None and index - cue <= within


# Diagnoses

DIAGNOSIS_CUES = {
    "after": _cues("diagnosis", "not_current"),
    "or": _cues("diagnosis", "offers_alternative"),
    "unsure": _cues("diagnosis", "leaves_open"),
    "no": _cues("diagnosis", "denies", "denies_previous"),
    "likely": _cues("diagnosis", "concludes"),
    "but": _cues("diagnosis", "ends_scope"),
}
"""The lexicon replaces each of these cues with its key, which then links two clauses."""
_FINAL_DENIALS = _cue_words("diagnosis", "denies_when_last")
_DIAGNOSIS_PREFIXES = _cues("diagnosis", "denying_prefixes")
_DOUBTING_LINKS = frozenset({"no", "or", "unsure"})
_FORWARD_LINKS = frozenset({"likely", "no", "or", ":"})
"""A cue just before one of these links is about what follows, as in "not consistent with"."""
_ROLES = {"with": "with", "dueto": "cause", "after": "past", "no": "denied", "or": "or", "/": "or"}


def resolved_clauses(words: Sequence[str]) -> list[Clause]:
    """Return the clauses that have words, each linked by the cue that is about it."""
    clauses = split_clauses(words)
    kept: list[Clause] = []
    pending = ""
    for index, clause in enumerate(clauses):
        if _is_bare_link(clause):
            following = clauses[index + 1].link if index + 1 < len(clauses) else ";"
            if clause.link in _DOUBTING_LINKS and following not in _FORWARD_LINKS:
                # A cue with no words after it is about the clause before, as in "glioma unlikely".
                if kept and (following in MARKS or not pending):
                    kept[-1].link = "no" if clause.link == "no" else "or"
                pending = "no" if following not in MARKS and following != "but" else ""
            elif pending not in _ROLES or clause.link in ("no", ";"):
                pending = clause.link
            continue
        if pending in _ROLES and clause.link != "no":
            clause.link = pending
        pending, own = "", [word for word in clause.words if word not in FILLERS]
        if len(own) == 1 and own[0] in _FINAL_DENIALS and kept:
            kept[-1].link = "no"
            continue
        ends_denied = len(own) > 1 and own[-1] in _FINAL_DENIALS and is_noun(own[-2])
        if ends_denied or any(map(_retracts, clause.brackets)):
            clause.link = "no"
        elif clause.link == "unsure" and kept:
            kept[-1].link = "or"
        # Where "absent" denies no disease, it names one, as in "absent corpus callosum".
        clause.words = ["agenesis" if word == "absent" else word for word in clause.words]
        kept.append(clause)
    return kept


def role_of(link: str, previous: str, *, after_name: bool) -> str:
    """Return a clause's role, given its link and the role of the clause before it."""
    if link in LIST_LINKS and previous in ("denied", "past"):
        return previous
    if link in (",", "and", "/", "likely") and previous in ("with", "cause"):
        return previous
    if link in _ROLES:
        return "cause" if link == "or" and previous == "cause" else _ROLES[link]
    if not after_name or link in (":", "likely"):
        return "name"
    return "and" if link == "and" else "listed"


def opposed_by_prefix(some: frozenset[str], others: frozenset[str]) -> bool:
    """Return whether a word of one set denies one of the other, as "unruptured" does."""
    pairs = ((some, others), (others, some))
    return any(no + word in b for a, b in pairs for word in a for no in _DIAGNOSIS_PREFIXES)


def _is_bare_link(clause: Clause) -> bool:
    """Return whether a clause says nothing itself. Brackets after a denial only give its reason."""
    is_denial = clause.link in ("no", "unsure")
    return FILLERS.issuperset(clause.words) and (is_denial or not clause.brackets)


def _retracts(brackets: Sequence[str]) -> bool:
    """Return whether brackets take back what they follow, as "(unlikely)" does."""
    if len(brackets) == 1 and brackets[0] in _FINAL_DENIALS:
        return True
    clauses = split_clauses(brackets)
    opening = list(takewhile(_is_bare_link, clauses))
    rest = clauses[len(opening) :]
    doubted = any(clause.link in _DOUBTING_LINKS or clause.link == "after" for clause in opening)
    return doubted and not (rest and rest[0].link in _FORWARD_LINKS)


# Replies to closed questions

_DOUBTS = ("denies", "denies_when_last", "offers_alternative", "supposes")
_REPLY_CLAUSE = re.compile(rf"\w(?:(?!\b{_cue_pattern('option', 'ends_scope')}\b)[^.;:!?\n,])*")
DOUBTS_OPTION = re.compile(rf"\b{_cue_pattern('option', *_DOUBTS)}\b")
DOUBTS_MARKER = re.compile(rf"(?i)\b{_cue_pattern('marker', *_DOUBTS)}\b|n['\u2019]t\b")
TAKES_BACK = re.compile(rf"\b{_cue_pattern('option', 'takes_back')}\b|[,;] ?or\b")
OVERTURNS = re.compile(_TABLE["patterns"]["option"]["overturns"])
NO_VERDICT = re.compile(any_of(_TABLE["patterns"]["option"]["no_verdict"]))


def without_doubted_clauses(text: str) -> str:
    """Remove from lower-case text each clause that only mentions something, or doubts it."""
    return _REPLY_CLAUSE.sub(lambda found: "" if DOUBTS_OPTION.search(found[0]) else found[0], text)
