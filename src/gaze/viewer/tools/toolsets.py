"""There are two sets of viewer tools. Each is cut down to what the images at hand can use.

`tools` is the paper's set, to which volumes add their own. `viewer` is a few tools that each do
more. The same functions serve both. A tool that is offered with the argument `view` takes its boxes
and points on any picture of the episode.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self, TypeAlias

from gaze.core.config import ImageProcessingConfig, get_config
from gaze.core.errors import InputError, ToolExecutionError
from gaze.core.schema.check import violations
from gaze.core.schema.walk import Node, map_schema, rewrite
from gaze.core.types import ToolResult
from gaze.core.util.values import Json, thaw
from gaze.scans.patient import Patient
from gaze.viewer.tools.registry import ToolRegistry
from gaze.viewer.tools.target import Shape, Target
from gaze.viewer.tools.tool import Tool
from gaze.viewer.tools.typed import tool_from_function
from gaze.viewer.tools.viewer import Viewer
from gaze.viewer.tools.visual import (
    candidates,
    correcting,
    enhance,
    framing,
    looking,
    marking,
    measuring,
    segmenting,
)

_Function: TypeAlias = Callable[..., ToolResult]

# A model is told of the tools in this order.
_PAPER: tuple[_Function, ...] = (
    framing.zoom,
    framing.crop,
    framing.rotate,
    framing.flip_horizontal,
    framing.flip_vertical,
    framing.reset,
    enhance.window_level,
    enhance.adjust_contrast,
    enhance.adjust_brightness,
    enhance.adjust_sharpness,
    enhance.threshold,
    enhance.equalize_histogram,
    enhance.adaptive_equalize,
    enhance.invert,
    enhance.denoise,
    enhance.detect_edges,
    enhance.morphological,
    enhance.symmetry_diff,
    measuring.get_intensity_stats,
    measuring.intensity_profile,
    measuring.measure,
    marking.annotate_region,
    marking.show_grid,
)
_FOR_ANY_IMAGE: tuple[_Function, ...] = (segmenting.segment_region,)
_FOR_SEVERAL_IMAGES: tuple[_Function, ...] = (framing.select_image, framing.compare_images)
_FOR_STACKS: tuple[_Function, ...] = (
    framing.go_to_slice,
    framing.show_montage,
    framing.project_slab,
    segmenting.segment_volume,
    correcting.correct_outline,
    correcting.draw_outline,
    candidates.find_candidates,
    looking.look,
)
_LEAN: tuple[_Function, ...] = (
    looking.look,
    segmenting.measure,
    measuring.get_intensity_stats,
    segmenting.segment_region,
    segmenting.segment_volume,
    correcting.correct_outline,
    correcting.draw_outline,
    candidates.find_candidates,
)
_BY_NAME = {f.__name__: f for f in _PAPER + _FOR_ANY_IMAGE + _FOR_SEVERAL_IMAGES + _FOR_STACKS}
_IN_FULL = _BY_NAME | {each.__name__: each for each in _LEAN}
"""The lean set's form of a tool may take more than the paper's."""
_ON_SEVERAL_TILES = ("correct_outline", "draw_outline")
_ON_ANY_VIEW = (*_ON_SEVERAL_TILES, "segment_volume", "find_candidates", "look")
"""The tools that take `view` in the paper's set too."""
_SHAPES = ("box", "point")


@dataclass(frozen=True)
class ImageKinds:
    """This says what the images have, which decides the tools. By default they have it all."""

    several: bool = True
    stacks: bool = True
    flat: bool = True
    planes: bool = True
    frames: bool = True

    @classmethod
    def of(cls, patient: Patient) -> Self:
        stacks = [each.is_stack for each in patient.series]
        planes = any(len(each.planes) > 1 for each in patient.series)
        frames = any(each.frames > 1 for each in patient.series)
        return cls(len(stacks) > 1, any(stacks), not all(stacks), planes, frames)

    def use(self, name: str) -> bool:
        """Return whether a tool of the lean set, or an argument, is of use with these images."""
        return {
            **dict.fromkeys(("image", "minus"), self.several),
            **dict.fromkeys(("slice", "first_slice", "last_slice", "slab"), self.stacks),
            "segment_volume": self.stacks,
            "segment_region": self.flat,
            "plane": self.planes,
            "show": self.several or self.planes,
            "frame": self.frames,
        }.get(name, True)


def checked_toolset(name: str) -> str:
    if name not in ("tools", "viewer"):
        raise InputError(f"toolset is 'tools' or 'viewer', not {name!r}.")
    return name


def create_visual_tools(
    disabled_tools: Iterable[str] | None = None, config: ImageProcessingConfig | None = None
) -> list[Tool]:
    """Return the 23 visual tools, with the ranges that `config` gives, less those named."""
    disabled, config = set(disabled_tools or ()), config or get_config().image
    return [_tool(config, each) for each in _PAPER if each.__name__ not in disabled]


@cache
def tools_for(config: ImageProcessingConfig, toolset: str, kinds: ImageKinds) -> tuple[Tool, ...]:
    def offered(function: _Function) -> Tool:
        if toolset != "viewer" and function.__name__ not in _ON_ANY_VIEW:
            return _tool(config, function)
        taken = filter(kinds.use, _tool(config, function).parameters)
        return _on_any_view(config, function, frozenset(taken))

    if toolset == "viewer":
        return tuple(offered(each) for each in _LEAN if kinds.use(each.__name__))
    further = _FOR_ANY_IMAGE + _FOR_SEVERAL_IMAGES * kinds.several + _FOR_STACKS * kinds.stacks
    return tuple(map(offered, _PAPER + further))


def tool_taking(config: ImageProcessingConfig, name: str, taken: Iterable[str]) -> Tool | None:
    """Return the built-in viewer tool of this name, in the form that has these parameters."""
    if name in _BY_NAME and "view" in (taken := frozenset(taken)):
        return _on_any_view(config, _IN_FULL[name], taken - {"view"})
    return _tool(config, _BY_NAME[name]) if name in _BY_NAME else None


@cache
def _tool(config: ImageProcessingConfig, function: _Function) -> Tool:
    category = "visual" if _BY_NAME[function.__name__] in _PAPER else "study"
    return tool_from_function(function, config, category)


@cache
def _on_any_view(config: ImageProcessingConfig, function: _Function, taken: frozenset[str]) -> Tool:
    """Return a tool with just these of its parameters, and with `view`."""
    tool = _tool(config, function)

    async def execute(
        registry: ToolRegistry, /, view: int | None = None, **given: Any
    ) -> ToolResult:
        if wrong := violations(arguments := thaw(given), tool.schema):
            raise ToolExecutionError(f"Bad arguments for {tool.name}: {'; '.join(wrong)}")
        target = _target(registry.get_image_manager(), view, tool, arguments)
        return await tool.execute(registry, target, **given)

    parameters = {k: map_schema(thaw(v), _brief) for k, v in tool.parameters.items() if k in taken}
    parameters["view"] = {"type": "integer", "default": None}
    return replace(tool, parameters=parameters, execute=execute)


def _target(viewer: Viewer, number: int | None, tool: Tool, arguments: Json) -> Target:
    """Return the place that a call means: on the view that it names, or else on the last look."""
    focus, shapes = viewer.focus, _boxes_and_points(arguments, tool.schema)
    picture = focus.tiles if shapes else None
    if number is not None:
        if not 0 <= number < len(viewer.views):
            seen = f"views 0 to {len(viewer.views) - 1}" if viewer.views else "no views"
            raise ToolExecutionError(f"There is no view {number}: you have seen {seen}.")
        if not (picture := viewer.views[number]).panels:
            raise ToolExecutionError(f"View {number} is not a view of the scan.")
        if window := viewer.windows.get(number):  # What was seen on that view should stay visible.
            there = Target.on(picture, shapes[:1], focus, viewer.box_format).focus
            focus = there.moved_to(there.view.changed(window=window))
    current = focus.view.panels, focus.view.spec.slab is not None
    if picture is None or (picture.panels, picture.is_projection) == current:
        return Target(focus, viewer.box_format)
    if tool.name in _ON_SEVERAL_TILES and len(picture.panels) > 1:  # Each point has its own tile.
        return Target(focus, viewer.box_format, picture, all(max(each) < 2 for each in shapes))
    needs_slice = tool.name == "get_intensity_stats"
    meant = {each.grid.place if needs_slice else each.grid.image for each in picture.panels}
    says_where = shapes or {"image", "slice", "candidate", "accept"} & arguments.keys()
    if len(meant) > 1 and not says_where:
        raise ToolExecutionError(f"View {number} has several tiles. Give a box or point on one.")
    return Target.on(picture, shapes, focus, viewer.box_format)


def _brief(node: Json) -> Json:
    """Leave out how many numbers a box or point has, as the prompt says that once for all tools."""
    said = ("minItems", "maxItems") if node.get("format") in _SHAPES else ()
    return {key: value for key, value in node.items() if key not in said}


def _boxes_and_points(arguments: Json, schema: Json) -> list[Shape]:
    found = []

    def visit(value: Any, nodes: Sequence[Node], _path: str) -> Any:
        if any(node.get("format") in _SHAPES for node in nodes):
            found.append(value)
        return value

    rewrite(arguments, schema, visit)
    return found
