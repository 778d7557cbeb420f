"""This module sorts a text's statements into its diagnosis, its causes and its further findings."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

from gaze.scoring.text.concepts import Concept
from gaze.scoring.text.lexicon import standard_words
from gaze.scoring.text.statements import Statement, read_sentence
from gaze.scoring.text.tables import Rewrites, read_table

_rewrite = Rewrites(read_table("diagnoses")["rewrites"], re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Diagnosis:
    statements: tuple[Statement, ...]

    @cached_property
    def names(self) -> list[Concept]:
        """The diagnosis is first, then the other names that follow a bracket, colon or "likely"."""
        return self.of("name")

    def of(self, *roles: str) -> list[Concept]:
        return [each.concept for role in roles for each in self.statements if each.role == role]

    def further(self) -> list[Concept]:
        """Return the findings and causes that are affirmed besides the diagnosis."""
        return self.of("listed", "and", "with", "cause")


@lru_cache(maxsize=16384)
def diagnosis_words(text: str) -> tuple[str, ...]:
    """Return a diagnosis's standard words as one sentence, since they all describe one case."""
    return tuple(";" if word == "." else word for word in standard_words(_rewrite(text)))


@lru_cache(maxsize=16384)
def diagnosis_of(words: tuple[str, ...]) -> Diagnosis:
    return Diagnosis(read_sentence(words))
