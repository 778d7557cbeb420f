"""This module merges a report's statements into findings."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, reduce

from gaze.core.util.grouping import grouped
from gaze.scoring.text.findings import Finding, differences, finding_of, likeness
from gaze.scoring.text.statements import Statement, read_statements
from gaze.scoring.text.tables import read_table
from gaze.scoring.text.words import vocabulary

_MEASURED = vocabulary(read_table("findings")["measured"])
_MOST_COMPARED = 30
"""Merging looks at this many findings, of this many details at most, so it takes linear time."""


@lru_cache(maxsize=256)
def findings_of(text: str) -> Mapping[Finding, Sequence[Statement]]:
    """Return a text's findings, each with its mentions. Their order makes no difference."""
    mentions = grouped(read_statements(text), lambda each: finding_of(each.concept, each.presence))

    def merged(old: Finding, new: Finding) -> Finding:
        both, statements = old.taking_in(new), mentions.pop(old, [])
        statements += mentions.pop(new, []) + mentions.get(both, [])
        mentions[both] = statements
        return both

    by_name: dict[object, list[Finding]] = {}
    for new in sorted(mentions, key=lambda f: (-len(f.concept.own_words), f.key)):
        name = new.spelled or new.heads or new.qualities
        found = by_name.setdefault(new if new.is_remark else (name, new.is_absent), [])
        for at, old in enumerate(found[:_MOST_COMPARED]):
            if len(old.concept.details) < _MOST_COMPARED and _is_same(old, new):
                found[at] = merged(old, new)
                break
        else:
            found.append(new)
    findings = _with_measures([each for found in by_name.values() for each in found], merged)
    return {each: mentions.get(each, ()) for each in findings}


def _with_measures(
    findings: list[Finding], merged: Callable[[Finding, Finding], Finding]
) -> list[Finding]:
    """Give "it measures 5 mm" or "it has grown" to its finding, if only one can be meant."""
    present = [each for each in findings if not each.is_absent]
    bare = (f for f in present if not (f.site or f.side or f.qualities or f.heads))
    loose = [f for f in bare if f.size_mm or f.change]
    hosts = [f for f in present if f.heads & _MEASURED] or [f for f in present if not f.is_remark]
    if len(hosts) != 1 or len(loose) > 2 or sum(bool(f.size_mm) for f in hosts + loose) > 1:
        return findings
    others = (each for each in findings if each not in hosts + loose)
    return [reduce(merged, loose, hosts[0]), *others]


def _is_same(one: Finding, other: Finding) -> bool:
    """Return whether two mentions are of one finding."""
    if one.size_mm and other.size_mm and not set(other.size_mm) <= set(one.size_mm):
        return False
    if {one.side, other.side} == {"left", "right"}:
        ours, theirs = (each.concept.all_words - {"left", "right"} for each in (one, other))
        return ours == theirs
    is_wrong = any("wrong" in error for each in differences(one, other) for error in each.errors)
    changes = {one.change, other.change} - {None}
    return bool(likeness(one, other)) and not is_wrong and len(changes) < 2
