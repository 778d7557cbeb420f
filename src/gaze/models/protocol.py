"""This module says what the loop needs of a model."""

from collections.abc import AsyncIterator
from typing import Protocol, TypeAlias, runtime_checkable

from gaze.core.types import GenerationLog
from gaze.core.util.values import Json

Generation: TypeAlias = tuple[str, list[Json] | None, GenerationLog]
"""This is a reply's text, its calls (each with `id`, `name` and `arguments`) and its log."""


@runtime_checkable
class AdapterProtocol(Protocol):
    """An adapter is anything that can continue a Chat Completions conversation.

    A plain adapter is given either `tools` or `response_format`, never both. One that has a
    `profile` attribute and takes a `tool_choice` keyword is given all three on every turn, and
    sends what its server can take.
    """

    supports_multipart_tool_content: bool
    """If true, a plain adapter gets pictures inside tool messages, and otherwise after them."""

    async def generate_chat(
        self,
        messages: list[Json],
        max_tokens: int,
        temperature: float,
        tools: list[Json] | None = None,
        response_format: Json | None = None,
        stream: bool = False,
        seed: int | None = None,
    ) -> Generation | AsyncIterator[str]: ...

    async def aclose(self) -> None: ...
