"""One adapter serves every model behind a server, in whichever API that server speaks."""

import re
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from gaze.core.errors import APIError, ContextOverflowError, FatalAPIError, FilteredError
from gaze.core.types import GenerationLog, Usage
from gaze.core.util.values import Json, thaw
from gaze.models.http.client import ModelClient
from gaze.models.http.dialects import DIALECTS
from gaze.models.http.dialects.common import FIELDS, Asked, settings_in, usage_of
from gaze.models.http.endpoint import deployment_in, find_endpoint
from gaze.models.http.faults import FaultError, Kind, asks_for_responses, changes_for, lower_limit
from gaze.models.http.prices import listed_cost, profile_cost
from gaze.models.http.replies import log_of, objects_in, read_reply
from gaze.models.http.requests import request_body
from gaze.models.messages import ChatRequest, ToolChoice
from gaze.models.profiles import Profile, ProfileLike, own_fields, profile_for
from gaze.models.protocol import Generation
from gaze.models.unsent import unsent, warn_once

_IS_OLLAMA = "the server is Ollama, whose Chat Completions silently cuts a long conversation"
_BEHIND_A_GATEWAY = "If a gateway stands before Ollama and bars /api/chat, use --api chat."
_MAY_CUT = "In this API Ollama silently drops the messages that exceed OLLAMA_CONTEXT_LENGTH."


class OpenAIAdapter:
    """This adapter reaches a model at `base_url`, or else at its maker or through OpenRouter."""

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
        api: str | None = None,
    ) -> None:
        self.model_name = model_name
        self.reasoning_enabled = reasoning_enabled
        self.reasoning_effort = reasoning_effort
        self.enable_caching = enable_caching
        self._find_endpoint = partial(find_endpoint, model_name, base_url, api_key)
        own = own_fields(profile, api)
        self._api: str | None = own.get("api")
        self._wanted = Profile(**own) if isinstance(profile, Profile) else own
        self._client: ModelClient | None = None
        self._locate()

    @property
    def client(self) -> ModelClient:
        """This is the connection, made at first use. It raises `ModelError` if a key is missing."""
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
        effort = self.reasoning_effort if self.reasoning_enabled else None
        bare_name = self.model_name.removeprefix(self.profile.model_prefix)
        name = deployment_in(self.base_url) or bare_name
        wanted = Asked(name, max_tokens, temperature, seed, effort, self.enable_caching, stream)
        if stream:
            return self._stream(client, request, wanted)
        asked, notes, failed = wanted, list[str](), Usage()
        while True:
            profile, faults = self.profile, list[FaultError]()
            path, body = _encode(request, asked, profile)
            read = partial(self._decode, request=request, body=body, profile=profile)
            try:
                (text, calls, log), retried = await client.call(path, body, profile, read, faults)
            except APIError as error:
                error.usage = failed = failed + self._paid_for(faults, profile)
                if isinstance(error, FilteredError) and error.status_code == 200:
                    return str(error), None, GenerationLog(0, 0, "content_filter").after(failed)
                asked = self._adjust(error, request, asked, profile, notes)
                continue
            sent, warnings = self._account(wanted, body, profile)
            cost, repairs = self._cost(log, profile), (*notes, *retried, *log.repairs)
            log = replace(log, cost=cost, repairs=repairs, sent=sent, warnings=warnings)
            if faults or notes:
                log = log.after(failed + self._paid_for(faults, profile))
            return text, calls, log

    async def list_models(self) -> list[Json]:
        data, _ = await self.client.call("models", None, replace(self.profile, attempts=2), dict)
        return [
            {"id": str(name), "object": each.get("object", "model")}
            for each in objects_in(data.get("data") or data.get("models"))
            if (name := each.get("name" if self.profile.api == "gemini" else "id")) is not None
        ]

    async def aclose(self) -> None:
        if self._client is not None:
            await self._client.aclose()

    async def _stream(
        self, client: ModelClient, request: ChatRequest, wanted: Asked
    ) -> AsyncIterator[str]:
        asked, begun = wanted, False
        while True:
            profile = self.profile
            path, body = _encode(request, asked, profile)
            self._account(wanted, body, profile)
            try:
                async with aclosing(client.stream(path, body, profile)) as pieces:
                    async for text in pieces:
                        if text:
                            begun = True
                            yield text
                return
            except APIError as error:
                if begun:
                    raise
                asked = self._adjust(error, request, asked, profile, [])

    def _decode(self, data: Json, request: ChatRequest, body: Json, profile: Profile) -> Generation:
        may_switch = profile.api == "chat" and not self._api
        if may_switch and data.get("system_fingerprint") == "fp_ollama":
            raise FaultError(Kind.REFUSED, _IS_OLLAMA)
        text, calls, log = read_reply(DIALECTS[profile.api].decode(data), request, profile)
        is_cut = profile.api == "ollama" and log.finish_reason == "length"
        if is_cut and log.completion_tokens < settings_in(body, "ollama")["max_tokens"]:
            raise FaultError(Kind.OVERFLOW, "the context filled up before the reply ended.", 200)
        return text, calls, log

    def _adjust(
        self, error: APIError, request: ChatRequest, asked: Asked, used: Profile, notes: list[str]
    ) -> Asked:
        """Change the limit or the profile as a refusal asks and note how, or raise the error.

        A change is made only if it alters the request, so none that was refused is sent again.
        """
        if limit := lower_limit(error, asked.max_tokens):
            notes.append(f"the server had room for only {limit} tokens of reply")
            return replace(asked, max_tokens=limit)
        needs_responses = used.api == "chat" and asks_for_responses(error)
        if needs_responses and self._endpoint.server in ("openai", "azure") and not self._api:
            self.profile = profile_for(self.model_name, used.name, self._wanted, "responses")
            notes.append("the server asked for the Responses API, so the profile now has that")
            return asked
        if used.api == "chat" and str(error).endswith(_IS_OLLAMA) and not self._api:
            self.profile = profile_for(self.model_name, "ollama", self._wanted, "ollama")
            notes.append(f"{_IS_OLLAMA}, so the profile now has its own API")
            return asked
        # A gateway may pass on only /v1. Ollama's own 404 quotes the name of a model it lacks.
        is_barred = isinstance(error, FatalAPIError) and not re.search("model ['\"]", str(error))
        if used.api == "ollama" != self._api and is_barred and error.status_code:
            self._api, self.profile = "chat", replace(self.profile, api="chat")
            notes.append("Ollama's own API was refused, so the profile now has Chat Completions")
            return asked
        refused = _encode(request, asked, used)
        for change in changes_for(error):
            if _encode(request, asked, replace(used, **change)) != refused:
                self.profile = replace(self.profile, **change)
                notes.append(f"the server refused the request, so the profile now has {change}")
                return asked
        if needs_responses or (used.tools_need_no_effort and "'none'" in str(error)):
            message = f"{error} This model needs the Responses API: use --api responses."
            raise FatalAPIError(message, self.model_name, error.status_code) from None
        if isinstance(error, ContextOverflowError) and used.api in FIELDS["overflow_advice"]:
            error.args = (f"{str(error).rstrip('.')}. {FIELDS['overflow_advice'][used.api]}",)
        elif used.api == "ollama" != self._api and type(error) is APIError and error.status_code:
            error.args = (f"{str(error).rstrip('.')}. {_BEHIND_A_GATEWAY}",)
        raise error

    def _paid_for(self, faults: list[FaultError], profile: Profile) -> Usage:
        """Return the usage of the tries that failed. A reply that is discarded is still billed."""
        usage = Usage(unanswered=sum(fault.unanswered for fault in faults))
        for log in (log_of(usage_of(fault.reply, profile.api)) for fault in faults):
            usage += replace(log, cost=self._cost(log, profile)) if log.tokens else Usage()
        return usage

    def _cost(self, log: GenerationLog, profile: Profile) -> float | None:
        cost = profile_cost(log, profile) if log.cost is None else log.cost
        return listed_cost(log, self.model_name, self.base_url, profile) if cost is None else cost

    def _account(self, wanted: Asked, body: Json, profile: Profile) -> tuple[Json, list[str]]:
        """Return the settings that a request carries, and warn of each that it does not."""
        sent = settings_in(body, profile.api)
        settings = {n: getattr(wanted, n) for n in ("max_tokens", "temperature", "seed", "effort")}
        warnings = unsent(self.model_name, settings, sent)
        warnings += [_MAY_CUT] if profile.name == "ollama" != profile.api else []
        for warning in warnings:
            warn_once(warning)
        return {"api": profile.api, "model": body.get("model", wanted.model), **sent}, warnings

    def _locate(self) -> None:
        self._endpoint = endpoint = self._find_endpoint(self._api)
        self.base_url = endpoint.url
        self.profile = profile_for(self.model_name, endpoint.server, self._wanted, endpoint.api)


def _encode(request: ChatRequest, asked: Asked, profile: Profile) -> tuple[str, Json]:
    dialect = DIALECTS[profile.api]
    body = dialect.encode(request_body(request, profile), asked, profile)
    for name, value in thaw(profile.extra_body).items():
        # The makers' own APIs group their settings, so an extra setting is added to its group.
        is_group = isinstance(body.get(name), dict) and isinstance(value, dict)
        body[name] = body[name] | value if is_group and profile.api != "chat" else value
    return dialect.path(asked.model, asked.stream), body
