"""The arms of an experiment. They share prompts, schema and budgets, and differ only as listed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from gaze._util.values import Json
from gaze.exceptions import InputError


@dataclass(frozen=True)
class Arm:
    tools: bool = False
    search: bool = False
    free_text: bool = False
    withhold: Literal["scan", "tool_pictures"] | None = None


ARMS = {
    "plain": Arm(free_text=True),
    "structured": Arm(),
    "tools": Arm(tools=True),
    "search": Arm(search=True),
    "tools+search": Arm(tools=True, search=True),
    "blank-tools": Arm(tools=True, withhold="tool_pictures"),
    "no-image": Arm(withhold="scan"),
}


def choose_arm(name: str | None, options: Json) -> str:
    """The arm that was named, or else the one that a processor's options amount to."""
    several_turns = options.get("max_turns") != 1
    tools = several_turns and bool(options.get("use_tools", True))
    search = several_turns and bool(options.get("use_web_search"))
    if name is None:
        return next(key for key, arm in ARMS.items() if arm == Arm(tools, search))
    if name not in ARMS:
        raise InputError(f"There is no arm {name!r}. Choose from {', '.join(ARMS)}.")
    arm = ARMS[name]
    if (arm.tools and not tools) or (arm.search and not several_turns):
        raise InputError(f"The {name} arm needs tools and more than one turn.")
    if search and not arm.search:
        raise InputError(f"The {name} arm does not search. Choose tools+search, or drop --search.")
    return name
