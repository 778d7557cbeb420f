"""These are the choices that a user has in how diagnoses are matched."""

from collections.abc import Sequence
from dataclasses import dataclass

from gaze.core.errors import InputError


@dataclass(frozen=True)
class MatchOptions:
    rule: str = "strict"
    """`lenient` also accepts a vaguer answer of two or more words that the truth contains."""
    synonyms: Sequence[Sequence[str]] = ()
    """The names in each of these groups mean the same thing."""

    def __post_init__(self) -> None:
        if self.rule not in ("strict", "lenient"):
            raise InputError(f"The match rule is strict or lenient, not {self.rule!r}.")
        groups = tuple(map(tuple, self.synonyms))
        object.__setattr__(self, "synonyms", groups)
        # Options key every cache of matches, and may hold thousands of names.
        object.__setattr__(self, "_hash", hash((self.rule, groups)))

    def __hash__(self) -> int:
        return int(vars(self)["_hash"])


STRICT = MatchOptions()
