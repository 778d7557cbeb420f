"""Changes to a profile that avoid what a server says it does not support."""

from __future__ import annotations

import re
from dataclasses import replace

from gaze._util.values import Json
from gaze.exceptions import APIError
from gaze.models.profiles import Profile

_REFUSALS = (400, 404, 422)
"""OpenRouter says 404 when none of a model's providers takes some part of the request."""

_UNSUPPORTED = (
    r"^(?=.*(unsupported|not support|not permitted|unrecognized|unavailable|deprecated"
    r"|unknown (name|field|param|arg)|no endpoints found that support)).*"
)
_CHANGES: tuple[tuple[str, Json], ...] = (
    (r"use '?max_completion_tokens", {"token_limit": "max_completion_tokens"}),
    (_UNSUPPORTED + r"\btemperature\b", {"sends_temperature": False}),
    (_UNSUPPORTED + r"\bseed\b", {"sends_seed": False}),
    (_UNSUPPORTED + r"\btool_choice\b", {"tool_choice": False}),
    (_UNSUPPORTED + r"\bresponse_format\b", {"schema": "none"}),
    (r"role '?user'? after role '?tool", {"user_after_tool": False}),
    (r"tools with reasoning_effort", {"effort_with_tools": False}),
    (
        r"not support tools|found that support tool use|requires --enable-auto-tool-choice",
        {"native_tools": False},
    ),
)


def change_for(error: APIError, profile: Profile) -> Json | None:
    """The change that this error calls for, unless the profile already has it."""
    for pattern, change in _CHANGES if error.status_code in _REFUSALS else ():
        asked = re.search(pattern, str(error), re.IGNORECASE | re.DOTALL)
        if asked and replace(profile, **change) != profile:
            return change
    return None
