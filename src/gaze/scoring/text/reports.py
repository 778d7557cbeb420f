"""This module compares two reports by their statements, for `report_f1` and its counts of errors.

The mentions of one finding in a report are first merged, so repeating it changes nothing. Each
finding is then paired with at most one of the other report, the best pairs first, and earns from 0
to 1. An urgent finding weighs most. What a report denies or calls normal counts for little, because
radiologists differ in what they trouble to deny. The F1 of these credits is divided by one more
than the number of dangerous errors, so that one of them costs much even in a long report. An error
is dangerous if it contradicts the reference, or if it misses or invents an urgent finding.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from math import fsum, prod
from statistics import fmean
from typing import Literal

from gaze.scoring.text.findings import (
    WEIGHT,
    Finding,
    borne_out,
    denies,
    misstates,
    paired,
)
from gaze.scoring.text.merging import findings_of
from gaze.scoring.text.observations import OBSERVATIONS, observations
from gaze.scoring.text.statements import Statement, read_statements
from gaze.scoring.text.words import overlap_f1, terms

__all__ = [
    "OBSERVATIONS",
    "MarkedStatement",
    "ReportComparison",
    "compare_reports",
    "observations",
    "read_statements",
]

Mark = Literal["matched", "partly", "missed", "false", "unmatched"]
ERRORS = (
    "false_findings",
    "omissions",
    "wrong_place",
    "wrong_severity",
    "invented_comparisons",
    "omitted_comparisons",
)
"""These are the six kinds of error that the radiologists of ReXVal counted (Yu et al., 2023)."""


@dataclass(frozen=True)
class MarkedStatement:
    statement: Statement
    mark: Mark
    """`unmatched` is for a denial or a remark that the other report neither makes nor opposes."""
    reason: str


@dataclass
class _Side:
    """This holds one report's findings, and what each has earned so far."""

    name: str
    fault: Mark
    """The mark for a finding of this report that the other lacks."""
    findings: Mapping[Finding, Sequence[Statement]]
    marks: dict[Finding, tuple[float, Mark, str]] = field(default_factory=dict)

    @property
    def is_normal(self) -> bool:
        is_clear = all(f.is_remark or f.is_absent for f in self.findings)
        return is_clear and any(f.is_absent for f in self.findings)

    def share(self, other: "_Side") -> float:
        """Return the share of this report that the other bears out."""
        earned = [(self.marks[f][0], f.weight) for f in self.findings if not f.is_remark]
        # That a study is normal is a finding in itself, however the report words it.
        earned += [(other.is_normal, WEIGHT["named"])] * self.is_normal
        if remarks := [self.marks[f][0] for f in self.findings if f.is_remark]:
            earned.append((fmean(remarks), WEIGHT["remarks"]))
        return fsum(c * w for c, w in earned) / fsum(w for _, w in earned) if earned else 0.0

    def marked(self) -> tuple[MarkedStatement, ...]:
        mentions = self.findings.items()
        found = (MarkedStatement(s, *self.marks[f][1:]) for f, own in mentions for s in own)
        return tuple(sorted(found, key=lambda each: each.statement.span))


@dataclass(frozen=True)
class ReportComparison:
    f1: float
    errors: Mapping[str, int]
    """This has a count for each of `ERRORS`."""
    _true: _Side
    _said: _Side

    @property
    def reference(self) -> Sequence[MarkedStatement]:
        return self._true.marked()

    @property
    def candidate(self) -> Sequence[MarkedStatement]:
        return self._said.marked()


@lru_cache(maxsize=64)
def compare_reports(reference: str, candidate: str) -> ReportComparison:
    """Compare a candidate report, or a caption, with the reference by what the two state."""
    true = _Side("reference", "missed", findings_of(reference))
    said = _Side("candidate", "false", findings_of(candidate))
    errors = dict.fromkeys(ERRORS, 0)
    dangerous = _pair_findings(true, said, errors)
    for side, other in ((true, said), (said, true)):
        _match_loosely(side, other)
    dangerous += _mark_the_rest(true, said, errors) + _mark_the_rest(said, true, errors)
    for side, other in ((true, said), (said, true)):
        for each in side.findings:
            side.marks.setdefault(each, (0, "unmatched", f"The {other.name} does not say this."))
    recall, precision = true.share(said), said.share(true)
    f1 = 2 * recall * precision / (recall + precision) if recall and precision else 0.0
    if not true.findings and not said.findings:
        f1 = overlap_f1(terms(candidate), terms(reference))
    return ReportComparison(f1 / (1 + dangerous), errors, true, said)


def _pair_findings(true: _Side, said: _Side, errors: dict[str, int]) -> int:
    """Pair the findings of two reports, and return the number of pairs that contradict."""
    pairs = []
    for ours, theirs in product(true.findings, said.findings):
        if found := paired(ours, theirs):
            pairs.append((prod(each.credit for each in found), ours, theirs, found))
    contradictions = 0
    for credit, ours, theirs, found in sorted(pairs, key=lambda p: (-p[0], p[1].key != p[2].key)):
        if ours in true.marks or theirs in said.marks:
            continue
        reasons = " ".join(each.reason for each in found if each.reason)
        mark: Mark = "partly" if reasons else "matched"
        true.marks[ours] = said.marks[theirs] = credit, mark, reasons or "Both reports say this."
        for kind in {kind for each in found for kind in each.errors}:
            errors[kind] += 1
        contradictions += any(each.contradicts for each in found)
    return contradictions


def _match_loosely(side: _Side, other: _Side) -> None:
    """Mark what has no partner, but is borne out by something that the other report says."""
    own = {each.key for each in side.findings}
    for each in (finding for finding in side.findings if finding not in side.marks):
        # What both reports say word for word tells of nothing elsewhere, nor of anything graver.
        alike = [f for f in other.findings if f.is_absent == each.is_absent]
        telling = (
            f
            for f in alike
            if f.key not in own or (each.site <= f.site and each.is_urgent <= f.is_urgent)
        )
        if credit := max((borne_out(each, f) for f in telling), default=0):
            side.marks[each] = credit, "matched", "Both reports say this."


def _mark_the_rest(side: _Side, other: _Side, errors: dict[str, int]) -> int:
    """Mark the findings that have no partner, and return how many errors are dangerous."""
    is_true = side.name == "reference"
    dangerous = 0
    own = {each.concept.own_words for each in side.findings if each.is_absent}
    denials = [f for f in other.findings if f.is_absent and f.concept.own_words not in own]
    for each in (finding for finding in side.findings if not finding.is_absent):
        opposed = [denial for denial in denials if denies(denial, each)]
        if each in side.marks:
            # A report may describe a nodule, and then deny any other or call the lungs clear.
            opposed = [f for f in opposed if f.heads and "extra" not in f.words]
        for denial in opposed:
            other.marks[denial] = 0, other.fault, f"The {side.name} has this finding."
        is_dangerous = bool(opposed) and each.presence == "present"
        if each not in side.marks and not each.is_remark:
            is_dangerous |= each.is_urgent or any(misstates(each, f) for f in other.findings)
            verb = "denies" if opposed else "does not have"
            side.marks[each] = 0, side.fault, f"The {other.name} {verb} this finding."
            errors["omissions" if is_true else "false_findings"] += 1
        dangerous += is_dangerous
    for each in side.findings:
        if each.change == "resolved" and each not in side.marks:
            side.marks[each] = 0, side.fault, f"The {other.name} does not say that this resolved."
            errors["omitted_comparisons" if is_true else "invented_comparisons"] += 1
    return dangerous
