"""What differs between servers and between model families, as data.

A profile is built in layers: the server's entry, then each family whose pattern matches the
model's name, then the user's own values.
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
    schema: Literal["plain", "strict", "none"] = "plain"
    """Whether the answer schema is sent as it is, rewritten to OpenAI's rules, or not at all."""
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

    def __post_init__(self) -> None:
        may_be_zero = ("input_price", "cached_price", "output_price", "first_delay")
        check_fields(self, strict=False, **{name: {"ge": 0} for name in may_be_zero})
        object.__setattr__(self, "box_format", BoxFormat(self.box_format))
        object.__setattr__(self, "extra_body", freeze(self.extra_body))
        if (self.input_price is None) != (self.output_price is None):
            raise InputError("Give the profile's input_price and output_price together.")


ProfileLike: TypeAlias = Profile | str | Mapping[str, Any] | None
"""A whole profile, a server's name, or some fields (among them, perhaps, a server's `name`)."""

SERVERS: dict[str, Json] = {
    "generic": {},
    "openai": {
        "model_prefix": "openai/",
        "token_limit": "max_completion_tokens",
        "schema": "strict",
        "json_object": True,
        "schema_with_tools": True,
        "tools_on_last_turn": True,
        "max_images": 1500,
    },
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
    "llamacpp": {"json_object": True, "effort_field": None},
    "ollama": {"json_object": True, "tool_choice": False},
}

FAMILIES: tuple[tuple[str, str, Json], ...] = (
    # The model's name, the server's name, and what follows from the two.
    (r"gemini|gemma", ".*", {"box_format": "yxyx-1000"}),
    (r"qwen-?2[._]5[-_]?vl", ".*", {"size_multiple": 28}),
    (r"qwen-?2-?vl|qwen-?3-?vl|qwen-?3\.[5-9]|gpt-[5-9]", ".*", {"box_format": "xyxy-1000"}),
    (r"mistral|pixtral|ministral|magistral", ".*", {"user_after_tool": False}),
    (r"(^|/)(o\d|gpt-[5-9])", "openai|openrouter", {"sends_temperature": False}),
    (r"(^|/)(gpt-[34]|chatgpt)", "openai", {"effort_field": None}),
    (r"gpt-5\.4-mini", "openai", {"effort_with_tools": False}),
    (r"^openai/", "openrouter", {"schema_with_tools": True, "tools_on_last_turn": True}),
    (r"claude", "openrouter", {"cache_control": True, "tools_on_last_turn": True}),
    (r"gemini-[3-9]", "gemini", {"schema_with_tools": True, "tools_on_last_turn": True}),
)

HOSTS = {
    "api.openai.com": "openai",
    "openrouter.ai": "openrouter",
    "generativelanguage.googleapis.com": "gemini",
    "api.anthropic.com": "anthropic",
}
_PORTS = {1234: "lmstudio", 11434: "ollama"}


def profile_for(model_name: str, base_url: str, wanted: ProfileLike = None) -> Profile:
    """The profile of a model at a URL, with the user's own values applied last."""
    if isinstance(wanted, Profile):
        return wanted
    if not isinstance(wanted, str | Mapping | None):
        raise InputError(f"A profile is a name, a dict or a Profile, not {type(wanted).__name__}.")
    own = {"name": wanted} if isinstance(wanted, str) else thaw(wanted or {})
    url = urlsplit(base_url)
    server = (
        own.get("name") or HOSTS.get(url.hostname or "") or _PORTS.get(url.port or 0, "generic")
    )
    if not isinstance(server, str) or server not in SERVERS:
        raise InputError(f"There is no profile {server!r}. Choose from {', '.join(SERVERS)}.")
    values = {"name": server, **SERVERS[server]}
    for models, servers, changes in FAMILIES:
        if re.search(models, model_name, re.IGNORECASE) and re.fullmatch(servers, server):
            values |= changes
    profile = Profile(**values)
    if unknown := sorted(own.keys() - (known := vars(profile).keys())):
        raise InputError(f"A profile has no field {unknown[0]!r}. It has {', '.join(known)}.")
    return replace(profile, **own)
