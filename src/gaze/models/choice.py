"""From a model's name to its adapter."""

from __future__ import annotations

from typing import Any

from gaze.exceptions import InputError
from gaze.models.protocol import AdapterProtocol

IN_PROCESS = "hf:"
EMBEDDED = "hf:HuggingFaceTB/SmolVLM-500M-Instruct"
"""What a command runs when no model is named, because it fits on any laptop."""
TOY_WARNING = (
    "This is a tiny model. It proves the plumbing, and its findings mean nothing medically.\n"
    "For real work pass --model: a current Gemini, GPT or Claude, or MedGemma or Qwen3-VL on your "
    "own server."
)


def is_toy(model_name: str) -> bool:
    return any(family in model_name.lower() for family in ("smolvlm", "smollm"))


def adapter_for(model_name: str, *reasoning: Any, **server: Any) -> AdapterProtocol:
    """`hf:ORG/NAME` and `hf:FOLDER` run in this process. Any other name is sent to a server."""
    if model_name.startswith(IN_PROCESS):
        from gaze.models.embedded import embedded_adapter

        if given := [name for name, value in server.items() if value]:
            raise InputError(f"{model_name} runs in this process, so it takes no {given[0]}.")
        return embedded_adapter(model_name)
    from gaze.models.http import OpenAIAdapter

    return OpenAIAdapter(model_name, *reasoning, **server)
