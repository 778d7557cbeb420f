"""A processor's hooks, as the loop calls them."""

from __future__ import annotations

from dataclasses import dataclass
from types import CoroutineType
from typing import Any

from pydantic import BaseModel, ValidationError

from gaze._util.values import Json, dumps, shorten
from gaze.exceptions import InputError
from gaze.types import Turn


@dataclass(frozen=True)
class ProcessorReferee:
    processor: Any
    schema: Any

    def should_continue(self, response: Json) -> bool:
        return _verdict(self.processor.should_continue(response), "should_continue")

    def confidence(self, response: Json, turns: list[Turn]) -> float:
        return float(self.processor.calculate_confidence(response, turns))

    def objection(self, response: Json) -> str | None:
        is_model = isinstance(self.schema, type) and issubclass(self.schema, BaseModel)
        # Validators run before the schema check, so they may trip over a malformed answer.
        try:
            if not _verdict(self.processor.validate_response(response), "A validator"):
                return "the task's validator rejected the answer"
            return _model_objection(self.schema, response) if is_model else None
        except _AsyncHookError:
            raise
        except Exception as error:
            return shorten(f"the task's validator raised {type(error).__name__}: {error}", 600)


class _AsyncHookError(InputError):
    """The caller's fault, which no other answer would mend."""


def _verdict(returned: object, hook: str) -> bool:
    """A coroutine counts as true, so an async hook would say yes to everything."""
    if isinstance(returned, CoroutineType):
        returned.close()
        raise _AsyncHookError(f"{hook} must be a plain function, not an async one.")
    return bool(returned)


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
