"""This module keeps what a model has already read: attention caches and encoded pictures.

Each position has a *mark*: its token or, within a picture, a digest of the pixels. Every
picture is written with the same placeholder tokens, so tokens alone would mistake one for another.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from cachetools import LRUCache

Mark: TypeAlias = int | bytes


@dataclass(eq=False)
class _Conversation:
    marks: list[Mark]
    prompt_length: int
    cache: Any


class Memory:
    """This keeps the latest few conversations, so that episodes can take turns with one model."""

    def __init__(self) -> None:
        self._conversations: deque[_Conversation] = deque(maxlen=4)
        self._tiles: LRUCache[bytes, Any] = LRUCache(maxsize=128)

    def recall(self, marks: Sequence[Mark], cache: Any) -> int:
        """Fill an empty cache with the longest known prefix of `marks`, and return its length."""
        matches = [(_shared(marks, each.marks), each) for each in self._conversations]
        shared, best = max(matches, key=lambda match: match[0], default=(0, None))
        # The last position is always run, because its logits choose the first token.
        length = min(shared, len(marks) - 1)
        if best is None or length == 0:
            return 0
        for index, layer in enumerate(best.cache.layers):
            cache.update(layer.keys[..., :length, :], layer.values[..., :length, :], index)
        if shared >= best.prompt_length:  # it is the same episode, so its old cache can go
            self._conversations.remove(best)
        return length

    def keep(self, marks: list[Mark], prompt_length: int, cache: Any) -> None:
        self._conversations.append(_Conversation(marks, prompt_length, cache))

    def forget_conversations(self) -> None:
        """Drop the attention caches, which are stale once the language model's weights change."""
        self._conversations.clear()

    def tile(self, digest: bytes, encode: Callable[[], Any]) -> Any:
        """Return a tile's features, encoding it only if they are not already known."""
        if digest not in self._tiles:
            self._tiles[digest] = encode()
        return self._tiles[digest]


def _shared(first: Sequence[Mark], second: Sequence[Mark]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))
