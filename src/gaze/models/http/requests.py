"""This module fits a request to what a profile says that the server takes."""

import re
from collections.abc import Iterator
from functools import lru_cache

from gaze.core.schema.strict import basic_schema, closed_schema, strict_schema
from gaze.core.schema.walk import map_schema, unwrap
from gaze.core.util.values import Json, dumps, loads, without
from gaze.models.envelope import envelope_messages, envelope_schema
from gaze.models.messages import ChatRequest
from gaze.models.profiles import Profile

_OWN_FORMATS = ("box", "point", "view-box")


def request_body(request: ChatRequest, profile: Profile) -> Json:
    """Return the messages, tools and schema of a request, in Chat Completions form."""
    if request.tools and not profile.native_tools:
        request = _enveloped(request)
    messages = request.messages if profile.user_after_tool else list(_bridged(request.messages))
    if not profile.resends_reasoning:
        messages = [without(message, "reasoning") for message in messages]
    body: Json = {"messages": messages}
    callable_now = bool(request.tools) and request.tool_choice != "none"
    if request.tools and (callable_now or (profile.tools_on_last_turn and profile.tool_choice)):
        body["tools"] = _plain_tools(dumps(request.tools))
        if profile.tool_choice and request.tool_choice != "auto":
            body["tool_choice"] = request.tool_choice
    schema_allowed = profile.schema != "none" and (profile.schema_with_tools or not callable_now)
    if schema_allowed and (wanted := _response_format(request.response_format, profile)):
        body["response_format"] = wanted
    return body


def _enveloped(request: ChatRequest) -> ChatRequest:
    wanted = request.response_format or {}
    answer = unwrap(wanted) if "json_schema" in wanted else None
    schema = envelope_schema(request.tools, answer, request.tool_choice)
    wrapper = {"name": "reply", "strict": False, "schema": schema}
    messages = envelope_messages(request.messages, request.tools, detailed=True)
    return ChatRequest(messages, None, "none", {"type": "json_schema", "json_schema": wrapper})


def _bridged(messages: list[Json]) -> Iterator[Json]:
    for index, message in enumerate(messages):
        if index and (messages[index - 1]["role"], message["role"]) == ("tool", "user"):
            yield {"role": "assistant", "content": "I have the results."}
        yield message


def _response_format(wanted: Json | None, profile: Profile) -> Json | None:
    if not wanted or "json_schema" not in wanted:
        return wanted if profile.json_object else None
    return _fitted_schema(dumps(wanted["json_schema"]), profile.schema)


@lru_cache(maxsize=64)
def _fitted_schema(wanted: bytes, rules: str) -> Json | None:
    """Fit a schema to the rules. A server refuses one marked strict that breaks OpenAI's rules."""
    wrapper = loads(wanted)
    wrapper["name"] = re.sub(r"[^\w-]", "_", str(wrapper.get("name") or "answer"), flags=re.A)[:64]
    wrapper["schema"] = map_schema(wrapper.get("schema", {}), _without_own_format)
    if rules == "closed":
        if (closed := closed_schema(wrapper["schema"])) is None:
            return None
        wrapper["schema"] = closed
    elif rules == "basic":
        wrapper["schema"] = basic_schema(wrapper["schema"])
    elif wrapper.get("strict"):
        strict = strict_schema(wrapper["schema"])
        usable = strict is not None and (rules == "strict" or strict == wrapper["schema"])
        wrapper |= {"schema": strict} if usable else {"strict": False}
    return {"type": "json_schema", "json_schema": wrapper}


@lru_cache(maxsize=64)
def _plain_tools(tools: bytes) -> list[Json]:
    """Return the tools without GAZE's own formats. Every turn lists the same, so it is cached."""
    plain: list[Json] = loads(tools)
    for function in (tool.get("function", {}) for tool in plain):
        if "parameters" in function:
            function["parameters"] = map_schema(function["parameters"], _without_own_format)
    return plain


def _without_own_format(node: Json) -> Json:
    """Remove a `format` of GAZE's own, because strict servers refuse one that they do not know."""
    return without(node, "format") if node.get("format") in _OWN_FORMATS else node
