"""Changes to a profile that avoid what a server says it does not support."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gaze._util.values import Json
from gaze.exceptions import APIError

_REFUSALS = (400, 404, 422)
"""OpenRouter says 404 when none of a model's providers takes some part of the request."""

_UNSUPPORTED = (
    r"^(?=.*(unsupported|not support|not permitted|unrecognized|unavailable|deprecated"
    r"|unknown (name|field|param|arg)|no endpoints found that support)).*"
)
_MAY_RESIZE = {"forbids_resizing": False}
_CHANGES: tuple[tuple[str, Json], ...] = (
    (r"use '?max_completion_tokens", {"token_limit": "max_completion_tokens"}),
    (_UNSUPPORTED + r"\btemperature\b", {"sends_temperature": False}),
    (_UNSUPPORTED + r"\bseed\b", {"sends_seed": False}),
    (r"forces tool use|tool_choice.*\bany\b.*not support", {"forced_calls": False}),
    (_UNSUPPORTED + r"\btool_choice\b", {"tool_choice": False}),
    (_UNSUPPORTED + r"\bresponse_format\b", {"schema": "none"}),
    (r"role '?user'? after role '?tool", {"user_after_tool": False}),
    (r"tools with reasoning_effort", {"effort_with_tools": False}),
    (r"tools with reasoning_effort.*none", {"tools_need_no_effort": True}),
    (r"not support thinking|thinking is not (enabled|supported)", {"effort_field": None}),
    (r"adaptive thinking is not supported|thinking level is not supp", {"thinking_budget": True}),
    (_UNSUPPORTED + r"(?<!tools with )\breasoning[._]effort\b(?!.*none)", {"effort_field": None}),
    (r"encrypted content is not supported", {"effort_field": None}),
    (_UNSUPPORTED + r"messages.*\breasoning\b", {"resends_reasoning": False}),
    (r"\btransformations\b.*not permitted|detail\b.*original|original.*\bdetail", _MAY_RESIZE),
    (_UNSUPPORTED + r"\b(cache_control|prompt_cache_key)\b", {"cache_control": False}),
    (r"output_config\.format|(schema|grammar) is too (complex|large)", {"schema": "none"}),
    (r"not support output format|produces a constraint that has too many", {"schema": "none"}),
    (
        r"not support tools|found that support tool use|requires --enable-auto-tool-choice",
        {"native_tools": False},
    ),
)
_CONTEXT = re.compile(r"(?:context length (?:of|is)|context limit: \d+ \+ \d+ >) (\d+)")
_PROMPT = re.compile(
    r"(\d+) (?:tokens from the input|in the messages|input tokens)|context limit: (\d+)"
)
_MOST_OUTPUT = re.compile(r"at most (\d+) completion tokens|max_tokens: \d+ > (\d+)")
_LEAST_ROOM = 256
"""With room for fewer tokens than this, it is better to drop pictures than to shorten the reply."""


def changes_for(error: APIError) -> Iterator[Json]:
    """The changes that this error may call for, the mildest first."""
    for pattern, change in _CHANGES if error.status_code in _REFUSALS else ():
        if re.search(pattern, str(error), re.IGNORECASE | re.DOTALL):
            yield change


def asks_for_responses(error: APIError) -> bool:
    return error.status_code in _REFUSALS and "v1/responses" in str(error).partition("failed")[2]


def lower_limit(error: APIError, max_tokens: int) -> int | None:
    """The `max_tokens` that there is room for, if that is why the server refused."""
    text, room = str(error), 0
    if most := _MOST_OUTPUT.search(text):
        room = int(most[1] or most[2])
    elif (context := _CONTEXT.search(text)) and (prompt := _PROMPT.search(text)):
        room = int(context[1]) - int(prompt[1] or prompt[2]) - 1
    return room if error.status_code in _REFUSALS and _LEAST_ROOM <= room < max_tokens else None
