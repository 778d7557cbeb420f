"""These adapters run Hugging Face models in this process. Torch loads at the first request."""

from gaze.models.embedded.adapter import EmbeddedAdapter, HuggingFaceAdapter, HuggingFaceVLMAdapter

__all__ = ["EmbeddedAdapter", "HuggingFaceAdapter", "HuggingFaceVLMAdapter"]
