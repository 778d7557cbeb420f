"""Tell whether two scans are of different patients. An identity is never stored or shown.

Two scans are of different patients if their files disagree in anything that both of them state.
What only one of them states proves nothing, because anonymisers and exports drop tags at will.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import TypeAlias

from gaze.core.errors import InputError
from gaze.core.util.data_files import read_data

NumberedPatients: TypeAlias = frozenset[tuple[str, str]]
"""These are the words and numbers in a path that name patients, such as `("sub", "1")`."""

_WORDS = read_data(__file__, "identity.toml")
_NUMBERED_PATIENT = re.compile(_WORDS["numbered_patient"], re.IGNORECASE)
_YEARS_APART = 5
"""An anonymiser may give all of a patient's visits one date, so ages on it may differ a little."""


@dataclass(frozen=True, slots=True, repr=False)
class Identity:
    id: str = ""
    issuer: str = ""
    name: frozenset[str] = frozenset()
    """The words of the name, in any order."""
    birth_date: str = ""
    sex: str = ""
    age: tuple[str, int] = ("", 0)
    """The date of the study, and the patient's age in years on it."""

    @classmethod
    def of(cls, tag: Callable[[str], str]) -> Identity:
        """Read an identity from a function that gives the text of a DICOM tag."""
        name = frozenset(re.findall(r"[^\W_]+", re.sub("['\u2019]", "", plain(tag("PatientName")))))
        sex = tag("PatientSex").upper()[:1].strip("OU")  # "Other" and "unknown" say nothing.
        born = re.sub(r"\D", "", tag("PatientBirthDate"))
        years = re.fullmatch(r"(\d{1,3})Y", tag("PatientAge"))
        age = (tag("StudyDate"), int(years[1])) if years else ("", 0)
        return cls(plain(tag("PatientID")), plain(tag("IssuerOfPatientID")), name, born, sex, age)

    @property
    def is_anonymous(self) -> bool:
        """Whether many patients could have this identity, as it holds only words like "ANON"."""
        words = (*re.findall(r"[^\W_]+", self.id), *self.name)
        return all(re.fullmatch(_WORDS["placeholder"], word) for word in words)

    def difference_from(self, other: Identity) -> str | None:
        """Return the DICOM tag that shows two people, if there is one."""
        pairs = {
            "PatientID": (self.id, other.id),
            "PatientBirthDate": (self.birth_date, other.birth_date),
            "PatientSex": (self.sex, other.sex),
            "PatientName": (_unmatched(self.name, other.name), _unmatched(other.name, self.name)),
        }
        if not (self.birth_date and other.birth_date):  # One hospital may have several issuers.
            pairs["IssuerOfPatientID"] = self.issuer, other.issuer
        (day, years), (other_day, other_years) = self.age, other.age
        if day and day == other_day and abs(years - other_years) > _YEARS_APART:
            return "PatientAge"
        return next((tag for tag, (a, b) in pairs.items() if a and b and a != b), None)


def _unmatched(words: frozenset[str], others: frozenset[str]) -> str:
    """Return the words of a name that another lacks. An initial stands for the word it begins."""
    initials = {word for word in words if len(word) == 1 and word.isalpha()}
    return " ".join(sorted(words - others - (initials & {word[0] for word in others})))


def check_identities(named: Iterable[tuple[str, Identity]]) -> None:
    """Refuse files of two patients. Each identity comes with the name of a file that has it."""
    examples = {identity: name for name, identity in named}
    for one, other in combinations(examples, 2):
        if tag := one.difference_from(other):
            names = examples[one], examples[other]
            raise _two_patients(*names, f"their {tag} differs", "correct that tag")


def check_names(paths: Iterable[str]) -> None:
    """Refuse files whose paths number two patients, as `sub-01` and `sub-02` do."""
    numbers = {patients_named(path): path for path in paths}
    for one, other in combinations(numbers, 2):
        if are_other_patients(one, other):
            raise _two_patients(numbers[one], numbers[other], "their names say", "rename them")


def _two_patients(one: str, other: str, evidence: str, way_out: str) -> InputError:
    return InputError(
        f"{one} and {other} are of different patients, as {evidence}, and a model is shown one "
        "patient at a time. `gaze batch` reads each patient on their own. "
        f"If they are of one person, {way_out}."
    )


def patients_named(path: str) -> NumberedPatients:
    matches = _NUMBERED_PATIENT.finditer(path)
    return frozenset((match["word"].lower(), match["number"]) for match in matches)


def are_other_patients(one: NumberedPatients, other: NumberedPatients) -> bool:
    return bool({word for word, _ in one - other} & {word for word, _ in other - one})


def plain(text: str) -> str:
    """Return a text in lower case and without accents."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
