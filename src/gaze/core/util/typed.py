"""This module turns stored JSON back into the typed value that it was written from."""

from functools import cache
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from gaze.core.errors import InputError

T = TypeVar("T")
_adapter = cache(TypeAdapter[Any])


def parse_as(kind: type[T], value: object, where: str) -> T:
    """Return `value` as a `kind`. Unknown keys are ignored, and missing fields take defaults."""
    try:
        return cast("T", _adapter(cast("Any", kind)).validate_python(value))
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        fault = ": ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"])))
    except RecursionError:
        fault = "it is nested too deeply"
    raise InputError(f"{where} is damaged ({fault}).")
