"""This is Google's generateContent API."""

from urllib.parse import quote

from gaze.core.util.values import Json, without
from gaze.models.envelope import new_call_id
from gaze.models.http.dialects import common
from gaze.models.http.dialects.common import Asked, given
from gaze.models.http.replies import NATIVE_PARTS, objects_in, text_in, value_at
from gaze.models.messages import parts_of, text_of
from gaze.models.profiles import Profile

_MODES = {"none": "NONE", "required": "ANY"}


def path(model: str, stream: bool) -> str:
    method = "streamGenerateContent?alt=sse" if stream else "generateContent"
    return f"models/{quote(model.removeprefix('models/'), safe='')}:{method}"


def headers(key: str | None, body: Json) -> dict[str, str]:
    return {"x-goog-api-key": key} if key else {}


def encode(fitted: Json, asked: Asked, profile: Profile) -> Json:
    config = {"maxOutputTokens": asked.max_tokens}
    config |= asked.sampling(profile.sends_temperature, profile.sends_seed)
    body: Json = {"contents": _contents(fitted["messages"]), "generationConfig": config}
    if system := common.system_text(fitted["messages"]):
        body["systemInstruction"] = {"parts": [{"text": system}]}
    if functions := common.functions_in(fitted):
        body["tools"] = [{"functionDeclarations": list(map(_declaration, functions))}]
    if mode := _MODES.get(fitted.get("tool_choice", "auto")):
        body["toolConfig"] = {"functionCallingConfig": {"mode": mode}}
    # The API refuses a request that both forces a call and asks for a JSON reply.
    if (wanted := fitted.get("response_format")) and mode != "ANY":
        schema = wanted.get("json_schema", {}).get("schema")
        form = {"responseMimeType": "application/json", "responseJsonSchema": schema}
        body["generationConfig"] |= given(form)
    if asked.effort and profile.effort_field:
        budget, level = asked.thinking_budget, asked.effort.upper()
        wish = {"thinkingBudget": budget} if profile.thinking_budget else {"thinkingLevel": level}
        shown = {"includeThoughts": profile.asks_for_thoughts}
        body["generationConfig"]["thinkingConfig"] = {**wish, **shown}
    return body


def decode(data: Json) -> Json:
    parts, reason = _reply_in(data)
    if not reason:
        raise common.no_reply(data)
    finish = common.FIELDS["gemini"]["finish_reasons"].get(reason, reason.lower())
    calls = [part["functionCall"] for part in filter(_is_call, parts)]
    message = {
        "content": _spoken(parts) or (reason if finish == "content_filter" else ""),
        "reasoning_content": "".join(text_in(p.get("text")) for p in parts if p.get("thought")),
        "tool_calls": [
            common.chat_call(c.get("id") or new_call_id(), c.get("name"), c.get("args"))
            for c in calls
        ],
        NATIVE_PARTS: {"gemini": [_without_arguments(p) for p in parts if _can_resend(p)]},
    }
    return common.completion(data, "gemini", message, finish)


def streamed(event: Json) -> tuple[str, bool]:
    parts, reason = _reply_in(event)
    return _spoken(parts), bool(reason)


def _reply_in(data: Json) -> tuple[list[Json], str]:
    """Return the reply's parts and why it ended. A prompt that was blocked has no candidate."""
    if value_at(data, "promptFeedback.blockReason"):
        return [], "SAFETY"
    candidate = next(iter(objects_in(data.get("candidates"))), {})
    parts = objects_in(value_at(candidate, "content.parts"))
    common.check_ending("gemini", reason := text_in(candidate.get("finishReason")))
    return parts, reason


def _spoken(parts: list[Json]) -> str:
    return "".join(text_in(part.get("text")) for part in parts if not part.get("thought"))


def _declaration(function: Json) -> Json:
    named = {key: function[key] for key in ("name", "description")}
    return {**named, "parametersJsonSchema": function["parameters"]}


def _contents(messages: list[Json]) -> list[Json]:
    """Return the contents. The results of one turn's calls form one, with nothing else in it."""
    contents: list[Json] = []
    called: dict[str, Json] = {}
    previous = None
    for message in (each for each in messages if each["role"] not in common.SYSTEM_ROLES):
        role = message["role"]
        if role == "assistant":
            parts = _model_parts(message)
            ids = (call["id"] for call in message.get("tool_calls") or ())
            functions = (part["functionCall"] for part in filter(_is_call, parts))
            called |= zip(ids, functions, strict=True)
        elif role == "tool":
            parts = [_result(message, called.get(message["tool_call_id"], {}))]
        else:
            parts = _parts(message) or [{"text": "(no text)"}]
        if role != previous:
            contents.append({"role": "model" if role == "assistant" else "user", "parts": []})
        contents[-1]["parts"] += parts
        previous = role
    return contents


def _model_parts(message: Json) -> list[Json]:
    parts = common.parts_to_resend(message, "gemini", _is_call, _call)
    return parts if _spoken(parts) else _parts(message) + parts


def _result(message: Json, call: Json) -> Json:
    pictures = [part for part in _parts(message) if "text" not in part]
    result = {"response": {"output": text_of(message)}, "parts": pictures or None}
    return {"functionResponse": given({"id": call.get("id"), "name": call.get("name"), **result})}


def _parts(message: Json) -> list[Json]:
    return [
        {"text": part["text"]} if part.get("type") == "text" else _picture(common.url_of(part))
        for part in parts_of(message)
        if part.get("text") != ""
    ]


def _picture(url: str) -> Json:
    if inline := common.base64_in(url):
        return {"inlineData": {"mimeType": inline[0], "data": inline[1]}}
    return {"fileData": {"fileUri": url}}


def _is_call(part: Json) -> bool:
    return isinstance(part.get("functionCall"), dict)


def _call(part: Json, call: Json) -> Json:
    """Complete a call's part from the history. A call that came with no id goes back with none."""
    call_id = call["id"] if not part or part["functionCall"].get("id") else None
    function = {"id": call_id, "name": call["function"]["name"], "args": common.arguments_of(call)}
    return {**part, "functionCall": given(function)}


def _without_arguments(part: Json) -> Json:
    if not _is_call(part):
        return part
    return part | {"functionCall": without(part["functionCall"], "args")}


def _can_resend(part: Json) -> bool:
    return _is_call(part) or bool(part.get("text") or part.get("thoughtSignature"))
