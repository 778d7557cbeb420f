"""This module validates values against a JSON Schema, with messages that a model can act on."""

from functools import lru_cache
from itertools import islice
from typing import Any

import jsonschema_rs

from gaze.core.errors import InputError
from gaze.core.schema.walk import Node
from gaze.core.util.values import MAX_DEPTH, dumps, loads, shorten, too_deep

_MOST_VIOLATIONS = 8


def check_schema(schema: Node) -> None:
    """Raise `InputError` unless this is a valid schema that needs nothing from the network."""
    if too_deep(schema):
        raise InputError(f"The schema is nested more than {MAX_DEPTH} levels deep.")
    _validator(dumps(schema))


def violations(value: Any, schema: Node) -> list[str]:
    """Describe how a value breaks a schema, with the JSON Pointer of each part at fault."""
    try:
        errors = list(islice(_validator(dumps(schema)).iter_errors(value), _MOST_VIOLATIONS))
    except ValueError as error:  # The value is one that JSON cannot hold.
        return [str(error)]
    return [_describe(error) for error in errors]


@lru_cache(maxsize=512)
def _validator(schema: bytes) -> jsonschema_rs.Validator:
    try:
        return jsonschema_rs.validator_for(loads(schema), offline=True)
    except jsonschema_rs.ValidationError as error:
        raise InputError(f"The schema is not valid JSON Schema: {_describe(error)}") from None
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise InputError(f"The schema is not valid JSON Schema: {error}") from None


def _describe(error: jsonschema_rs.ValidationError) -> str:
    path = "".join(f"/{step}" for step in error.instance_path)
    message = error.message
    if len(message) > 400:  # Keep both ends: the value comes first, and the broken rule last.
        message = f"{shorten(message, 100)} {message[-300:]}"
    return f"{path}: {message}" if path else message
