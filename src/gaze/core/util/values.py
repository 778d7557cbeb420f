"""This module freezes, thaws and serialises JSON values."""

import dataclasses
import json
from collections.abc import Container, Mapping
from typing import Any, NoReturn, TypeAlias

import orjson

Json: TypeAlias = dict[str, Any]

MAX_DEPTH = 64
"""This is the deepest nesting accepted in a schema, an answer or a tool's arguments."""

# Asking whether a value is a `Mapping` is slow, so the common kinds are asked about first.
_SCALARS = frozenset({str, int, float, bool, type(None)})
_SEQUENCES, _MAPPINGS = (list, tuple), (dict, Mapping)
_OPTIONS = orjson.OPT_SERIALIZE_NUMPY, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
"""Allowing keys that are not text slows every dict, and few values have any."""


class FrozenDict(dict[str, Any]):
    """This is a read-only dict. Unlike a mapping proxy, it pickles and `json.dumps` takes it."""

    def _refuse(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        raise TypeError("This mapping is read-only. Copy it with dict() to change it.")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


def freeze(value: Any) -> Any:
    """Copy a value with its mappings made read-only and its lists made tuples."""
    if type(value) in _SCALARS or type(value) is FrozenDict:
        return value
    if isinstance(value, _SEQUENCES):
        return tuple([freeze(item) for item in value])
    if isinstance(value, _MAPPINGS):
        return FrozenDict({key: freeze(item) for key, item in value.items()})
    return value


def thaw(value: Any) -> Any:
    """Copy a value as plain dicts and lists."""
    if type(value) in _SCALARS:
        return value
    # Every turn copies the whole history, which is mostly text.
    if isinstance(value, _SEQUENCES):
        return [item if type(item) is str else thaw(item) for item in value]
    if isinstance(value, _MAPPINGS):
        return {key: item if type(item) is str else thaw(item) for key, item in value.items()}
    return value


def too_deep(value: Any, limit: int = MAX_DEPTH) -> bool:
    """Say whether containers are nested more than `limit` levels deep."""
    if type(value) in _SCALARS or not isinstance(value, _SEQUENCES + _MAPPINGS):
        return False
    items = value if isinstance(value, _SEQUENCES) else value.values()
    return limit == 0 or any(too_deep(item, limit - 1) for item in items)


def only(value: Mapping[str, Any], keys: Container[str]) -> Json:
    return {key: item for key, item in value.items() if key in keys}


def without(value: Mapping[str, Any], *keys: str) -> Json:
    return {key: item for key, item in value.items() if key not in keys}


def value_at_pointer(value: Any, pointer: str) -> Any:
    """Return the part of a value that a JSON Pointer names, or `None` if there is none."""
    for step in pointer.split("/")[1:]:
        if isinstance(value, _SEQUENCES):
            value = {str(index): item for index, item in enumerate(value)}
        key = step.replace("~1", "/").replace("~0", "~")
        value = value.get(key) if isinstance(value, _MAPPINGS) else None
    return value


def decode_shallow(decoder: json.JSONDecoder, text: str) -> Any:
    """Parse JSON, and raise `RecursionError` if it is nested more than `MAX_DEPTH` levels deep."""
    value = decoder.decode(text)
    # Counting brackets is much quicker than walking the value, and settles a short text.
    if text.count("[") + text.count("{") > MAX_DEPTH and too_deep(value):
        raise RecursionError
    return value


def dumps(value: Any) -> bytes:
    """Serialise anything as one line of JSON. A value that JSON cannot hold becomes its text."""
    for options in _OPTIONS:
        try:
            return orjson.dumps(value, default=_plain, option=options)
        except orjson.JSONEncodeError:
            continue
    # Models write huge integers and lone surrogates.
    return json.dumps(value, default=_plain, separators=(",", ":")).encode()


def loads(data: bytes | str) -> Any:
    """Parse JSON, including all that `dumps` writes, or raise a `ValueError`."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        try:
            return json.loads(data)
        except RecursionError:
            raise ValueError("the JSON is nested too deeply") from None


def json_text(value: Any) -> str:
    return dumps(value).decode()


def shorten(text: str, limit: int) -> str:
    """Cut text to at most `limit` characters, marking the cut."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple):
        return value._asdict() if hasattr(value, "_asdict") else list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    return value.tolist() if hasattr(value, "tolist") else str(value)
