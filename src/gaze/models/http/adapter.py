"""The adapter for OpenAI, and for every server that speaks its Chat Completions."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from gaze._util.values import Json, thaw
from gaze.exceptions import APIError
from gaze.messages import ChatRequest, ToolChoice
from gaze.models.http.client import ModelClient
from gaze.models.http.endpoint import find_endpoint
from gaze.models.http.profile_changes import change_for
from gaze.models.http.replies import read_reply, streamed_text
from gaze.models.http.requests import request_body
from gaze.models.profiles import Profile, ProfileLike, profile_for
from gaze.models.protocol import Generation

_PATH = "chat/completions"


class OpenAIAdapter:
    """A model behind a server. The URL chooses the provider; `model_name` does not."""

    supports_multipart_tool_content = True
    profile: Profile

    def __init__(
        self,
        model_name: str,
        reasoning_enabled: bool = False,
        reasoning_effort: str = "high",
        enable_caching: bool = True,
        base_url: str | None = None,
        *,
        api_key: str | None = None,
        profile: ProfileLike = None,
    ) -> None:
        self.model_name = model_name
        self.reasoning_enabled = reasoning_enabled
        self.reasoning_effort = reasoning_effort
        self.enable_caching = enable_caching
        self._find_endpoint = partial(find_endpoint, model_name, base_url, api_key)
        self._wanted = profile
        self._client: ModelClient | None = None
        self._locate()

    @property
    def client(self) -> ModelClient:
        """The connection, made at first use. Raises `ModelError` if a key is missing."""
        if self._client is None:
            if self._endpoint.missing:  # the key may have been set since
                self._locate()
            self._client = ModelClient(self._endpoint, self.model_name)
        return self._client

    async def generate_chat(
        self,
        messages: list[Json],
        max_tokens: int,
        temperature: float,
        tools: list[Json] | None = None,
        response_format: Json | None = None,
        stream: bool = False,
        seed: int | None = None,
        tool_choice: ToolChoice = "auto",
    ) -> Generation | AsyncIterator[str]:
        client, request = self.client, ChatRequest(messages, tools, tool_choice, response_format)
        body_for = partial(self._body, request, max_tokens, temperature, seed)
        if stream:
            return self._stream(client, body_for)
        notes = []
        while True:
            profile = self.profile
            read = partial(read_reply, request=request, profile=profile)
            try:
                (text, calls, log), retried = await client.call(
                    _PATH, body_for(profile), profile, read
                )
            except APIError as error:
                notes.append(self._change_profile(error, profile))
                continue
            return text, calls, replace(log, repairs=(*notes, *retried, *log.repairs))

    async def list_models(self) -> list[Json]:
        data, _ = await self.client.call("models", None, replace(self.profile, attempts=2), dict)
        listed = data.get("data")
        return [
            {"id": str(each["id"]), "object": each.get("object", "model")}
            for each in (listed if isinstance(listed, list) else ())
            if isinstance(each, dict) and "id" in each
        ]

    async def aclose(self) -> None:
        if self._client is not None:
            await self._client.aclose()

    async def _stream(
        self, client: ModelClient, body_for: Callable[[Profile], Json]
    ) -> AsyncIterator[str]:
        begun = False
        while True:
            profile = self.profile
            body = {**body_for(profile), "stream": True}
            try:
                async with aclosing(client.events(_PATH, body, profile)) as events:
                    async for event in events:
                        if text := streamed_text(event):
                            begun = True
                            yield text
                return
            except APIError as error:
                if begun:
                    raise
                self._change_profile(error, profile)

    def _change_profile(self, error: APIError, profile: Profile) -> str:
        """Change the profile as a refusal asks, and say how. Raises any other error."""
        if (change := change_for(error, profile)) is None:
            raise error
        self.profile = replace(self.profile, **change)
        return f"the server refused the request, so the profile now has {change}"

    def _locate(self) -> None:
        self._endpoint = self._find_endpoint()
        self.base_url = self._endpoint.url
        self.profile = profile_for(self.model_name, self.base_url, self._wanted)

    def _body(
        self,
        request: ChatRequest,
        limit: int,
        temperature: float,
        seed: int | None,
        profile: Profile,
    ) -> Json:
        effort = self.reasoning_effort if self.reasoning_enabled else None
        body = {
            "model": self.model_name.removeprefix(profile.model_prefix),
            profile.token_limit: limit,
        }
        extras: Json = request_body(request, profile, effort)
        if profile.sends_temperature:
            extras["temperature"] = temperature
        if profile.sends_seed and seed is not None:
            extras["seed"] = seed
        if profile.cache_control and self.enable_caching:
            extras["cache_control"] = {"type": "ephemeral"}
        return {**body, **extras, **thaw(profile.extra_body)}
