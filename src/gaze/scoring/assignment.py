"""This module pairs up findings. Boxes, lesions and votes differ only in their overlap."""

from collections.abc import Callable, Sequence
from typing import TypeVar

One = TypeVar("One")
Other = TypeVar("Other")


def assign(
    findings: Sequence[One],
    others: Sequence[Other],
    overlap: Callable[[One, Other], float],
    least: float,
    *,
    ranked: bool = True,
) -> dict[int, int]:
    """Pair findings with others that they overlap by at least `least`, and return their indices.

    Each is in one pair at most. Findings that are `ranked` choose in turn, and each takes the best
    partner that is still free. Otherwise the pairs with the most overlap are made first. Of equal
    partners, the earlier one is taken.
    """
    pairs = [
        (at if ranked else 0, -amount, at, partner)
        for at, finding in enumerate(findings)
        for partner, other in enumerate(others)
        if (amount := overlap(finding, other)) >= least
    ]
    partners: dict[int, int] = {}
    for _, _, at, partner in sorted(pairs):
        if at not in partners and partner not in partners.values():
            partners[at] = partner
    return partners
