"""What an episode is given. `Task` is data, and the two protocols are the code around it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from gaze._util.values import Json, thaw
from gaze.agent.episode import Rules
from gaze.exceptions import InputError
from gaze.geometry import BoxFormat
from gaze.schema.check import check_schema
from gaze.schema.walk import expand, types_of, unwrap
from gaze.types import ToolCall, ToolResult, Turn

_NOTES = {"$schema", "$id", "$comment", "title", "description"}
_RULES = {
    *("type", "enum", "const", "$ref", "$dynamicRef", "allOf", "anyOf", "oneOf", "not", "if"),
    *("properties", "required", "additionalProperties", "patternProperties", "propertyNames"),
    *("minProperties", "maxProperties", "unevaluatedProperties"),
    *("dependentRequired", "dependentSchemas", "dependencies"),
}
"""JSON Schema ignores unknown keys, so without one of these an example answer passes for one."""


@dataclass(frozen=True)
class Task:
    system: str
    user: str
    answer_format: Json | None
    """The user's schema, as `name`, `strict` and `schema`."""
    tools: list[Json]
    rules: Rules
    box_format: BoxFormat = BoxFormat.XYXY_PX
    max_images: int | None = None
    max_tool_chars: int = 8000
    max_calls_per_turn: int = 32
    pictures_in_tool_messages: bool = False
    free_text: bool = False
    """Ask for the schema's fields as lines of text, and hold the reply to no schema."""
    withhold: Literal["scan", "tool_pictures"] | None = None
    """For controls: send the scan's caption without the scan, or tools' pictures all black."""

    @property
    def schema(self) -> Json | None:
        return self.answer_format["schema"] if self.answer_format else None

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Task:
        typed = {"rules": Rules(**data["rules"]), "box_format": BoxFormat(data["box_format"])}
        return cls(**{**data, **typed})


class Toolbox(Protocol):
    async def answer(self, calls: Sequence[ToolCall]) -> list[ToolResult]: ...


class Referee(Protocol):
    """The decisions that users' code makes. All are recorded, so replay needs none of it."""

    def should_continue(self, response: Json) -> bool: ...

    def objection(self, response: Json) -> str | None:
        """Why the response is refused, if it is. This may edit the response."""

    def confidence(self, response: Json, turns: list[Turn]) -> float: ...


def answer_format(schema: Any) -> Json | None:
    """Check a Pydantic model, a JSON Schema or a `response_format`, and give them one form."""
    if hasattr(schema, "model_json_schema"):
        schema = schema.model_json_schema()
    if schema is None or schema == {"type": "json_object"}:
        return None
    if not isinstance(schema, Mapping):
        raise InputError(f"A schema is a dict or a Pydantic model, not {type(schema).__name__}.")
    check_schema(bare := unwrap(schema))
    if bare.keys() - _NOTES and not bare.keys() & _RULES:
        raise InputError(
            'The schema would accept any answer. Write it as {"type": "object", "properties": ...}.'
        )
    root = list(expand(bare, bare))
    if "object" not in (types_of(root) or ["object"]):
        raise InputError('The schema must describe a JSON object: give it "type": "object".')
    wrapper = {} if bare is schema else schema.get("json_schema", schema)
    return {"name": "answer", "strict": True, **thaw(wrapper), "schema": thaw(bare)}
