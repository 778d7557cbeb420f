"""This is Ollama's own API, the only one in which it can be told not to cut a long conversation."""

from collections.abc import Iterator

from gaze.core.util.values import Json
from gaze.models.envelope import new_call_id
from gaze.models.http.dialects import common
from gaze.models.http.dialects.common import Asked, given
from gaze.models.http.replies import object_in, objects_in, text_in, value_at
from gaze.models.messages import parts_of, text_part
from gaze.models.profiles import Profile

headers = common.bearer_headers


def path(model: str, stream: bool) -> str:
    return "/api/chat"


def encode(fitted: Json, asked: Asked, profile: Profile) -> Json:
    # `truncate` would drop the oldest messages, and `shift` would forget them during the reply.
    body = {"model": asked.model, "stream": asked.stream, "truncate": False, "shift": False}
    # A `top_p` of 1 leaves sampling to the temperature, as in Ollama's Chat Completions.
    options: Json = {"num_predict": asked.max_tokens, "top_p": 1}
    options |= asked.sampling(profile.sends_temperature, profile.sends_seed)
    wanted = fitted.get("response_format")
    form = (value_at(wanted, "json_schema.schema") or "json") if wanted else None
    effort = asked.effort if profile.effort_field else None
    extras = given({"tools": fitted.get("tools"), "format": form, "think": effort})
    return {**body, "messages": list(_messages(fitted["messages"])), **extras, "options": options}


def decode(data: Json) -> Json:
    if not (said := object_in(data.get("message"))):
        raise common.no_reply(data)
    functions = [object_in(call.get("function")) for call in objects_in(said.get("tool_calls"))]
    calls = [common.chat_call(new_call_id(), f.get("name"), f.get("arguments")) for f in functions]
    message = {**said, "reasoning": said.get("thinking"), "tool_calls": calls}
    return common.completion(data, "ollama", message, data.get("done_reason"))


def streamed(event: Json) -> tuple[str, bool]:
    return text_in(value_at(event, "message.content")), bool(event.get("done"))


def _messages(history: list[Json]) -> Iterator[Json]:
    """Yield a message for each part, because only so does a picture stay after its caption."""
    names: dict[str | None, str] = {}
    for message in history:
        calls = list(map(_call, message.get("tool_calls") or ()))
        names |= {call["id"]: call["function"]["name"] for call in calls}
        answered = message.get("tool_call_id")
        about = {"tool_call_id": answered, "tool_name": names.get(answered)}
        about |= {"thinking": message.get("reasoning"), "tool_calls": calls or None}
        *earlier, last = map(_content, parts_of(message) or [text_part("")])
        for content in (*earlier, last | given(about)):
            yield {"role": message["role"], **content}


def _content(part: Json) -> Json:
    if part.get("type") == "text":
        return {"content": part["text"]}
    return {"images": [common.url_of(part).rpartition(",")[2]]}


def _call(call: Json) -> Json:
    function = {"name": call["function"]["name"], "arguments": common.arguments_of(call)}
    return {"id": call["id"], "function": function}
