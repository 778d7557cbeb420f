"""This is Anthropic's Messages API."""

from gaze.core.util.values import Json, without
from gaze.models.http.dialects import common
from gaze.models.http.dialects.common import Asked, given
from gaze.models.http.replies import NATIVE_PARTS, object_in, objects_in, text_in, value_at
from gaze.models.messages import DROPPED, parts_of, text_part
from gaze.models.profiles import Profile

_VERSION = "2023-06-01"
_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_LEAST_BUDGET = 1024
_THOUGHTS = ("thinking", "redacted_thinking")


def path(model: str, stream: bool) -> str:
    return "messages"


def headers(key: str | None, body: Json) -> dict[str, str]:
    beta = _BINDING_BETA if "block_binding" in object_in(body.get("thinking")) else None
    return given({"x-api-key": key or None, "anthropic-version": _VERSION, "anthropic-beta": beta})


def encode(fitted: Json, asked: Asked, profile: Profile) -> Json:
    turns = _turns(fitted["messages"], profile)
    thinking = _thinking(asked, profile)
    wanted = fitted.get("response_format", {}).get("json_schema")
    output = {
        "effort": asked.effort if thinking == {"type": "adaptive"} else None,
        "format": wanted and {"type": "json_schema", "schema": wanted["schema"]},
    }
    if not profile.thinking_budget and _thoughts_lost_their_prefix(fitted["messages"], turns):
        binding = {"prefix_mismatch_behavior": "drop_block"}
        thinking = {"type": "adaptive", "block_binding": binding}
    if thinking and asked.effort and profile.asks_for_thoughts:
        thinking["display"] = "summarized"
    forced = None if thinking or not profile.forced_calls else {"type": "any"}
    choices = {"none": {"type": "none"}, "required": forced}
    tools = [
        {"name": f["name"], "description": f["description"], "input_schema": f["parameters"]}
        for f in common.functions_in(fitted)
    ]
    body = {
        "model": asked.model,
        "max_tokens": asked.max_tokens,
        "system": common.system_text(fitted["messages"]) or None,
        "messages": turns,
        "tools": tools or None,
        "tool_choice": choices.get(fitted.get("tool_choice", "auto")),
        "thinking": thinking,
        "output_config": given(output) or None,
        "cache_control": {"type": "ephemeral"} if profile.cache_control and asked.caching else None,
        "stream": asked.stream or None,
    }
    return given(body) | asked.sampling(profile.sends_temperature and not thinking, False)


def decode(data: Json) -> Json:
    if not isinstance(data.get("content"), list) or not data.get("stop_reason"):
        raise common.no_reply(data)
    blocks, reason = objects_in(data["content"]), str(data["stop_reason"])
    common.check_ending("anthropic", reason)
    message: Json = {
        "content": text_in(blocks),
        "reasoning_content": "\n".join(filter(None, (text_in(b.get("thinking")) for b in blocks))),
        "tool_calls": [
            common.chat_call(block.get("id"), block.get("name"), block.get("input"))
            for block in filter(_is_call, blocks)
        ],
        NATIVE_PARTS: {"anthropic": [without(b, "input") for b in blocks if _can_resend(b)]},
    }
    if reason == "max_tokens" and blocks and _is_call(blocks[-1]):
        # A cut-off call arrives as a whole object with fields missing, so it is marked as cut.
        message["tool_calls"][-1]["function"]["arguments"] = "{"
    if reason == "refusal":
        message["refusal"] = value_at(data, "stop_details.explanation")
    finish = common.FIELDS["anthropic"]["finish_reasons"].get(reason, reason)
    return common.completion(data, "anthropic", message, finish)


def streamed(event: Json) -> tuple[str, bool]:
    common.check_ending("anthropic", text_in(value_at(event, "delta.stop_reason")))
    return text_in(value_at(event, "delta.text")), event.get("type") == "message_stop"


def _thinking(asked: Asked, profile: Profile) -> Json | None:
    if not (asked.effort and profile.effort_field):
        return None
    if not profile.thinking_budget:
        return {"type": "adaptive"}
    budget = max(asked.thinking_budget, _LEAST_BUDGET)
    return {"type": "enabled", "budget_tokens": budget} if budget < asked.max_tokens else None


def _thoughts_lost_their_prefix(messages: list[Json], turns: list[Json]) -> bool:
    """Newer models refuse a thought once a picture before it is gone, unless told to skip it."""
    dropped = any(part.get("text") == DROPPED for each in messages for part in parts_of(each))
    return dropped and any(b["type"] in _THOUGHTS for turn in turns for b in turn["content"])


def _turns(messages: list[Json], profile: Profile) -> list[Json]:
    """Return the turns. The results of one turn's calls and what follows are one user turn."""
    turns: list[Json] = []
    for message in (each for each in messages if each["role"] not in common.SYSTEM_ROLES):
        role, blocks = "user", _blocks(message, profile)
        if message["role"] == "assistant":
            role, blocks = "assistant", _assistant_blocks(message, blocks)
        elif message["role"] == "tool":
            call_id = message["tool_call_id"]
            blocks = [{"type": "tool_result", "tool_use_id": call_id, "content": blocks}]
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": []})
        turns[-1]["content"] += blocks
    return [turn | {"content": turn["content"] or [text_part("(no text)")]} for turn in turns]


def _assistant_blocks(message: Json, written: list[Json]) -> list[Json]:
    blocks = common.parts_to_resend(message, "anthropic", _is_call, _call)
    if any(block["type"] == "text" for block in blocks):
        return blocks
    first_call = next((at for at, block in enumerate(blocks) if _is_call(block)), len(blocks))
    return blocks[:first_call] + written + blocks[first_call:]


def _blocks(message: Json, profile: Profile) -> list[Json]:
    """Return a message's blocks, without blank text, which the API refuses."""
    return [
        text_part(part["text"]) if part.get("type") == "text" else _picture(part, profile)
        for part in parts_of(message)
        if part.get("type") != "text" or part["text"].strip()
    ]


def _picture(part: Json, profile: Profile) -> Json:
    source = {"type": "url", "url": (url := common.url_of(part))}
    if inline := common.base64_in(url):
        source = {"type": "base64", "media_type": inline[0], "data": inline[1]}
    exact = {"oversized_image": "error"} if profile.forbids_resizing else None
    return given({"type": "image", "source": source, "transformations": exact})


def _is_call(block: Json) -> bool:
    return block.get("type") == "tool_use"


def _call(block: Json, call: Json) -> Json:
    named = {"type": "tool_use", "id": call["id"], "name": call["function"]["name"]}
    return {**block, **named, "input": common.arguments_of(call)}


def _can_resend(block: Json) -> bool:
    if block.get("type") == "text":
        return bool(text_in(block.get("text")).strip())
    if block.get("type") == "thinking":  # one that was cut off has no signature
        return bool(block.get("signature"))
    return block.get("type") in ("redacted_thinking", "tool_use")
