"""LM Studio is reached through the usual adapter, with its own address and profile."""

import os
from collections.abc import Mapping
from contextlib import aclosing
from typing import Any

from gaze.core.errors import ModelError
from gaze.models.http.adapter import OpenAIAdapter


class LMStudioAdapter(OpenAIAdapter):
    """This adapter reaches a model in LM Studio, at `LMSTUDIO_BASE_URL` or on this machine."""

    supports_multipart_tool_content = False

    def __init__(
        self,
        model_name: str,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float = 300.0,
        *,
        profile: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(
            model_name,
            enable_caching=False,
            base_url=base_url or os.environ.get("LMSTUDIO_BASE_URL") or "http://localhost:1234/v1",
            api_key=api_key or os.environ.get("LMSTUDIO_API_KEY") or "lm-studio",
            profile={"name": "lmstudio", "timeout": timeout, **(profile or {})},
        )


async def list_lmstudio_model_ids(
    base_url: str | None = None, *, api_key: str | None = None, timeout: float = 10.0
) -> list[str]:
    """Return the ids of the models that LM Studio offers."""
    async with aclosing(LMStudioAdapter("", base_url, api_key, timeout)) as adapter:
        return [model["id"] for model in await adapter.list_models()]


async def require_lmstudio_model(
    model_name: str,
    base_url: str | None = None,
    *,
    timeout: float = 10.0,
    health_check: bool = True,
) -> list[str]:
    """Return the ids on offer, or raise `ModelError` if this model is absent or fails."""
    ids = await list_lmstudio_model_ids(base_url, timeout=timeout)
    if model_name not in ids:
        offered = ", ".join(ids) or "none"
        raise ModelError(f"LM Studio has no model {model_name!r}. It has: {offered}.", model_name)
    if health_check:
        once = {"attempts": 1, "empty_means_overflow": False, "timeout": timeout}
        async with aclosing(LMStudioAdapter(model_name, base_url, profile=once)) as adapter:
            await adapter.generate_chat([{"role": "user", "content": "Say OK."}], 1, 0.0)
    return ids
