"""The arms of an experiment. They share prompts, schema and budgets, and differ only as listed."""

from __future__ import annotations

from gaze._util.values import Json
from gaze.agent.setup import Arm
from gaze.exceptions import InputError

_ALL = (
    Arm("plain", free_text=True),
    Arm("structured"),
    Arm("tools", tools=True),
    Arm("search", search=True),
    Arm("tools+search", tools=True, search=True),
    Arm("blank-tools", tools=True, withhold="tool_pictures"),
    Arm("no-image", withhold="scan"),
)
ARMS = {str(arm.name): arm for arm in _ALL}


def choose_arm(name: str | None, options: Json) -> Arm:
    """The arm that was named, or else the one that a processor's options amount to."""
    several_turns = options.get("max_turns") != 1
    tools = several_turns and bool(options.get("use_tools", True))
    search = several_turns and bool(options.get("use_web_search"))
    if name is None:
        return next(arm for arm in _ALL if arm == Arm(tools=tools, search=search))
    if name not in ARMS:
        raise InputError(f"There is no arm {name!r}. Choose from {', '.join(ARMS)}.")
    arm = ARMS[name]
    if (arm.tools and not tools) or (arm.search and not several_turns):
        raise InputError(f"The {name} arm needs tools and more than one turn.")
    if search and not arm.search:
        raise InputError(f"The {name} arm does not search. Choose tools+search, or drop --search.")
    return arm
