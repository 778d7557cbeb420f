"""The numbers that a tool reported, laid out for a page."""

import re
from contextlib import suppress

from gaze.agent.trace.events import ToolRan
from gaze.core.util.parsing import parse_json
from gaze.core.util.values import Json

_REPORT = re.compile(r"([^{\n]*): (\{[^{}]*\})\.?([^{}]*)")
_NAMES = {"distance_mm": "length, mm", "distance_pixels": "length, px", "std": "standard deviation"}


def reported(ran: ToolRan) -> Json | None:
    """A tool's `Title: {numbers}`, as named values and, for a profile, the points of a plot."""
    if not (match := _REPORT.fullmatch(ran.description or "")) or not ran.metadata:
        return None
    with suppress(ValueError):
        numbers = parse_json(match[2])
        plot = _plot(numbers.get("profile"))
        values = {
            _NAMES.get(name) or _in_words(name): _written(value)
            for name, value in numbers.items()
            if not (plot and name == "profile")
        }
        return {"title": match[1], "numbers": values, "plot": plot, "remark": match[3].strip()}
    return None


def _plot(profile: object) -> str:
    """Points in a square of 100."""
    if not isinstance(profile, list):
        return ""
    if len(known := [(at, v) for at, v in enumerate(profile) if isinstance(v, int | float)]) < 2:
        return ""
    low, high = min(v for _, v in known), max(v for _, v in known)
    across, down = 100 / (len(profile) - 1), 100 / (high - low or 1)
    return " ".join(f"{at * across:.1f},{100 - (v - low) * down:.1f}" for at, v in known)


def _in_words(name: str) -> str:
    return re.sub(r" (mm2?|ml)$", r", \1", name.replace("_", " "))


def _written(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
