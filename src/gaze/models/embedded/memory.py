"""What a model has already read: attention caches by prefix, and encoded pictures.

Each position has a *mark*: its token or, within a picture, a digest of the pixels. Every
picture is written with the same placeholder tokens, so tokens alone would mistake one for another.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

Mark: TypeAlias = int | bytes

_CONVERSATIONS = 4
_TILES = 128


@dataclass(eq=False)
class _Conversation:
    marks: list[Mark]
    prompt_length: int
    cache: Any


class Memory:
    """The latest few conversations, so that episodes can take turns without evicting each other."""

    def __init__(self) -> None:
        self._conversations: list[_Conversation] = []
        self._tiles: OrderedDict[bytes, Any] = OrderedDict()

    def recall(self, marks: Sequence[Mark], cache: Any) -> int:
        """Fill an empty cache with the longest known prefix of `marks`, and give its length."""
        matches = [(_shared(marks, each.marks), each) for each in self._conversations]
        shared, best = max(matches, key=lambda match: match[0], default=(0, None))
        # The last position is always run, because its logits choose the first token.
        length = min(shared, len(marks) - 1)
        if best is None or length == 0:
            return 0
        for index, layer in enumerate(best.cache.layers):
            cache.update(layer.keys[..., :length, :], layer.values[..., :length, :], index)
        if shared >= best.prompt_length:  # the same episode, whose new cache replaces this one
            self._conversations.remove(best)
        return length

    def keep(self, marks: list[Mark], prompt_length: int, cache: Any) -> None:
        self._conversations.append(_Conversation(marks, prompt_length, cache))
        del self._conversations[:-_CONVERSATIONS]

    def forget_conversations(self) -> None:
        """They are stale once the language model's weights change."""
        self._conversations.clear()

    def tile(self, digest: bytes, encode: Callable[[], Any]) -> Any:
        """A tile's features, encoded only if they are not already known."""
        self._tiles[digest] = self._tiles.pop(digest) if digest in self._tiles else encode()
        if len(self._tiles) > _TILES:
            self._tiles.popitem(last=False)
        return self._tiles[digest]


def _shared(first: Sequence[Mark], second: Sequence[Mark]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))
