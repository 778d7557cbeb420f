"""This module makes a tool from a typed function.

The function's name, docstring and annotations are the only definition: the JSON Schema, the
checks and the reference page all come from them. A parameter is described by a string in its
`Annotated` type or in the docstring's `Args:` section. One whose type is `Viewer`, `Target` or
`ToolRegistry` is filled in, and hidden from the model.
"""

import asyncio
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numpy as np
from docstring_parser import ParseError
from docstring_parser.google import DEFAULT_SECTIONS, GoogleParser
from PIL.Image import Image
from pydantic import PydanticUserError, TypeAdapter
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from gaze.core.config import ImageProcessingConfig
from gaze.core.errors import InputError, ToolExecutionError
from gaze.core.schema.walk import map_schema, resolve
from gaze.core.types import ToolResult
from gaze.core.util.values import Json, json_text
from gaze.scans.window import Pixels
from gaze.viewer.tools.registry import ToolRegistry
from gaze.viewer.tools.target import Target
from gaze.viewer.tools.tool import Tool
from gaze.viewer.tools.viewer import Viewer

_ARGS_PARSER = GoogleParser([section for section in DEFAULT_SECTIONS if section.key == "param"])


@dataclass(frozen=True)
class Range:
    """This bounds a parameter by numbers, or by the names of `ImageProcessingConfig` fields."""

    minimum: float | str
    maximum: float | str | None = None


def tool_from_function(
    function: Callable[..., Any], config: ImageProcessingConfig, category: str | None = None
) -> Tool:
    name = getattr(function, "__name__", repr(function))
    if not inspect.isroutine(function):
        raise InputError(f"A tool is a Tool or a function, not {name}.")
    summary, notes = _read_docstring(inspect.getdoc(function) or name.replace("_", " "))
    supplied, adapters, parameters = {}, dict[str, TypeAdapter[Any]](), {}
    try:
        hints = get_type_hints(function, include_extras=True)
        for key, parameter in inspect.signature(function).parameters.items():
            if hints.get(key) in (Viewer, ToolRegistry, Target):
                supplied[key] = hints[key]
            elif parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
                if key not in hints:
                    raise InputError(f"Tool {name}: give its parameter {key!r} a type.")
                if isinstance(parameter.default, FieldInfo):
                    form = f"{key}: Annotated[TYPE, Field(...)] = DEFAULT"
                    raise InputError(f"Tool {name}: write its parameter as `{form}`.")
                adapters[key] = TypeAdapter(hints[key])
                schema = _schema(adapters[key], hints[key], config)
                parameters[key] = _described(schema, parameter, notes.get(key))
    except (NameError, PydanticUserError, RecursionError) as error:
        raise InputError(f"Tool {name}: its types have no JSON Schema: {error}") from error

    async def execute(
        registry: ToolRegistry, at: Target | None = None, /, **given: Any
    ) -> ToolResult:
        if unknown := sorted(given.keys() - adapters.keys()):
            takes = ", ".join(adapters) or "no arguments"
            raise ToolExecutionError(f"Unknown argument {unknown[0]!r}: {name} takes {takes}.")
        viewer = registry.get_image_manager()
        arguments = {key: adapters[key].validate_python(value) for key, value in given.items()}

        def call() -> Any:
            filled = {key: _supplied(kind, registry, at) for key, kind in supplied.items()}
            return function(**arguments, **filled)

        is_quick = inspect.iscoroutinefunction(function) or (
            category == "visual" and viewer.draws_quickly
        )
        made = await (_in_turn if is_quick else asyncio.to_thread)(call)
        return _as_result(name, await made if inspect.isawaitable(made) else made, viewer)

    return Tool(name, " ".join(summary.split()), parameters, execute, bool(supplied), category)


async def _in_turn(call: Callable[[], Any]) -> Any:
    """Do quick work after other episodes have had their turn, which costs less than a thread."""
    await asyncio.sleep(0)
    return call()


def _supplied(kind: type, registry: ToolRegistry, at: Target | None) -> object:
    viewer = registry.get_image_manager()
    if kind is Target:
        return at or Target(viewer.focus, viewer.box_format)
    return viewer if kind is Viewer else registry


def _read_docstring(text: str) -> tuple[str, dict[str, str | None]]:
    """Return the descriptions of the tool and its parameters. Broken `Args:` stay in the first."""
    try:
        notes = {each.arg_name: each.description for each in _ARGS_PARSER.parse(text).params}
    except ParseError:
        return text, {}
    return re.split(r"\n\s*(?:Args|Arguments|Returns|Raises):\n", text)[0], notes


def _schema(adapter: TypeAdapter[Any], hint: Any, config: ImageProcessingConfig) -> Json:
    root = adapter.json_schema()

    def simplify(node: Json) -> Json:
        if "$ref" in node:
            node = map_schema(resolve(node.pop("$ref"), root), simplify) | node
        return {key: value for key, value in node.items() if key != "title"}

    schema: Json = map_schema({key: root[key] for key in root if key != "$defs"}, simplify)
    branches = [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]
    if len(branches) == 1:
        schema = branches[0] | {key: schema[key] for key in schema if key != "anyOf"}
    for note in get_args(hint)[1:] if get_origin(hint) is Annotated else ():
        if isinstance(note, str):
            schema["description"] = note
        elif isinstance(note, Range):
            for key, bound in vars(note).items():
                if bound is not None:
                    schema[key] = getattr(config, bound) if isinstance(bound, str) else bound
    return schema


def _described(schema: Json, parameter: inspect.Parameter, note: str | None) -> Json:
    if note:
        schema.setdefault("description", " ".join(note.split()))
    if parameter.default is not parameter.empty:
        schema["default"] = to_jsonable_python(parameter.default, fallback=str)
    return schema


def _as_result(name: str, made: Any, viewer: Viewer) -> ToolResult:
    if isinstance(made, ToolResult):
        return made if made.tool_name else replace(made, tool_name=name)
    if made is None:
        return ToolResult(name, "Done.")
    images: list[Image | Pixels] = []
    rest = _without_images(made, images)
    pictures = tuple(viewer.picture_of_other(each, f"made by {name}") for each in images)
    return ToolResult(name, rest if isinstance(rest, str) else json_text(rest), pictures=pictures)


def _without_images(made: Any, images: list[Image | Pixels]) -> Any:
    """Return what a function returned, with each picture in it moved to `images`."""
    if isinstance(made, Image) or (isinstance(made, np.ndarray) and made.ndim > 1):
        images.append(made)
        return "The picture follows."
    if isinstance(made, list | tuple):
        return [_without_images(item, images) for item in made]
    if isinstance(made, dict):
        return {key: _without_images(item, images) for key, item in made.items()}
    return made
