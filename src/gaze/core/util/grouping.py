"""This module sorts items into groups."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Return the items under their keys, with both in the order in which they first come."""
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def first_fit(items: Iterable[T], fits: Callable[[T, list[T]], bool]) -> list[list[T]]:
    """Return groups, in which each item has joined the first that it fits, or begun a new one."""
    groups: list[list[T]] = []
    for item in items:
        if (group := next((each for each in groups if fits(item, each)), None)) is None:
            groups.append(group := [])
        group.append(item)
    return groups
