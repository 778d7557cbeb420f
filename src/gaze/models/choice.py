"""From a model's name to its adapter."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gaze.exceptions import InputError
from gaze.models.names import CURRENT
from gaze.models.names import DEFAULT_MODEL as DEFAULT_MODEL
from gaze.models.protocol import AdapterProtocol

IN_PROCESS = "hf:"
EMBEDDED = "hf:HuggingFaceTB/SmolVLM-500M-Instruct"
"""What a command runs when no model is named, because it fits on any laptop."""
TOY_WARNING = (
    "This is a tiny model. It proves the plumbing, and its findings mean nothing medically.\n"
    f"For real work pass --model: {', '.join(CURRENT.values())}, or MedGemma or Qwen3-VL on your "
    "own server."
)


@dataclass
class ModelHandle:
    """An adapter that was given, or one that is made at first use and then closed here."""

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
        """A server's adapter makes its client at first use, and only then misses its key."""
        getattr(self.get(), "client", None)

    async def aclose(self) -> None:
        if self._made is not None:
            await self._made.aclose()


def is_toy(model_name: str) -> bool:
    return any(family in model_name.lower() for family in ("smolvlm", "smollm"))


def adapter_for(
    model_name: str, *reasoning: Any, box_format: str | None = None, **server: Any
) -> AdapterProtocol:
    """`hf:ORG/NAME` and `hf:FOLDER` run in this process. Any other name is sent to a server."""
    if model_name.startswith(IN_PROCESS):
        from gaze.models.embedded import embedded_adapter

        if given := [name for name, value in server.items() if value]:
            raise InputError(f"{model_name} runs in this process, so it takes no {given[0]}.")
        return embedded_adapter(model_name, box_format=box_format)  # its grammar writes the boxes
    from gaze.models.http import OpenAIAdapter

    return OpenAIAdapter(model_name, *reasoning, **server)
