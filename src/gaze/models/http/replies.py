"""Reading a Chat Completions reply, whichever server wrote it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from gaze._util.parsing import object_spans, split_thoughts, whole_object
from gaze._util.values import Json, json_text, shorten
from gaze.messages import ChatRequest
from gaze.models.envelope import open_envelope
from gaze.models.http.faults import FaultError, Kind
from gaze.models.http.text_calls import calls_ending, calls_in_text, known_name
from gaze.models.profiles import Profile
from gaze.models.protocol import Generation
from gaze.schema.coerce import as_number
from gaze.types import GenerationLog

_ECHOED = ("reasoning_details", "extra_content", "thought_signature")


def read_reply(data: Json, request: ChatRequest, profile: Profile) -> Generation:
    choice = first_choice(data)
    message, finish = _object(choice.get("message")), _finish(choice)
    text = _text(message.get("content"))
    reasoning = _text(message.get("reasoning_content") or message.get("reasoning"))
    thoughts = reasoning or split_thoughts(text)[0]
    tools = {
        tool["function"]["name"]: tool["function"].get("parameters") or {}
        for tool in request.tools or ()
        if "function" in tool
    }
    repairs: list[str] = []
    written = message.get("tool_calls")
    calls = [_call(each, tools, repairs) for each in written] if isinstance(written, list) else []
    echo = {key: message[key] for key in _ECHOED if message.get(key)}
    if calls and message.get("reasoning_content"):  # DeepSeek refuses a tool turn without it
        echo["reasoning_content"] = message["reasoning_content"]
    if message.get("refusal"):
        text, finish = _text(message["refusal"]), "refusal"
    elif tools and not calls:
        finished = "" if finish == "length" else thoughts  # cut-off reasoning holds no final call
        if profile.native_tools:
            text, calls = _leaked(text, finished, tools, repairs)
        else:
            may_call = request.tool_choice != "none"
            text, calls = _opened(text, finished, finish == "length", may_call, repairs)
    empty = not (text.strip() or calls or reasoning)
    if profile.empty_means_overflow and empty and finish != "content_filter":
        message_text = "an empty reply, which is how this server reports a context overflow."
        raise FaultError(Kind.OVERFLOW, message_text, 200)
    if finish == "length" and calls and not _whole(calls[-1]["arguments"]):
        repairs.append(f"dropped the call to {calls.pop()['name']}, which was cut off")
    log = _log(_object(data.get("usage")), profile, finish, thoughts or None, echo, repairs)
    return text, calls or None, replace(log, model=_text(data.get("model")) or None)


def choice_in(event: Json) -> Json:
    choices = event.get("choices")
    return _object(choices[0]) if isinstance(choices, list) and choices else {}


def streamed_text(event: Json) -> str:
    choice = choice_in(event)
    piece = _object(choice.get("delta") or choice.get("message"))
    return _text(piece.get("content") or piece.get("refusal"))


def first_choice(data: Json) -> Json:
    """The choice that holds the reply. Raises `FaultError` if there is none."""
    choice = choice_in(data)
    if isinstance(choice.get("message"), dict) or _finish(choice) == "content_filter":
        return choice
    if data.get("type") == "message" or data.get("object") == "response":
        advice = "it does not speak Chat Completions. Use the server's compatible endpoint."
        raise FaultError(Kind.FATAL, advice, 200)
    raise FaultError(Kind.PASSING, f"HTTP 200 with no choices: {json_text(data)}", 200)


def _finish(choice: Json) -> str | None:
    """Gemini adds its own reason after a colon."""
    reason = choice.get("finish_reason")
    return reason.partition(":")[0] if isinstance(reason, str) else None


def _call(written: Any, tools: dict[str, Json], repairs: list[str]) -> Json:
    written = _object(written)
    function = _object(written.get("function"))
    given = str(function.get("name") or "")
    if (name := known_name(given, list(tools))) != given:
        repairs.append(f"read the tool name {shorten(given, 80)!r} as {name}")
    call = {
        "id": written.get("id") or "",
        "name": name,
        "arguments": function.get("arguments") or "",
    }
    echo = {key: written[key] for key in _ECHOED if written.get(key)}
    return {**call, "echo": echo} if echo else call


def _opened(
    text: str, reasoning: str, cut: bool, may_call: bool, repairs: list[str]
) -> tuple[str, list[Json]]:
    """The envelope's content, even with prose around it or in the reasoning field.

    Calls go before an answer that follows them, which can rest only on results the model imagined.
    """
    spoken = split_thoughts(text)[1]
    if whole_object(spoken) is not None or cut:
        found, place = [text], None
    elif spoken.strip():
        found, place = [span for span, _ in object_spans(spoken)], "within other text"
    else:
        found, place = [reasoning], "the reasoning field, which held nothing else"
    opened = [open_envelope(each) for each in (found if may_call else found[-1:])]
    calls = [call for _, some in opened for call in some or ()]
    if not calls and (not found or opened[-1][0] == found[-1]):
        return text, []
    repairs += [f"took the envelope from {place}"] if place else []
    return "" if calls else opened[-1][0], calls


def _leaked(
    text: str, reasoning: str, tools: dict[str, Json], repairs: list[str]
) -> tuple[str, list[Json]]:
    thoughts, spoken = split_thoughts(text)
    if whole_object(spoken) is not None:  # an answer may quote the syntax
        return text, []
    rest, calls = calls_in_text(spoken, tools)
    if not spoken.strip():
        calls = calls_ending(reasoning, tools)
    if not calls:
        return text, []
    repairs.append(
        f"recovered {len(calls)} call(s) from the {'text' if spoken.strip() else 'reasoning'}"
    )
    return (f"<think>{thoughts}</think>{rest}" if thoughts else rest), calls


def _log(
    usage: Json,
    profile: Profile,
    finish: str | None,
    reasoning: str | None,
    echo: Json,
    repairs: list[str],
) -> GenerationLog:
    prompt = _count(usage, "prompt_tokens")
    written = _count(usage, "completion_tokens")
    unlisted = max(0, _count(usage, "total_tokens") - prompt - written)  # Gemini's thinking
    cached = _count(usage.get("prompt_tokens_details") or usage, "cached_tokens")
    thinking = _count(usage.get("completion_tokens_details"), "reasoning_tokens") or unlisted
    cost = as_number(usage.get("cost"))
    unknown = cost is None and prompt + written > 0  # with no counts, a price would give a false 0
    if unknown and profile.input_price is not None and profile.output_price is not None:
        cached_price = profile.input_price if profile.cached_price is None else profile.cached_price
        read = max(0, prompt - cached) * profile.input_price + cached * cached_price
        cost = (read + (written + unlisted) * profile.output_price) / 1e6
    return GenerationLog(
        prompt, written + unlisted, finish, reasoning, cached, thinking, cost, echo, repairs
    )


def _whole(arguments: Any) -> bool:
    return not isinstance(arguments, str) or whole_object(arguments) is not None


def _count(holder: Any, key: str) -> int:
    return max(0, int(as_number(_object(holder).get(key)) or 0))


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _text(content: Any) -> str:
    if isinstance(content, list):
        parts = (part for part in map(_object, content) if part.get("type") == "text")
        return "".join(_text(part.get("text")) for part in parts)
    return content if isinstance(content, str) else json_text(content) if content else ""
