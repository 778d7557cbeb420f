"""This module divides standard words into clauses, and decides which are denied or doubted.

A link is a mark or a cue that stands between two clauses. `data/negation.toml` lists the wordings
of each cue. Most cues are about the clause after them, and reach on through a list, as in "no
oedema, haemorrhage or mass". Some are about the clause before, as in "the effusion has resolved".
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from gaze.scoring.text.anatomy import ORGANS
from gaze.scoring.text.tables import read_table
from gaze.scoring.text.word_classes import (
    ATTRIBUTES,
    EXCLUSIVE_GROUPS,
    FILLERS,
    PREPOSITIONS,
    as_nouns,
    is_noun,
    is_size,
)
from gaze.scoring.text.words import vocabulary

Presence = Literal["present", "absent", "uncertain"]
_TABLE = read_table("negation")
MARKS = frozenset("(),;/:.")
LINKS = MARKS.union(_TABLE["links"])
LIST_LINKS = frozenset({",", "and", "or", "/"})
VERBS = vocabulary(_TABLE["verbs"])
_PLURAL_VERBS = vocabulary(_TABLE["plural_verbs"])
_OPENERS = vocabulary(_TABLE["openers"])
_FINAL_DENIALS = vocabulary(_TABLE["denies_when_last"])
_PRESENCE: dict[str, Presence] = {
    **dict.fromkeys(("no", "gone", "resolved"), "absent"),
    **dict.fromkeys(("or", "maybe", "unsure"), "uncertain"),
}
_ENDS = frozenset({";", ".", "but"})
_GROUP_OF = {word: group for group in (ORGANS, *EXCLUSIVE_GROUPS[::-1]) for word in group}
_LONGEST_LIST = 10
_LONGEST_CLAUSE = 60
"""A longer run of words is cut, so that the time to read a text grows only with its length."""


@dataclass(slots=True)
class Clause:
    link: str
    start: int
    """The position of the clause's first word among the words of the text."""
    end: int
    words: list[str] = field(default_factory=list)
    brackets: list[tuple[int, Sequence[str]]] = field(default_factory=list)
    """Each aside in brackets is kept with the position of its first word."""
    details: list[str] = field(default_factory=list)
    presence: Presence = "present"

    def apply(self, link: str) -> None:
        """Deny or doubt the clause, if the link is a cue for that. Nothing undoes a denial."""
        if self.presence != "absent":
            self.presence = _PRESENCE.get(link, self.presence)
        if link == "resolved" and link not in self.details:
            self.details.append(link)

    @property
    def has_finding(self) -> bool:
        return any(map(is_noun, as_nouns(tuple(self.words))))

    @property
    def has_verb(self) -> bool:
        return not VERBS.isdisjoint(self.words)


def read_clauses(words: Sequence[str]) -> list[Clause]:
    """Return the clauses that say something, each with its presence and the link that counts."""
    kept: list[Clause] = []
    links: list[str] = []
    for clause in _split(words):
        links.append(clause.link)
        own = [word for word in clause.words if word not in FILLERS]
        if own and own[-1] in _FINAL_DENIALS and (len(own) == 1 or is_noun(own[-2])):
            clause.words.remove(own.pop())
            links.append("no" if own else "gone")
        if own or (clause.brackets and clause.link not in _PRESENCE):
            _apply_forward(_apply_backward(links, kept), clause)
            for _, aside in clause.brackets:
                clause.presence = _retraction(aside) or clause.presence
            kept.append(clause)
            links = []
    _apply_backward([*links, "."], kept)
    _reach_through_lists(kept)
    return kept


def _split(words: Sequence[str]) -> list[Clause]:
    """Split at each link. Brackets stay with the clause before them, and inner ones are commas."""
    clauses, depth = [Clause(";", 0, 0)], 0
    inside: list[str] = []
    for at, word in enumerate(words):
        last = clauses[-1]
        if word == "(" and not depth:
            depth, inside = 1, []
            last.brackets.append((at + 1, inside))
        elif word in ("(", ")"):
            depth = max(0, depth + (1 if word == "(" else -1))
            inside += [","] if depth else []
        elif depth:
            inside.append(word)
        elif word in LINKS:
            clauses.append(Clause(word, at + 1, at + 1))
        elif len(last.words) >= _LONGEST_CLAUSE or _starts_finding(last.words, word):
            clauses.append(Clause("with", at, at + 1, [word]))
        elif is_noun(word) and (cut := _second_finding(last)):
            # In "atelectasis near the effusion", the place is a finding of its own.
            start = max(last.start, at - len(last.words) + cut)
            clauses.append(Clause("in", start + 1, at + 1, [*last.words[cut + 1 :], word]))
            last.words, last.end = last.words[:cut], start
        else:
            last.words.append(word)
            last.end = at + 1
    return clauses


def _starts_finding(before: Sequence[str], word: str) -> bool:
    """Return whether a word starts a second finding, like "right" in "left cyst right infarct"."""
    group = _GROUP_OF.get(word)
    return bool(group and before and is_noun(before[-1]) and (group - {word}).intersection(before))


def _second_finding(clause: Clause) -> int:
    """Return the position of the last preposition, if a finding comes before it and none after."""
    words = clause.words
    for at in reversed(range(len(words))):
        # "No enhancement of the lesion" says that there is a lesion.
        if words[at] in PREPOSITIONS or (clause.link, *words[at : at + 2]) == ("no", "of", "the"):
            return at if any(map(is_noun, words[:at])) else 0
        if is_noun(words[at]):
            break
    return 0


def _apply_backward(links: Sequence[str], kept: list[Clause]) -> list[str]:
    """Apply the cues that are about the clauses so far, and return the other links."""
    forward: list[str] = []
    has_subject = bool(kept) and (kept[-1].has_finding or kept[-1].has_verb)
    may_look_back = bool(kept)
    for link, following in pairwise([*links, ""]):
        is_last = following in _ENDS or following == "," or (following == "and" and link != "or")
        follows_subject = has_subject and not forward and link in ("gone", "resolved", "unsure")
        if link in _PRESENCE and may_look_back and (is_last or follows_subject):
            _set_presence(kept, link)
            forward.append("but" if following else ",")
        else:
            forward.append(link)
        may_look_back &= link != "."
    return forward


def _set_presence(kept: list[Clause], cue: str) -> None:
    """Apply a cue to the last clause, and to the list that it ends."""
    is_plural = not _PLURAL_VERBS.isdisjoint(kept[-1].words)
    for at in reversed(range(max(0, len(kept) - _LONGEST_LIST), len(kept))):
        kept[at].apply(cue)
        is_listed = kept[at].link == "or" or (is_plural and kept[at].link in LIST_LINKS)
        if not is_listed or kept[at - 1].has_verb:
            break
    if cue in ("or", "unsure"):
        kept[-1].link = "or"


def _apply_forward(links: Sequence[str], clause: Clause) -> None:
    """Give a clause the presence and the link that the cues before it amount to."""
    start = max((at + 1 for at, link in enumerate(links) if link in _ENDS), default=0)
    clause.link = ";"
    for link in links[start:]:
        clause.apply(link)
        if _PRESENCE.get(link) == "absent":
            clause.link = "no"
        elif clause.link not in ("no", "with", "dueto", "after", "or", "advice"):
            clause.link = "or" if link == "unsure" else link


def _reach_through_lists(clauses: Sequence[Clause]) -> None:
    """Carry each denial on to the rest of its list, and doubt both sides of an "or"."""
    before_or = [False] * (len(clauses) + 1)
    for at in reversed(range(len(clauses))):
        link = clauses[at].link
        before_or[at] = link in ("or", "/") or (link == "," and before_or[at + 1])
    denies = False
    for at, (last, clause) in enumerate(pairwise(clauses), 1):
        is_new = not _OPENERS.isdisjoint(clause.words[:1])
        if clause.link != "in" and not before_or[at]:
            is_new |= clause.has_verb or "normal" in clause.words
            is_new |= any(word in ATTRIBUTES or is_size(word) for word in clause.words)
        denies = (denies or last.link == "no") and (
            clause.link in ("or", "/", "likely", "maybe", "dueto")
            or (clause.link in (",", "and", "in") and not is_new)
        )
        if denies:
            clause.apply("resolved" if "resolved" in last.details else "no")
        elif clause.link == "or" and clause.has_finding and not clause.has_verb:
            last.apply("or")


def _retraction(aside: Sequence[str]) -> Presence | None:
    """Return what brackets make of the clause before them, as "(unlikely)" denies it."""
    own = [word for word in aside[:8] if word not in FILLERS]
    if not own or (len(own) > 1 and own[1] not in (",", ";", "dueto")):
        return None
    return "absent" if own[0] in _FINAL_DENIALS or own[0] == "after" else _PRESENCE.get(own[0])
