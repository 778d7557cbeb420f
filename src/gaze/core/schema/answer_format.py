"""This module brings the ways in which users write an answer's schema to one form."""

from collections.abc import Mapping
from typing import Any

from gaze.core.errors import InputError
from gaze.core.schema.check import check_schema
from gaze.core.schema.walk import KEYWORDS, expand, types_of, unwrap
from gaze.core.util.values import Json, thaw


def answer_format(schema: Any) -> Json | None:
    """Check a Pydantic model, a JSON Schema or a `response_format`, and give them one form."""
    if hasattr(schema, "model_json_schema"):
        schema = schema.model_json_schema()
    if schema is None or schema == {"type": "json_object"}:
        return None
    if not isinstance(schema, Mapping):
        raise InputError(f"A schema is a dict or a Pydantic model, not {type(schema).__name__}.")
    check_schema(bare := unwrap(schema))
    if bare.keys() - KEYWORDS["notes"] and not bare.keys() & KEYWORDS["rules"]:
        raise InputError(
            'The schema would accept any answer. Write it as {"type": "object", "properties": ...}.'
        )
    root = list(expand(bare, bare))
    if "object" not in (types_of(root) or ["object"]):
        raise InputError('The schema must describe a JSON object: give it "type": "object".')
    wrapper = {} if bare is schema else schema.get("json_schema", schema)
    return {"name": "answer", "strict": True, **thaw(wrapper), "schema": thaw(bare)}
