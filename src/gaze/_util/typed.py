"""Reading stored JSON as the typed value that wrote it."""

from __future__ import annotations

from functools import cache
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from gaze.exceptions import InputError

T = TypeVar("T")
_adapter = cache(TypeAdapter[Any])


def parse_as(kind: type[T], value: object, where: str) -> T:
    """Keys that `kind` lacks are ignored, and fields that the value lacks take their defaults."""
    try:
        return cast("T", _adapter(cast("Any", kind)).validate_python(value))
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        fault = ": ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"])))
    except RecursionError:
        fault = "it is nested too deeply"
    raise InputError(f"{where} is damaged ({fault}).")
