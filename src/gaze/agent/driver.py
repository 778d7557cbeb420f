"""Stepping a rollout with the replies of an adapter."""

from __future__ import annotations

import inspect
from dataclasses import replace
from typing import Any

from gaze.agent.result import AgenticResult
from gaze.agent.rollout import Rollout
from gaze.exceptions import ContextOverflowError, ModelError
from gaze.messages import ANY_OBJECT, ChatReply, ChatRequest
from gaze.models.profiles import Profile
from gaze.models.protocol import AdapterProtocol
from gaze.types import GenerationLog, RunConfig

_OVERFLOW_ADVICE = (
    "Every picture but the scan has been dropped. Give the model a longer context, or lower "
    "max_encode_dimension or max_tokens."
)


def profile_of(adapter: object) -> Profile | None:
    profile = getattr(adapter, "profile", None)
    return profile if isinstance(profile, Profile) else None


async def drive(rollout: Rollout, adapter: AdapterProtocol, settings: RunConfig) -> AgenticResult:
    """Run to the end. Whatever stops the episode, its trace is closed first."""
    try:
        keywords = _further_keywords(adapter)
        while True:
            try:
                reply = await _ask(adapter, keywords, rollout.request, settings)
            except ContextOverflowError as error:
                if rollout.make_room():
                    continue
                message = f"{error} {_OVERFLOW_ADVICE}"
                raise ContextOverflowError(message, error.model_name, error.status_code) from None
            outcome = await rollout.step(reply)
            if isinstance(outcome, AgenticResult):
                return replace(outcome, run_config=settings)
            if not isinstance(outcome, ChatRequest):
                raise outcome
    except BaseException as error:
        rollout.abort(error)
        raise


async def _ask(
    adapter: AdapterProtocol, keywords: set[str], request: ChatRequest, settings: RunConfig
) -> ChatReply:
    offer: dict[str, Any] = {"tools": request.tools, "response_format": request.response_format}
    if "views" in keywords:
        offer["views"] = request.views
    if "tool_choice" in keywords:
        offer["tool_choice"] = request.tool_choice
    else:
        offer["tools" if request.tool_choice == "none" else "response_format"] = None
        if request.response_format == ANY_OBJECT:
            offer["response_format"] = None
    generated = await adapter.generate_chat(
        messages=request.messages,
        max_tokens=settings.max_tokens,
        temperature=settings.temperature,
        seed=settings.seed,
        **offer,
    )
    match generated:
        case (str() | None as text, list() | tuple() | None as calls, GenerationLog() as log):
            return ChatReply(text or "", calls or (), log)
    kind = type(adapter).__name__
    message = f"{kind}.generate_chat must return (text, calls, GenerationLog)."
    raise ModelError(message, settings.model_name)


def _further_keywords(adapter: AdapterProtocol) -> set[str]:
    """A subclass may inherit a profile, yet override `generate_chat` with the plain signature."""
    if profile_of(adapter) is None:
        return set()
    own = inspect.signature(adapter.generate_chat).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in own.values()):
        return set(own)
    inherited = filter(None, (vars(kind).get("generate_chat") for kind in type(adapter).__mro__))
    return {"tool_choice"}.union(*(inspect.signature(each).parameters for each in inherited))
