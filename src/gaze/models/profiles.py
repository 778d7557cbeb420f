"""A profile says what one model takes on one server. `profiles.toml` holds the known ones."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from gaze.core.errors import InputError
from gaze.core.geometry import BoxFormat
from gaze.core.util.checked import check_fields
from gaze.core.util.data_files import read_data
from gaze.core.util.values import Json, freeze, thaw
from gaze.models.names import DefaultName

Api: TypeAlias = Literal["chat", "responses", "anthropic", "gemini", "ollama"]

EFFORTS = ("minimal", "low", "medium", "high", "xhigh", "max")
PRICES = ("input_price", "cached_price", "cache_write_price", "output_price")

_DATA = read_data(__file__, "profiles.toml")
SERVERS: dict[str, Json] = _DATA["servers"]
APIS: dict[str, Json] = _DATA["apis"]
OWN_SERVERS: list[str] = _DATA["own_servers"]


@dataclass(frozen=True)
class Profile:
    """This says how to talk to one model on one server. The defaults suit an unknown server."""

    name: str = "generic"
    box_format: BoxFormat = BoxFormat.XYXY_PX
    size_multiple: int = 1
    """Views are rendered at multiples of this, so that the model's own resize moves nothing."""
    max_images: int | None = None
    """A request holds at most this many pictures. The oldest are dropped, but never the scan."""
    model_prefix: str = ""
    """This is removed from the model's name before the name is sent."""
    token_limit: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    sends_temperature: bool = True
    sends_seed: bool = True
    effort_field: Literal["reasoning_effort", "reasoning"] | None = "reasoning_effort"
    effort_with_tools: bool = True
    cache_control: bool = False
    """If true, prompt caching has to be asked for in each request."""
    schema: Literal["plain", "strict", "closed", "basic", "none"] = "plain"
    """The answer schema is sent as it is, by OpenAI's, Anthropic's or Gemini's rules, or not."""
    json_object: bool = False
    schema_with_tools: bool = False
    tool_choice: bool = True
    tools_on_last_turn: bool = False
    """If true, tools stay listed, with `tool_choice="none"`, when they may not be called."""
    native_tools: bool = True
    """If false, tools are described in the prompt and called through a JSON envelope."""
    user_after_tool: bool = True
    """If false, a short assistant message is put between tool results and their pictures."""
    empty_means_overflow: bool = False
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    input_price: float | None = None
    """This and the other prices are in US dollars for a million tokens."""
    cached_price: float | None = None
    output_price: float | None = None
    attempts: int = 8
    first_delay: float = 0.25
    """The first retry waits at most this many seconds. The limit doubles with each further one."""
    timeout: float = 300.0
    api: Api = "chat"
    cache_write_price: float | None = None
    square_pictures: bool = False
    """If true, pictures are padded with black, at the right or the bottom, to a square."""
    pictures_in_results: bool = False
    """If false, a tool's pictures follow its result in a user message."""
    forbids_resizing: bool = False
    """If true, the Responses or Messages API is asked to take pictures at their own size."""
    thinking_budget: bool = False
    """If true, Claude or Gemini takes the reasoning effort as a number of tokens."""
    forced_calls: bool = True
    """If true, Claude can be made to call a tool."""
    tools_need_no_effort: bool = False
    """If true, Chat Completions takes tools only when the effort is set to `none`."""
    resends_reasoning: bool = True
    """If true, a reply's `reasoning` field is sent back with it in later requests."""
    asks_for_thoughts: bool = True
    """If true, a maker's own API is asked for a summary of the reasoning, for the trace."""

    def __post_init__(self) -> None:
        may_be_zero = (*PRICES, "first_delay")
        check_fields(self, strict=False, **{name: {"ge": 0} for name in may_be_zero})
        object.__setattr__(self, "box_format", BoxFormat(self.box_format))
        object.__setattr__(self, "extra_body", freeze(self.extra_body))
        if (self.input_price is None) != (self.output_price is None):
            raise InputError("Give the profile's input_price and output_price together.")


ProfileLike: TypeAlias = Profile | str | Mapping[str, Any] | None
"""Users give a whole profile, a server's name, or some fields, which may include `name`."""


def own_fields(wanted: ProfileLike, api: str | None = None) -> Json:
    """Return the fields that the user set, which for a whole profile are all of them."""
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
    """Return the profile of a model on a kind of server, with the user's values applied last."""
    if isinstance(wanted, Profile):
        return wanted
    own = own_fields(wanted)
    server, api = own.get("name") or server or "generic", own.get("api", api)
    if not isinstance(server, str) or server not in SERVERS:
        raise InputError(f"There is no profile {server!r}. Choose from {', '.join(SERVERS)}.")
    if isinstance(model_name, DefaultName) and server in ("generic", *OWN_SERVERS):
        # The user's own server may run any model under a name that nobody chose.
        model_name = model_name if api == "responses" else ""
    values = {"name": server, "api": api, **SERVERS[server], **APIS[api]}
    for family in _DATA["families"]:
        models, where = family.get("models", ""), family.get("where", "")
        if re.search(models, model_name, re.IGNORECASE) and re.search(where, f"{server}:{api}"):
            values |= family["set"]
    profile = Profile(**with_nulls(values))
    if unknown := sorted(own.keys() - (known := vars(profile).keys())):
        raise InputError(f"A profile has no field {unknown[0]!r}. It has {', '.join(known)}.")
    return replace(profile, **own)


def with_nulls(fields: Json) -> Json:
    """Return fields from a TOML file, which has no null, with the text "null" read as `None`."""
    return {name: None if value == "null" else value for name, value in fields.items()}
