"""Which tools are offered for which inputs, and which of them replay can run."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeAlias

from gaze.config import ImageProcessingConfig
from gaze.exceptions import InputError
from gaze.imaging.inputs import ImageInput
from gaze.imaging.segmentation.choice import DEFAULT_SEGMENTER
from gaze.imaging.series import READERS_REVISION
from gaze.tools.opening import opening_revision
from gaze.tools.registry import ToolRegistry
from gaze.tools.search import create_search_tools
from gaze.tools.tool import Tool, ToolSpec
from gaze.tools.toolsets import tool_taking, tools_for
from gaze.tools.typed import tool_from_function
from gaze.tools.viewer import Viewer
from gaze.tools.visual import REVISIONS, REVISIONS_WITHOUT_STACKS

ToolLike: TypeAlias = Tool | Callable[..., Any]

OPENING, READERS, MARKS = "the opening views", "the readers", "the marks"
"""What has a revision besides the tools. No tool can have these names."""
_SEGMENTING = ("segment_region", "segment_volume", "correct_outline")
"""Replay has only the default segmenter, so with another these are answered from the record."""


def built_in_tools(
    config: ImageProcessingConfig, search: bool = True, toolset: str = "tools"
) -> list[Tool]:
    return [*tools_for(config, toolset), *(create_search_tools() if search else ())]


def viewer_tools(registry: ToolRegistry) -> list[str]:
    """The names of a registry's tools that do what the built-in ones do, however described."""
    viewer = registry.get_image_manager()
    recorded = () if viewer.segmenter.name == DEFAULT_SEGMENTER.name else _SEGMENTING
    return [
        name
        for name in (() if viewer.edits else registry.get_tool_names())
        if name not in recorded
        and (tool := registry.get_tool(name))
        and (ours := tool_taking(viewer.config, name, frozenset(tool.parameters)))
        and (tool.execute, tool.requires_image, tool.schema) == (ours.execute, True, ours.schema)
    ]


def revisions_of(viewer: Viewer, names: Collection[str]) -> dict[str, int]:
    current = REVISIONS if viewer.has_stacks else REVISIONS | REVISIONS_WITHOUT_STACKS
    revisions = {name: revision for name, revision in current.items() if name in names}
    others = {OPENING: opening_revision(viewer), MARKS: viewer.marks_revision}
    return revisions | others | {READERS: READERS_REVISION}


class Catalogue:
    """The built-in tools, and the user's own, which replace built-in ones of their name."""

    def __init__(self, config: ImageProcessingConfig, own: Iterable[ToolLike] = ()) -> None:
        self._config, self._given = config, list(own)
        self._own = self.convert(self._given)
        names = [tool.name for tool in self._own]
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"Two tools are named {twice[0]!r}.")

    def __reduce__(self) -> tuple[Any, ...]:
        return Catalogue, (self._config, self._given)

    def convert(self, tools: Iterable[ToolLike]) -> list[Tool]:
        return [t if isinstance(t, Tool) else tool_from_function(t, self._config) for t in tools]

    def offer(
        self, images: Sequence[ImageInput], visual: bool, search: bool, toolset: str
    ) -> list[Tool]:
        tools = tools_for(self._config, toolset, images) if visual and images else []
        tools += create_search_tools() if search else []
        return list({tool.name: tool for tool in (*tools, *self._own)}.values())

    def specs(self, visual: bool, search: bool, toolset: str) -> tuple[ToolSpec, ...]:
        """Of every tool that `offer` may give."""
        ours = tools_for(self._config, toolset) if visual else []
        ours += create_search_tools() if search else []
        return (
            *(ToolSpec(t.name, REVISIONS.get(t.name, 1), t._digest, is_own=False) for t in ours),
            *(ToolSpec(t.name, 1, t._digest, is_own=True) for t in self._own),
        )

    def check_disabled(self, names: Collection[str], others: Collection[str] | None = ()) -> None:
        """`others` names any further tools. If they are unknown, only a misspelling is refused."""
        known = {*(others or ()), *(t.name for t in (*self._own, *built_in_tools(self._config)))}
        for name in sorted(set(names) - known):
            close = difflib.get_close_matches(name, known, n=1, cutoff=0.75)
            if close or others is not None:
                hint = f"Did you mean {close[0]!r}?" if close else "`gaze tools` lists them."
                raise InputError(f"disabled_tools names {name!r}, which is no tool. {hint}")


def as_names(given: Iterable[str] | None) -> frozenset[str]:
    return frozenset([given] if isinstance(given, str) else given or ())
