"""Hugging Face models run in this process. Torch is imported at the first request, not here."""

from gaze.models.embedded.adapter import (
    EMBEDDED_MODEL,
    EmbeddedAdapter,
    HuggingFaceAdapter,
    HuggingFaceVLMAdapter,
    embedded_adapter,
)

__all__ = [
    "EMBEDDED_MODEL",
    "EmbeddedAdapter",
    "HuggingFaceAdapter",
    "HuggingFaceVLMAdapter",
    "embedded_adapter",
]
