"""These adapters reach a model that runs behind a server."""

from gaze.models.http.adapter import OpenAIAdapter
from gaze.models.http.lmstudio import (
    LMStudioAdapter,
    list_lmstudio_model_ids,
    require_lmstudio_model,
)

__all__ = ["LMStudioAdapter", "OpenAIAdapter", "list_lmstudio_model_ids", "require_lmstudio_model"]
