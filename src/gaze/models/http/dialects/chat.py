"""This is OpenAI's Chat Completions API, which most other servers speak too."""

from gaze.core.util.values import Json
from gaze.models.http.dialects.common import Asked, bearer_headers
from gaze.models.http.replies import choice_in, first_choice, object_in, text_in
from gaze.models.profiles import Profile

headers = bearer_headers


def path(model: str, stream: bool) -> str:
    return "chat/completions"


def encode(fitted: Json, asked: Asked, profile: Profile) -> Json:
    body = {"model": asked.model, profile.token_limit: asked.max_tokens, **fitted}
    body |= asked.sampling(profile.sends_temperature, profile.sends_seed)
    effort = asked.effort
    if "tools" in body and profile.tools_need_no_effort:
        effort = "none"
    elif "tools" in body and not profile.effort_with_tools:
        effort = None
    if effort and profile.effort_field:
        nested = profile.effort_field == "reasoning"
        body[profile.effort_field] = {"effort": effort} if nested else effort
    if profile.cache_control and asked.caching:
        body["cache_control"] = {"type": "ephemeral"}
    return body | ({"stream": True} if asked.stream else {})


def decode(data: Json) -> Json:
    first_choice(data)
    return data


def streamed(event: Json) -> tuple[str, bool]:
    choice = choice_in(event)
    piece = object_in(choice.get("delta") or choice.get("message"))
    return text_in(piece.get("content") or piece.get("refusal")), bool(choice.get("finish_reason"))
