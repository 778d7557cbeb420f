"""This module divides the standard words of a diagnosis into clauses."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gaze.scoring.text.anatomy import ORGANS
from gaze.scoring.text.word_classes import EXCLUSIVE_GROUPS, is_noun

CONNECTIVES = frozenset({"with", "dueto", "after", "and", "or", "unsure", "no", "likely", "but"})
MARKS = frozenset("(),;/:")
LIST_LINKS = frozenset({",", "and", "or", "/"})


@dataclass
class Clause:
    link: str
    """The connective or the mark that comes before the clause."""
    words: list[str] = field(default_factory=list)
    brackets: list[Sequence[str]] = field(default_factory=list)
    details: list[str] = field(default_factory=list)


def split_clauses(words: Sequence[str]) -> list[Clause]:
    """Split into clauses. Brackets stay with the clause before them, and inner ones are commas."""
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
    """Return whether a word starts a second finding, like "right" in "left cyst right infarct"."""
    if not before or not is_noun(before[-1]):
        return False
    groups = (*EXCLUSIVE_GROUPS, ORGANS)
    return any(word in group and (group - {word}).intersection(before) for group in groups)
