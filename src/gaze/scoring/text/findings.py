"""This module says whether two findings of reports are alike, and how they differ."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from gaze.scoring.text import anatomy
from gaze.scoring.text.clauses import Presence
from gaze.scoring.text.concepts import NO_WORDS, Concept, Words, concept_of
from gaze.scoring.text.negation import opposed_by_prefix
from gaze.scoring.text.statements import Statement
from gaze.scoring.text.tables import phrases_in, read_table
from gaze.scoring.text.word_classes import ATTRIBUTES, EMPTY_NOUNS, PARTS, VAGUE, as_noun, is_size
from gaze.scoring.text.words import base_form, overlap_f1, stem, vocabulary

_TABLE = read_table("findings")
_CREDIT: dict[str, float] = _TABLE["credit"]
WEIGHT: dict[str, float] = _TABLE["weight"]
_FAMILIES = list(map(vocabulary, _TABLE["families"]))
_NAMED_BY_SITE = vocabulary(_TABLE["named_by_site"])
_HABITUAL = vocabulary(_TABLE["habitual"])
_URGENT = list(map(vocabulary, phrases_in(_TABLE["urgent"])))
_SPELLED = {vocabulary(p): n for n, row in _TABLE["spelled_out"].items() for p in phrases_in(row)}
_TECHNIQUE = vocabulary(_TABLE["technique"])


class Difference(NamedTuple):
    credit: float
    """The share of its credit that a pair of findings keeps."""
    reason: str = ""
    errors: tuple[str, ...] = ()
    contradicts: bool = False


class Finding:
    """A finding holds all that one report says of one thing.

    Reports repeat each other, above all in what they deny. So equal findings share one object,
    which `finding_of` makes, and comparisons of two are remembered.
    """

    def __init__(self, concept: Concept, presence: Presence) -> None:
        self.concept, self.presence = concept, presence
        whole = Statement(concept, presence, (0, 0))
        self.site, self.side, self.size_mm = whole.site, whole.side, whole.size_mm
        self.severity, self.change = whole.severity, whole.change
        self.is_absent = self.presence == "absent"
        self.key = self.presence, self.concept.words, tuple(sorted(self.concept.details))
        words = self.concept.all_words | anatomy.enclosing(self.concept.sites)
        self.words = words.union(*map(as_noun, words))
        """These are all that it implies, with "necrosis" for "necrotic" and "lung" for a lobe."""
        self.spelled = frozenset(base_form(n) for p, n in _SPELLED.items() if p <= self.words)
        self.heads = (self.concept.nouns - EMPTY_NOUNS - {"normal"}) | self.spelled
        """These nouns name the finding. There are none if no list or ending knows it."""
        is_old = self.change in ("stable", "better") or "chronic" in words
        is_listed = bool(self.heads) and any(map((self.words | self.heads).issuperset, _URGENT))
        self.is_urgent = self.presence == "present" and is_listed and not is_old
        self.families = {n for n, each in enumerate(_FAMILIES) if not each.isdisjoint(self.heads)}
        self.weight = WEIGHT["urgent" if self.is_urgent else "named" if self.heads else "unnamed"]

    @cached_property
    def qualities(self) -> Words:
        """These are the stems of the words that give no place, size, severity or change."""
        own = self.concept.own_words - ATTRIBUTES - EMPTY_NOUNS - _TECHNIQUE - self.site
        return frozenset(stem(word) for word in own if not is_size(word))

    @cached_property
    def name(self) -> Concept:
        """This is the finding without its description, as it is looked up in the ontology."""
        return concept_of([*sorted(self.concept.core - _TECHNIQUE), *sorted(self.concept.sites)])

    @cached_property
    def is_remark(self) -> bool:
        """Whether it only denies something, or names nothing, like "it measures 5 mm"."""
        if self.is_absent:
            return self.change != "resolved"
        if self.concept.is_disease:
            return not self.qualities and not self.site
        is_told = self.concept.core - _TECHNIQUE - PARTS or self.change in ("worse", "better")
        return not ((is_told and self.site) or self.spelled)

    def taking_in(self, other: Finding) -> Finding:
        """Return this finding with another mention of it. A left and a right make a bilateral."""
        both = {"bilateral"} if {self.side, other.side} == {"left", "right"} else set()
        details = self.concept.details | other.concept.own_words | both
        presence = (
            other.presence if other.presence == "present" and other.qualities else self.presence
        )
        return finding_of(concept_of(self.concept.words, details), presence)


finding_of = lru_cache(maxsize=1024)(Finding)


@lru_cache(maxsize=4096)
def borne_out(one: Finding, other: Finding) -> float:
    """Return how far another report's finding, of the same presence, also says the first."""
    alike = likeness(one, other)
    if not one.is_remark:
        # The other report may put a sign and its cause in one, as in "calcified granuloma".
        agrees = 0 < alike < 1 or (alike == 1 and not other.heads <= one.heads)
    elif one.key == other.key:
        return 1.0
    elif one.is_absent:
        # "The heart is normal" and "no cardiomegaly" come to the same.
        agrees = bool(alike) or _covers(one, other) or _covers(other, one)
    else:
        shared = (one.size_mm and other.size_mm) or (one.change and other.change)
        agrees = bool(alike or (shared and not one.qualities))
    found = (_places if one.is_absent else differences)(one, other) if agrees else ()
    agrees = agrees and all(each.credit > _CREDIT["wrong"] for each in found)
    return agrees * min(_CREDIT["related"], alike or 1)


def _covers(normal: Finding, denied: Finding) -> bool:
    """Return whether to call a place normal is to deny a finding too."""
    is_inside = not normal.concept.sites or bool(normal.concept.sites & denied.words)
    return normal.concept.is_any_abnormality and is_inside


@lru_cache(maxsize=4096)
def likeness(one: Finding, other: Finding) -> float:
    """Return 1 if two findings have the same name, less if they are related, and otherwise 0."""
    if one.key == other.key:
        return 1.0
    ours, theirs = one.name, other.name
    apart = anatomy.differ(ours.sites, theirs.sites)
    if one.heads & other.heads:
        # Enlarged nodes in the mediastinum are not an enlarged mediastinum.
        apart |= "lymphnode" in ours.sites ^ theirs.sites
        return float(not (apart and one.heads & other.heads <= _NAMED_BY_SITE))
    if not set(ours.longest_names.values()).isdisjoint(theirs.longest_names.values()):
        return float(bool(one.qualities and other.qualities))
    if not one.heads or not other.heads:
        # A finding that nothing names is compared by its words.
        if not one.qualities and not other.qualities:
            is_like = bool(ours.nouns | one.heads) == bool(theirs.nouns | other.heads)
            return float(is_like and not apart)
        shared = overlap_f1(one.qualities, other.qualities)
        return shared if shared >= 0.5 else 0.0
    is_related = (
        one.families & other.families
        or ((one.heads | other.heads) & VAGUE and (ours.core - one.heads) & theirs.core)
        or one.heads & other.words
        or other.heads & one.words
        or ours.ancestors.intersection(theirs.longest_names.values())
        or theirs.ancestors.intersection(ours.longest_names.values())
    )
    return _CREDIT["related"] if is_related and not apart else 0.0


@lru_cache(maxsize=4096)
def paired(true: Finding, said: Finding) -> list[Difference]:
    """Return how far two findings are alike and how they differ, or nothing if they are not one."""
    # Two remarks may give different sizes or changes for one thing, but denials cannot.
    are_apart = true.is_absent or true.qualities != said.qualities
    if true.is_absent != said.is_absent or (true.is_remark and said.is_remark and are_apart):
        return []
    if alike := likeness(true, said):
        return [Difference(alike), *differences(true, said)]
    # A finding that no list names may be the other in other words.
    is_near = true.concept.sites & said.concept.sites or true.qualities & said.qualities
    if not is_near or (true.heads and said.heads) or true.is_remark or said.is_remark:
        return []
    found = [Difference(_CREDIT["guessed"], "They may be one finding."), *differences(true, said)]
    return [] if any(each.contradicts for each in found) else found


@lru_cache(maxsize=4096)
def denies(denial: Finding, finding: Finding) -> bool:
    """Return whether a denial rules out a finding. "No large effusion" allows a small one."""
    denied, found = denial.concept, finding.concept
    # Words that no list knows may be another way to call the place normal.
    is_unknown = not (finding.heads or found.nouns) and "abnormality" in denied.nouns
    if finding.is_remark or is_unknown:
        return False
    if denied.is_any_abnormality:
        is_about = bool(denied.sites & found.sites) and not denial.qualities
    elif is_about := likeness(denial, finding) == 1:
        details = denied.own_words - (NO_WORDS if "chronic" in found.all_words else _HABITUAL)
        is_narrower = (
            denial.severity - finding.severity
            or denial.change == "new" != finding.change
            or denial.qualities.intersection(map(stem, details)) - finding.qualities
            or (denial.heads <= VAGUE and denied.sites and not found.sites)
        )
        is_about = not is_narrower
    return is_about and not any(each.contradicts for each in _places(denial, finding))


def misstates(one: Finding, other: Finding) -> bool:
    """Return whether two findings are at one place, and differ in size, severity or change."""
    is_same = one.is_absent == other.is_absent and likeness(one, other) == 1
    if not is_same or any(each.errors for each in _places(one, other)):
        return False
    return any(each.contradicts for each in differences(one, other))


def differences(true: Finding, said: Finding) -> list[Difference]:
    """Return each way in which the candidate's finding differs from the reference's."""
    found = [*_places(true, said), *_severities(true, said)]
    if true.change != said.change:
        errors = ("omitted_comparisons",) * bool(true.change)
        errors += ("invented_comparisons",) * bool(said.change)
        both = len(errors) == 2 and {true.change, said.change} != {"new", "worse"}
        reason = _contrast("change", true.change, said.change)
        found.append(Difference(_CREDIT["wrong" if both else "no_change"], reason, errors, both))
    if true.presence != said.presence:
        found.append(Difference(_CREDIT["doubt"], "Only one of the reports is sure of it."))
    if true.qualities != said.qualities and true.heads and said.heads:
        shared = overlap_f1(true.qualities, said.qualities)
        found.append(Difference(1 - (1 - _CREDIT["other_words"]) * (1 - shared)))
    return found


def _places(true: Finding, said: Finding) -> Iterator[Difference]:
    if true.side != said.side:
        sides = {true.side, said.side}
        reason = _contrast("side", true.side, said.side)
        if None in sides:
            yield Difference(_CREDIT["no_side"], reason)
        else:
            yield Difference(_CREDIT["wrong"], reason, ("wrong_place",), "bilateral" not in sides)
    ours, theirs = true.concept, said.concept
    # A bare number counts a rib, a segment or the like.
    numbers = [frozenset(filter(str.isdigit, each.own_words)) for each in (ours, theirs)]
    is_other = all(numbers) and not (numbers[0] <= numbers[1] or numbers[1] <= numbers[0])
    places = true.site | numbers[0], said.site | numbers[1]
    if is_other or anatomy.differ(ours.sites, theirs.sites) or ours.differs_in_position(theirs):
        reason = _contrast("place", *(" ".join(sorted(each)) for each in places))
        yield Difference(_CREDIT["wrong"], reason, ("wrong_place",), True)
    elif places[0] != places[1]:
        whole = (p | anatomy.enclosing(p & anatomy.SITES) for p in places)
        yield Difference(1 - (1 - _CREDIT["no_site"]) * (1 - overlap_f1(*whole)))


def _severities(true: Finding, said: Finding) -> Iterator[Difference]:
    wrong = ("wrong_severity",)
    if true.size_mm != said.size_mm:
        sizes = (" x ".join(f"{n:g}" for n in f.size_mm) for f in (true, said))
        reason = _contrast("size", *(size and f"{size} mm" for size in sizes))
        pairs = zip(true.size_mm, said.size_mm, strict=False)
        ratio = min((min(pair) / (max(pair) or 1) for pair in pairs), default=None)
        if ratio is None:
            yield Difference(_CREDIT["no_size"], reason)
        elif ratio >= _TABLE["same_size"]:
            yield Difference(min(ratio, 0.99))
        else:
            yield Difference(_CREDIT["wrong"] * max(ratio, 0.01), reason, wrong, True)
    if true.severity != said.severity:
        reason = _contrast("severity", *(" to ".join(sorted(f.severity)) for f in (true, said)))
        if not true.severity or not said.severity or true.severity & said.severity:
            yield Difference(_CREDIT["no_severity"], reason)
        else:
            yield Difference(_CREDIT["wrong"], reason, wrong, True)
    ours, theirs = true.concept.all_words - ATTRIBUTES, said.concept.all_words - ATTRIBUTES
    groups = ((group & ours, group & theirs) for group in true.concept.groups)
    if opposed_by_prefix(ours, theirs) or any(
        a and b and not a & b and not a & true.site for a, b in groups
    ):
        yield Difference(_CREDIT["wrong"], "The reports describe it in opposite ways.", wrong, True)


def _contrast(what: str, true: str | None, said: str | None) -> str:
    if true and said:
        return f'The {what} is "{true}" in the reference, and "{said}" in the candidate.'
    return f'Only the {"reference" if true else "candidate"} gives the {what}, "{true or said}".'
