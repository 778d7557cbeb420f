"""A processor's hooks, as the loop calls them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from gaze.types import Turn
from gaze.values import Json, dumps, shorten


@dataclass(frozen=True)
class ProcessorReferee:
    processor: Any
    schema: Any

    def should_continue(self, response: Json) -> bool:
        return bool(self.processor.should_continue(response))

    def confidence(self, response: Json, turns: list[Turn]) -> float:
        return float(self.processor.calculate_confidence(response, turns))

    def objection(self, response: Json) -> str | None:
        # The validator runs before the schema check, so it may trip over a malformed answer.
        try:
            if not self.processor.validate_response(response):
                return "the task's validator rejected the answer"
        except Exception as error:
            return shorten(f"the task's validator raised {type(error).__name__}: {error}", 600)
        is_model = isinstance(self.schema, type) and issubclass(self.schema, BaseModel)
        return _model_objection(self.schema, response) if is_model else None


def _model_objection(model: type[BaseModel], response: Json) -> str | None:
    """A Pydantic model's own validators can ask for more than its JSON Schema does."""
    declared = any(field.alias == "continue" for field in model.model_fields.values())
    try:
        model.model_validate_json(
            dumps({key: value for key, value in response.items() if declared or key != "continue"})
        )
    except ValidationError as error:
        faults = (f"/{'/'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        return shorten("; ".join(faults), 600)
    return None
