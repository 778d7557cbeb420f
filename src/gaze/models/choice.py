"""This module chooses the adapter for a model's name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gaze.core.errors import InputError
from gaze.models.names import CURRENT
from gaze.models.names import DEFAULT_MODEL as DEFAULT_MODEL
from gaze.models.protocol import AdapterProtocol

IN_PROCESS = "hf:"
EMBEDDED = "hf:HuggingFaceTB/SmolVLM-500M-Instruct"
"""A command runs this model when none is named, because it fits on any laptop."""
TOY_WARNING = (
    "This is a tiny model. It shows that GAZE works, but its findings mean nothing medically.\n"
    f"For real work pass --model: {', '.join(CURRENT.values())}, or MedGemma or Qwen3-VL on your "
    "own server."
)


@dataclass
class ModelHandle:
    """This holds an adapter that was given, or makes one at first use and later closes it."""

    make: Callable[[], AdapterProtocol]
    given: AdapterProtocol | None = None
    _made: AdapterProtocol | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelHandle, (self.make, self.given)

    def get(self) -> AdapterProtocol:
        if self.given is not None:
            return self.given
        if self._made is None:
            self._made = self.make()
        return self._made

    def check_key(self) -> None:
        """Raise now if a key is missing. A server's adapter finds out when it makes its client."""
        getattr(self.get(), "client", None)

    async def aclose(self) -> None:
        if self._made is not None:
            await self._made.aclose()


def is_toy(model_name: str) -> bool:
    return any(family in model_name.lower() for family in ("smolvlm", "smollm"))


def adapter_for(
    model_name: str, *reasoning: Any, box_format: str | None = None, **server: Any
) -> AdapterProtocol:
    """Return an adapter. `hf:NAME` runs in this process, and any other name goes to a server."""
    if model_name.startswith(IN_PROCESS):
        from gaze.models.embedded import EmbeddedAdapter

        if given := [name for name, value in server.items() if value]:
            raise InputError(f"{model_name} runs in this process, so it takes no {given[0]}.")
        return EmbeddedAdapter(model_name.removeprefix(IN_PROCESS), box_format=box_format)
    from gaze.models.http import OpenAIAdapter

    return OpenAIAdapter(model_name, *reasoning, **server)
