"""This holds the pieces that several dialects share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from gaze.core.errors import InputError
from gaze.core.util.data_files import read_data
from gaze.core.util.parsing import whole_object
from gaze.core.util.values import Json, json_text
from gaze.models.http.faults import FaultError, Kind
from gaze.models.http.replies import NATIVE_PARTS, count_in, object_in, value_at
from gaze.models.messages import text_of

SYSTEM_ROLES = ("system", "developer")
FIELDS = read_data(__file__, "fields.toml")
_BUDGETS: dict[str, int] = FIELDS["thinking_budgets"]
_object_in_text = lru_cache(maxsize=4096)(whole_object)
"""Each request repeats the arguments of all the earlier calls, so they are parsed only once."""


@dataclass(frozen=True)
class Asked:
    """This holds the caller's settings. A dialect sends those that its profile allows."""

    model: str
    max_tokens: int
    temperature: float
    seed: int | None
    effort: str | None
    caching: bool
    stream: bool

    def sampling(self, sends_temperature: bool, sends_seed: bool) -> Json:
        temperature = self.temperature if sends_temperature else None
        return given({"temperature": temperature, "seed": self.seed if sends_seed else None})

    @property
    def thinking_budget(self) -> int:
        """Return the effort in tokens, leaving half of the limit for the answer."""
        return min(_BUDGETS.get(self.effort or "", 0), self.max_tokens // 2)


def given(values: Json) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def bearer_headers(key: str | None, body: Json) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def system_text(messages: Sequence[Json]) -> str:
    return "\n\n".join(text_of(each) for each in messages if each["role"] in SYSTEM_ROLES)


def functions_in(fitted: Json) -> list[Json]:
    """Return each tool's name, description and parameters."""
    functions = (tool.get("function", tool) for tool in fitted.get("tools", ()))
    return [{"description": "", "parameters": {"type": "object"}} | each for each in functions]


def url_of(part: Json) -> str:
    if part.get("type") != "image_url":
        raise InputError(f"This API takes text and pictures, and no {part.get('type')!r} part.")
    source = part["image_url"]
    return str(source if isinstance(source, str) else source["url"])


def base64_in(url: str) -> tuple[str, str] | None:
    """Return the media type and the data of a data URL, or `None` for any other URL."""
    header, _, data = url.partition(",")
    return (header[5:].partition(";")[0], data) if header.startswith("data:") else None


def arguments_of(call: Json) -> Json:
    arguments = call["function"].get("arguments") or {}
    return (_object_in_text(arguments) or {}) if isinstance(arguments, str) else dict(arguments)


def parts_to_resend(
    message: Json, api: str, is_call: Callable[[Json], bool], fill: Callable[[Json, Json], Json]
) -> list[Json]:
    """Return an assistant's turn as the API wrote it, with the calls that the history holds.

    The loop may have left out some calls, or given them other ids. So each call's part is kept
    without its arguments, and `fill` completes it from the history's call at the same position.
    """
    calls, parts = list(message.get("tool_calls") or ()), []
    for part in message.get(NATIVE_PARTS, {}).get(api, ()):
        if not is_call(part):
            parts.append(part)
        elif calls:
            parts.append(fill(part, calls.pop(0)))
    return parts + [fill({}, call) for call in calls]


def chat_call(call_id: Any, name: Any, arguments: Any) -> Json:
    text = arguments if isinstance(arguments, str) else json_text(object_in(arguments))
    return {"id": call_id, "function": {"name": name, "arguments": text}}


def settings_in(body: Json, api: str) -> Json:
    """Return the `max_tokens`, `temperature`, `seed` and `effort` that a request carries."""
    settings: Json = {}
    for name, places in FIELDS[api]["settings"].items():
        for place in places:
            if (value := value_at(body, place)) is not None:
                # Gemini writes its effort in capitals.
                settings.setdefault(name, value.lower() if isinstance(value, str) else value)
    return settings


def completion(data: Json, api: str, message: Json, finish: str | None) -> Json:
    """Return an API's reply as a chat completion, given its message and its finish reason."""
    finish = "tool_calls" if finish == "stop" and message.get("tool_calls") else finish
    return usage_of(data, api) | {"choices": [{"message": message, "finish_reason": finish}]}


def usage_of(data: Json, api: str) -> Json:
    """Return a reply's `usage` and `model`, as a chat completion has them."""
    if api == "chat":
        return data
    fields = FIELDS[api]
    reported = object_in(data.get(fields["usage"])) if "usage" in fields else data
    usage: Json = {"cost": reported.get("cost")}
    for name, places in fields["tokens"].items():
        usage[name] = sum([count_in(reported, place) for place in places])
    usage["completion_tokens_details"] = {"reasoning_tokens": usage.pop("reasoning_tokens")}
    return {"model": data.get(fields["model"]), "usage": usage}


def check_ending(api: str, reason: str) -> None:
    """Raise `FaultError` if a reply that ended for this reason must not be used."""
    if kind := FIELDS[api]["faults"].get(reason):
        raise FaultError(Kind[kind], f"the reply ended with {reason}.", 200)


def no_reply(data: Json) -> FaultError:
    if data.get("choices"):
        return FaultError(Kind.FATAL, "it answers in Chat Completions. Use --api chat.", 200)
    return FaultError(Kind.PASSING, f"HTTP 200 with no reply: {json_text(data)}", 200)
