"""The two sets of viewer tools, each cut down to what the images at hand can use.

`tools` is the paper's set, to which volumes add their own. `viewer` is a few tools that each do
more, and take their boxes and points on any picture.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from gaze.config import ImageProcessingConfig
from gaze.exceptions import InputError
from gaze.imaging.inputs import ImageInput
from gaze.tools.tool import Tool
from gaze.tools.typed import tool_from_function
from gaze.tools.visual import create_visual_tools, study_tools
from gaze.tools.visual.any_view import on_any_view
from gaze.tools.visual.looking import look

_OUTLINING = ("segment_volume", "correct_outline", "find_candidates")


def checked_toolset(name: str) -> str:
    if name not in ("tools", "viewer"):
        raise InputError(f"toolset is 'tools' or 'viewer', not {name!r}.")
    return name


def tools_for(
    config: ImageProcessingConfig, toolset: str, images: Sequence[ImageInput] | None = None
) -> list[Tool]:
    """With no `images`, all that the set can offer."""
    sources = [image.source for image in images or () if image.source]
    several = images is None or len(images) > 1
    stacks = images is None or any(source.is_stack for source in sources)
    flat = images is None or not all(source.is_stack for source in sources)
    planes = images is None or any(len(source.planes) > 1 for source in sources)
    applies = {
        **dict.fromkeys(("image", "minus"), several),
        **dict.fromkeys(("slice", "first_slice", "last_slice"), stacks),
        **dict.fromkeys(("segment_volume", "find_candidates"), stacks),
        "segment_region": flat,
        "plane": planes,
        "show": several or planes,
        "frame": images is None or any(source.frames > 1 for source in sources),
    }

    def fitted(name: str) -> Tool:
        taken = (each for each in _on_any_view(config, name).parameters if applies.get(each, True))
        return _taking(config, name, frozenset(taken))

    if toolset == "viewer":
        lean = ("look", "measure", "get_intensity_stats", "segment_region", *_OUTLINING)
        return [fitted(name) for name in lean if applies.get(name, True)]
    tools = [*create_visual_tools(config=config), *study_tools(config, several, stacks)]
    tools = [fitted(tool.name) if tool.name in _OUTLINING else tool for tool in tools]
    return [*tools, fitted("look")] if stacks else tools


def tool_taking(config: ImageProcessingConfig, name: str, taken: frozenset[str]) -> Tool | None:
    """The built-in viewer tool of this name, in the form that has these parameters."""
    tool = _plain(config).get(name)
    return _taking(config, name, taken) if tool and "view" in taken else tool


@cache
def _plain(config: ImageProcessingConfig) -> dict[str, Tool]:
    tools = [*create_visual_tools(config=config), *study_tools(config, True, True)]
    return {tool.name: tool for tool in (*tools, tool_from_function(look, config, "study"))}


@cache
def _on_any_view(config: ImageProcessingConfig, name: str) -> Tool:
    tool = _plain(config)[name]
    return on_any_view(tool, name == "get_intensity_stats", name == "correct_outline")


@cache
def _taking(config: ImageProcessingConfig, name: str, taken: frozenset[str]) -> Tool:
    tool = _on_any_view(config, name)
    return replace(tool, parameters={k: v for k, v in tool.parameters.items() if k in taken})
