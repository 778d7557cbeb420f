"""Hugging Face models run in this process. Torch is imported at the first request, not here."""

from gaze.models.embedded.adapter import (
    EmbeddedAdapter,
    HuggingFaceAdapter,
    HuggingFaceVLMAdapter,
    embedded_adapter,
)

__all__ = [
    "EmbeddedAdapter",
    "HuggingFaceAdapter",
    "HuggingFaceVLMAdapter",
    "embedded_adapter",
]
