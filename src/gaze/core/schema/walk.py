"""This module walks a schema, alone or together with a value."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias
from urllib.parse import unquote

from gaze.core.util.data_files import read_data
from gaze.core.util.values import Json, value_at_pointer

Node: TypeAlias = Mapping[str, Any]
Visitor: TypeAlias = Callable[[Any, Sequence[Node], str], Any]

KEYWORDS = {name: set(words) for name, words in read_data(__file__, "keywords.toml").items()}
_NAMED = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_COMBINED = ("allOf", "anyOf", "oneOf")
_CONDITIONAL = ("not", "if", "then", "else")
_NESTED = (*_COMBINED, *_CONDITIONAL, "items", "prefixItems", "additionalProperties", "contains")
_LEADS_ON = frozenset({"$ref", *_COMBINED, "dependentSchemas", "then", "else"})
_TYPES: dict[str, type | tuple[type, ...]] = {
    "object": dict,
    "array": list,
    "string": str,
    "number": (int, float),
    "integer": int,
    "null": type(None),
}


def unwrap(schema: Node) -> Node:
    """Return the JSON Schema itself, whether or not it is wrapped as a `response_format`."""
    inner = schema.get("json_schema", schema)
    wrapped = isinstance(inner, Mapping) and isinstance(inner.get("schema"), Mapping)
    return inner["schema"] if wrapped else schema


def map_schema(schema: Any, change: Callable[[Json], Json]) -> Any:
    """Copy a schema with `change` applied to every subschema, innermost first."""
    if isinstance(schema, list | tuple):
        return [map_schema(item, change) for item in schema]
    if not isinstance(schema, Mapping):
        return schema
    node = dict(schema)
    for key, value in schema.items():
        if key in _NAMED:
            node[key] = {name: map_schema(item, change) for name, item in value.items()}
        elif key in _NESTED:
            node[key] = map_schema(value, change)
    return change(node)


def subschemas(schema: Any) -> list[Json]:
    """Return a schema and every one that is written within it. No `$ref` is followed."""
    found = []

    def note(node: Json) -> Json:
        found.append(node)
        return node

    map_schema(schema, note)
    return found


def resolve(reference: str, root: Node) -> Any:
    """Return what a `$ref` of the form `#/a/b` points to, or `None`."""
    is_local = reference == "#" or reference.startswith("#/")
    return value_at_pointer(root, unquote(reference)) if is_local else None


def expand(node: Any, root: Node, followed: frozenset[str] = frozenset()) -> Iterator[Node]:
    """Yield a subschema, and every one that it refers to or combines."""
    if not isinstance(node, (dict, Mapping)):  # Asking about a dict first is much quicker.
        return
    yield node
    if _LEADS_ON.isdisjoint(node):
        return
    if (reference := node.get("$ref")) and reference not in followed:
        yield from expand(resolve(reference, root), root, followed | {reference})
    branches = [branch for key in _COMBINED for branch in node.get(key, ())]
    branches += node.get("dependentSchemas", {}).values()
    for branch in (*branches, node.get("then"), node.get("else")):
        yield from expand(branch, root, followed)


def types_of(nodes: Sequence[Node]) -> list[str]:
    """Return every type that the subschemas name."""
    declared = [node.get("type", ()) for node in nodes]
    return [name for kind in declared for name in ([kind] if isinstance(kind, str) else kind)]


def has_type(value: Any, name: str) -> bool:
    if isinstance(value, bool):
        return name == "boolean"
    return isinstance(value, _TYPES.get(name, ()))


def rewrite(value: Any, schema: Node, visit: Visitor) -> Any:
    """Replace each part of a value, in place and outermost first, by what `visit` returns.

    `visit` gets the part, the subschemas that may describe it, and its JSON Pointer.
    """

    def descend(part: Any, described: Sequence[Any], path: str) -> Any:
        nodes = [node for each in described for node in expand(each, schema)]
        if not nodes:
            return part
        part = visit(part, nodes, path)
        if isinstance(part, dict):
            nodes = [node for node in nodes if _tag_matches(part, node)] or nodes
            for key, item in part.items():
                part[key] = descend(item, list(_fields(nodes, key)), path + pointer_step(str(key)))
        elif isinstance(part, list):
            for at, item in enumerate(part):
                part[at] = descend(item, [_item(node, at) for node in nodes], f"{path}/{at}")
        return part

    return descend(value, [schema], "")


def _tag_matches(value: Json, node: Node) -> bool:
    """Say whether the value's own tag allows this branch of a tagged union."""
    for key, child in node.get("properties", {}).items():
        if key in value and isinstance(child, (dict, Mapping)):
            allowed = [child["const"]] if "const" in child else child.get("enum", ())
            if len(allowed) == 1 and value[key] != allowed[0]:
                return False
    return True


def _fields(nodes: Sequence[Node], key: str) -> Iterator[Any]:
    for node in nodes:
        named = [node["properties"][key]] if key in node.get("properties", ()) else []
        for pattern, child in node.get("patternProperties", {}).items():
            with suppress(re.error):  # Python cannot compile every JSON Schema pattern.
                named += [child] if re.search(pattern, key) else []
        yield from named or [node.get("additionalProperties")]


def _item(node: Node, index: int) -> Any:
    items = node.get("items")
    fixed = items if isinstance(items, list | tuple) else node.get("prefixItems", ())
    return fixed[index] if index < len(fixed) else items or node.get("contains")


def pointer_step(key: str) -> str:
    """Return what an object's key adds to a JSON Pointer."""
    return "/" + key.replace("~", "~0").replace("/", "~1")
