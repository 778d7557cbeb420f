"""This module checks a frozen dataclass's fields against their annotations, with pydantic."""

from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from typing import Annotated, Any, get_type_hints

from gaze.core.errors import InputError


def check_fields(instance: Any, *, strict: bool, **bounds: Mapping[str, int]) -> None:
    """Raise an `InputError` that names the first bad field. Call it from `__post_init__`.

    A number must be positive, unless `bounds` has pydantic's `gt`, `ge` or `le` for its field.
    Without `strict`, values such as "3" are converted. With it they are refused, as is infinity,
    and a flag may be any value. Defaults are not checked, so they do not import pydantic.
    """
    for item in fields(instance):
        value = getattr(instance, item.name)
        factory: object = item.default_factory
        if value is item.default or type(value) is factory:
            continue
        if strict and item.type in (bool, "bool"):
            continue
        from pydantic import ValidationError

        limits = bounds.get(item.name, {"gt": 0})
        adapter = _adapter(instance.__class__, item.name, strict, **limits)
        try:
            checked = adapter.validate_python(value, strict=strict)
        except ValidationError as error:
            cause = error.errors()[0]["msg"].replace("Input should", "it must")
            raise InputError(f"The field {item.name} cannot be {value!r}: {cause}.") from None
        if not strict:
            object.__setattr__(instance, item.name, checked)


@cache
def _adapter(owner: type, name: str, strict: bool, **limits: Any) -> Any:
    from pydantic import Field, TypeAdapter

    hint = get_type_hints(owner)[name]
    if strict and hint is float:
        limits["allow_inf_nan"] = False
    is_number = hint in (int, float, int | None, float | None)
    return TypeAdapter(Annotated[hint, Field(**limits)] if is_number else hint)
