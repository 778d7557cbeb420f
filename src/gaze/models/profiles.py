"""What differs between servers and between model families, as data.

A profile is built in layers: the server's entry, the API's, then each family whose pattern matches
the model's name, then the user's own values.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias
from urllib.parse import urlsplit

from gaze._util.checked import check_fields
from gaze._util.values import Json, freeze, thaw
from gaze.exceptions import InputError
from gaze.geometry import BoxFormat
from gaze.models.names import DefaultName

Api: TypeAlias = Literal["chat", "responses", "anthropic", "gemini"]

PRICES = ("input_price", "cached_price", "cache_write_price", "output_price")


@dataclass(frozen=True)
class Profile:
    """How to talk to one model on one server. The defaults suit an unknown server."""

    name: str = "generic"
    box_format: BoxFormat = BoxFormat.XYXY_PX
    size_multiple: int = 1
    """Views are rendered at multiples of this, so that the model's own resize moves nothing."""
    max_images: int | None = None
    """The most pictures in one request. Past it the oldest are dropped, but never the scan."""
    model_prefix: str = ""
    """Removed from the model's name before it is sent."""
    token_limit: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    sends_temperature: bool = True
    sends_seed: bool = True
    effort_field: Literal["reasoning_effort", "reasoning"] | None = "reasoning_effort"
    effort_with_tools: bool = True
    cache_control: bool = False
    """Whether prompt caching has to be asked for."""
    schema: Literal["plain", "strict", "closed", "none"] = "plain"
    """The answer schema is sent as it is, by OpenAI's rules, by Anthropic's, or not at all."""
    json_object: bool = False
    schema_with_tools: bool = False
    tool_choice: bool = True
    tools_on_last_turn: bool = False
    """Whether tools stay listed, with `tool_choice="none"`, when they may not be called."""
    native_tools: bool = True
    """If not, tools are described in the prompt and called through a JSON envelope."""
    user_after_tool: bool = True
    """If not, a short assistant message is put between tool results and their pictures."""
    empty_means_overflow: bool = False
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    input_price: float | None = None
    """US dollars for a million tokens, as are the next two."""
    cached_price: float | None = None
    output_price: float | None = None
    attempts: int = 8
    first_delay: float = 0.25
    """The longest wait, in seconds, before the first retry. It doubles with each further one."""
    timeout: float = 300.0
    api: Api = "chat"
    cache_write_price: float | None = None
    square_pictures: bool = False
    """Whether pictures are padded with black, at the right or the bottom, to a square."""
    pictures_in_results: bool = False
    """If not, a tool's pictures follow its result in a user message."""
    forbids_resizing: bool = False
    """Whether to ask the Responses or Messages API to take pictures at their own size."""
    thinking_budget: bool = False
    """Whether Claude or Gemini takes the effort as a number of tokens."""
    forced_calls: bool = True
    """Whether Claude can be made to call a tool."""
    tools_need_no_effort: bool = False
    """Whether Chat Completions takes tools only with the effort set to `none`."""
    resends_reasoning: bool = True
    """Whether a reply's `reasoning` field goes back with it."""

    def __post_init__(self) -> None:
        may_be_zero = (*PRICES, "first_delay")
        check_fields(self, strict=False, **{name: {"ge": 0} for name in may_be_zero})
        object.__setattr__(self, "box_format", BoxFormat(self.box_format))
        object.__setattr__(self, "extra_body", freeze(self.extra_body))
        if (self.input_price is None) != (self.output_price is None):
            raise InputError("Give the profile's input_price and output_price together.")


ProfileLike: TypeAlias = Profile | str | Mapping[str, Any] | None
"""A whole profile, a server's name, or some fields (among them, perhaps, a server's `name`)."""

_OPENAI: Json = {
    "model_prefix": "openai/",
    "token_limit": "max_completion_tokens",
    "schema": "strict",
    "json_object": True,
    "schema_with_tools": True,
    "tools_on_last_turn": True,
    "max_images": 1500,
}
SERVERS: dict[str, Json] = {
    "generic": {},
    "openai": _OPENAI,
    "azure": _OPENAI,
    "openrouter": {"effort_field": "reasoning", "schema": "strict", "json_object": True},
    "gemini": {"model_prefix": "google/", "sends_seed": False, "max_images": 3600},
    "anthropic": {
        "model_prefix": "anthropic/",
        "schema": "none",
        "tools_on_last_turn": True,
        "effort_field": None,
        "sends_seed": False,
        "max_images": 100,
    },
    "lmstudio": {"empty_means_overflow": True},
    "vllm": {"json_object": True},
    "sglang": {"json_object": True},
    "llamacpp": {"json_object": True, "effort_field": None},
    "ollama": {"json_object": True, "tool_choice": False},
}
OWN_SERVERS = ("lmstudio", "vllm", "sglang", "llamacpp", "ollama")
"""Those that run open models on the user's own machines."""

_NATIVE: Json = {
    "effort_field": "reasoning",
    "json_object": True,
    "schema_with_tools": True,
    "tools_on_last_turn": True,
    "pictures_in_results": True,
}
APIS: dict[str, Json] = {
    "chat": {},
    "responses": _NATIVE | {"schema": "strict", "cache_control": True},
    "anthropic": {
        **_NATIVE,
        "model_prefix": "anthropic/",
        "schema": "closed",
        "cache_control": True,
        "sends_temperature": False,
        "forbids_resizing": True,
        "forced_calls": False,
        "max_images": 100,
    },
    "gemini": _NATIVE | {"model_prefix": "google/", "sends_seed": True, "max_images": 3600},
}

NEEDS_RESPONSES = r"gpt-(5\.[4-9]|[6-9])"
"""The models that take tools with reasoning only through the Responses API."""
_TO_OPENAI = "^(openai|azure):|:responses"
_OLDER_CLAUDE = r"claude-(3|(haiku|sonnet|opus)-4([.-][015]\b|-\d{8}|$))"

FAMILIES: tuple[tuple[str, str, Json], ...] = (
    # The model's name, SERVER:API, and what follows from the two.
    (r"gemini|gemma", "", {"box_format": "yxyx-1000"}),
    (r"medgemma", "", {"square_pictures": True}),
    (r"gemma-?3|medgemma", "^(?!lmstudio|openrouter)", {"native_tools": False}),
    (r"qwen-?2[._]5[-_]?vl", "", {"size_multiple": 28}),
    (
        r"qwen-?[23][-_]?vl|qwen-?3\.[5-9]|qwen3_[5-9](?!b)|gpt-[5-9]",
        "",
        {"box_format": "xyxy-1000"},
    ),
    (r"glm-?[\d._]*v|intern-?vl|minicpm-?[vo]", "", {"box_format": "xyxy-1000"}),
    (r"mistral|pixtral|ministral|magistral", ":chat", {"user_after_tool": False}),
    (r"(^|/)(o\d|gpt-[5-9])", f"^openrouter|{_TO_OPENAI}", {"sends_temperature": False}),
    (r"(^|/)(gpt-[34]|chatgpt)", _TO_OPENAI, {"effort_field": None}),
    (r"^openai/(o\d|gpt-\d)", ":responses", {"model_prefix": "openai/"}),
    (r"^azure/", "^azure", {"model_prefix": "azure/"}),
    (r"gpt-5\.4-mini", "^openai:chat", {"effort_with_tools": False}),
    (NEEDS_RESPONSES + "(?!.*(mini|nano))", ":responses", {"forbids_resizing": True}),
    (r"^openai/", "^openrouter", {"schema_with_tools": True, "tools_on_last_turn": True}),
    (r"claude", "^openrouter", {"cache_control": True, "tools_on_last_turn": True}),
    (r"claude-\w+-(4|5$|5-\d{8})", ":anthropic", {"forced_calls": True}),
    (_OLDER_CLAUDE, ":anthropic", {"thinking_budget": True}),
    (r"^gemini/", "^gemini|:gemini", {"model_prefix": "gemini/"}),
    (r"gemini-[3-9]", "^gemini:", {"schema_with_tools": True, "tools_on_last_turn": True}),
    (r"gemini-([3-9]|\w+-latest)", "", {"sends_temperature": False}),
    (r"gemini-[12]|gemma", ":gemini", {"schema_with_tools": False, "pictures_in_results": False}),
    (r"gemini-2", ":gemini", {"thinking_budget": True}),
    ("", f"^({'|'.join(OWN_SERVERS)}):", {"schema_with_tools": False, "tools_on_last_turn": False}),
    ("", "^openrouter", {"model_prefix": ""}),
)

HOSTS = {
    "api.openai.com": "openai",
    "openrouter.ai": "openrouter",
    "generativelanguage.googleapis.com": "gemini",
    "api.anthropic.com": "anthropic",
}
_PORTS = {1234: "lmstudio", 11434: "ollama", 30000: "sglang"}


def server_at(url: str) -> str:
    """The kind of server that an address suggests."""
    parts = urlsplit(url)
    return HOSTS.get(parts.hostname or "") or _PORTS.get(parts.port or 0, "generic")


def own_fields(wanted: ProfileLike, api: str | None = None) -> Json:
    """The fields that the user set, which for a whole profile are all of them."""
    if not isinstance(wanted, Profile | str | Mapping | None):
        raise InputError(f"A profile is a name, a dict or a Profile, not {type(wanted).__name__}.")
    fields = vars(wanted) if isinstance(wanted, Profile) else wanted
    own: Json = {"name": fields} if isinstance(fields, str) else thaw(fields or {})
    own |= {"api": api} if api else {}
    if own.get("api", "chat") not in tuple(APIS):
        raise InputError(f"There is no api {own['api']!r}. Choose from {', '.join(APIS)}.")
    return own


def profile_for(
    model_name: str, server: str = "generic", wanted: ProfileLike = None, api: str = "chat"
) -> Profile:
    """The profile of a model on a kind of server, with the user's own values applied last."""
    if isinstance(wanted, Profile):
        return wanted
    own = own_fields(wanted)
    server, api = own.get("name") or server or "generic", own.get("api", api)
    if not isinstance(server, str) or server not in SERVERS:
        raise InputError(f"There is no profile {server!r}. Choose from {', '.join(SERVERS)}.")
    if isinstance(model_name, DefaultName) and server in ("generic", *OWN_SERVERS):
        model_name = model_name if api == "responses" else ""
    values = {"name": server, "api": api, **SERVERS[server], **APIS[api]}
    for models, places, changes in FAMILIES:
        if re.search(models, model_name, re.IGNORECASE) and re.search(places, f"{server}:{api}"):
            values |= changes
    profile = Profile(**values)
    if unknown := sorted(own.keys() - (known := vars(profile).keys())):
        raise InputError(f"A profile has no field {unknown[0]!r}. It has {', '.join(known)}.")
    return replace(profile, **own)
