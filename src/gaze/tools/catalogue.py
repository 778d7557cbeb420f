"""Which tools a processor offers for which inputs."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from gaze.config import ImageProcessingConfig
from gaze.exceptions import InputError
from gaze.imaging.inputs import ImageInput
from gaze.tools.registry import ToolRegistry
from gaze.tools.search import create_search_tools
from gaze.tools.tool import Tool
from gaze.tools.typed import tool_from_function
from gaze.tools.visual import create_visual_tools, study_tools


def built_in_tools(config: ImageProcessingConfig) -> list[Tool]:
    study = study_tools(config, several=True, stacks=True)
    return [*create_visual_tools(config=config), *study, *create_search_tools()]


def viewer_tools(registry: ToolRegistry) -> list[str]:
    """The names of a registry's tools that replay can run for itself."""
    viewer = registry.get_image_manager()
    ours = [] if viewer.edits else built_in_tools(viewer.config)
    return [t.name for t in ours if t.requires_image and registry.get_tool(t.name) is t]


class Catalogue:
    def __init__(
        self,
        config: ImageProcessingConfig,
        own: Iterable[Tool | Callable[..., Any]] = (),
        disabled: Iterable[str] | None = None,
        has_other_tools: bool = False,
    ) -> None:
        """With `has_other_tools`, a disabled name that resembles none here may be one of those."""
        self._config = config
        self._own = [t if isinstance(t, Tool) else tool_from_function(t, config) for t in own]
        self.disabled = {disabled} if isinstance(disabled, str) else set(disabled or ())
        names = [tool.name for tool in self._own]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"Two tools are named {twice[0]!r}.")
        known = {*names, *(tool.name for tool in built_in_tools(config))}
        for name in sorted(self.disabled - known):
            close = difflib.get_close_matches(name, known, n=1, cutoff=0.75)
            if close or not has_other_tools:
                hint = f"Did you mean {close[0]!r}?" if close else "`gaze tools` lists them."
                raise InputError(f"disabled_tools names {name!r}, which is no tool. {hint}")

    def offer(self, images: Sequence[ImageInput], visual: bool, search: bool) -> list[Tool]:
        """The user's own tools are always offered, and replace built-in ones of their name."""
        tools = []
        if visual and images:
            stacks = any(image.source and image.source.is_stack for image in images)
            tools += create_visual_tools(config=self._config)
            tools += study_tools(self._config, len(images) > 1, stacks)
        tools += create_search_tools() if search else []
        by_name = {tool.name: tool for tool in (*tools, *self._own)}
        return [tool for name, tool in by_name.items() if name not in self.disabled]
