"""This is OpenAI's Responses API. Nothing is stored there, so a request holds all the history."""

import hashlib
from collections.abc import Iterator

from gaze.core.util.values import Json, dumps, without
from gaze.models.http.dialects import common
from gaze.models.http.dialects.common import Asked
from gaze.models.http.replies import NATIVE_PARTS, objects_in, text_in, value_at
from gaze.models.messages import parts_of, text_of
from gaze.models.profiles import Profile

_ENDS = ("response.completed", "response.incomplete")

headers = common.bearer_headers


def path(model: str, stream: bool) -> str:
    return "responses"


def encode(fitted: Json, asked: Asked, profile: Profile) -> Json:
    # The system text goes in `input`, because some models never cache `instructions`.
    detail = "original" if profile.forbids_resizing else "high"
    body: Json = {
        "model": asked.model,
        "input": [item for each in fitted["messages"] for item in _items(each, detail)],
        "max_output_tokens": asked.max_tokens,
        "store": False,
        "truncation": "disabled",
    }
    if tools := common.functions_in(fitted):
        body["tools"] = [{"type": "function", "strict": False} | tool for tool in tools]
    if "tool_choice" in fitted:
        body["tool_choice"] = fitted["tool_choice"]
    if wanted := fitted.get("response_format"):
        body["text"] = {"format": {"type": wanted["type"], **wanted.get("json_schema", {})}}
    if profile.effort_field:
        body["include"] = ["reasoning.encrypted_content"]
        summary = {"summary": "auto"} if profile.asks_for_thoughts else {}
        body |= {"reasoning": {"effort": asked.effort, **summary}} if asked.effort else {}
    if profile.cache_control and asked.caching:
        shared_prefix = dumps(common.system_text(fitted["messages"]))
        body["prompt_cache_key"] = hashlib.sha256(shared_prefix).hexdigest()[:32]
    body |= asked.sampling(profile.sends_temperature and "reasoning" not in body, False)
    return body | ({"stream": True} if asked.stream else {})


def decode(data: Json) -> Json:
    status = data.get("status") or "completed"
    if not isinstance(data.get("output"), list) or status not in ("completed", "incomplete"):
        raise common.no_reply(data)
    items = objects_in(data["output"])
    said, calls, thoughts = (
        [item for item in items if item.get("type") == kind]
        for kind in ("message", "function_call", "reasoning")
    )
    final = [item for item in said if item.get("phase") != "commentary"] or said
    message = {
        "content": _joined(final, "content", "text"),
        "refusal": _joined(said, "content", "refusal"),
        "reasoning_content": _joined(thoughts, "content", "text")
        or _joined(thoughts, "summary", "text"),
        "tool_calls": [
            common.chat_call(c.get("call_id"), c.get("name"), c.get("arguments")) for c in calls
        ],
        NATIVE_PARTS: {"responses": [without(i, "arguments") for i in items if _can_resend(i)]},
    }
    reason = str(value_at(data, "incomplete_details.reason"))
    cut_short = common.FIELDS["responses"]["finish_reasons"].get(reason, "length")
    finish = cut_short if status == "incomplete" else "stop"
    return common.completion(data, "responses", message, finish)


def streamed(event: Json) -> tuple[str, bool]:
    spoken = event.get("type") in ("response.output_text.delta", "response.refusal.delta")
    return text_in(event.get("delta")) if spoken else "", event.get("type") in _ENDS


def _items(message: Json, detail: str) -> Iterator[Json]:
    if message["role"] == "assistant":
        yield from _assistant_items(message)
        return
    content = message.get("content") or ""
    if not isinstance(content, str):
        content = [_part(part, detail) for part in parts_of(message)]
    if message["role"] == "tool":
        call_id = message["tool_call_id"]
        yield {"type": "function_call_output", "call_id": call_id, "output": content}
    else:
        yield {"role": message["role"], "content": content}


def _assistant_items(message: Json) -> list[Json]:
    items = common.parts_to_resend(message, "responses", _is_call, _call)
    while items and items[-1]["type"] == "reasoning":
        items.pop()  # the API refuses reasoning without the item that it led to
    written = [{"role": "assistant", "content": text_of(message)}] if text_of(message) else []
    return items if any(item["type"] == "message" for item in items) else written + items


def _part(part: Json, detail: str) -> Json:
    if part.get("type") == "text":
        return {"type": "input_text", "text": part["text"]}
    return {"type": "input_image", "image_url": common.url_of(part), "detail": detail}


def _is_call(item: Json) -> bool:
    return item.get("type") == "function_call"


def _call(item: Json, call: Json) -> Json:
    return {**item, "type": "function_call", "call_id": call["id"], **call["function"]}


def _can_resend(item: Json) -> bool:
    """Reasoning that is only an id cannot be sent back, because the server did not store it."""
    if item.get("type") == "reasoning":
        return bool(item.get("encrypted_content") or item.get("content"))
    return item.get("type") in ("message", "function_call")


def _joined(items: list[Json], holder: str, key: str) -> str:
    texts = ("".join(text_in(p.get(key)) for p in objects_in(i.get(holder))) for i in items)
    return "\n".join(filter(None, texts))
