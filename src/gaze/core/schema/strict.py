"""This module narrows a schema to what a vendor's API can enforce.

OpenAI's strict mode has no optional fields, so a model writes null for them. Those nulls are
taken out of its answer again.
"""

import re
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from gaze.core.schema import walk
from gaze.core.schema.walk import KEYWORDS, Node, has_type, map_schema, types_of
from gaze.core.util.values import Json, only, too_deep

_SCALARS = ("boolean", "integer", "number", "string", "null")
_DEFINITION = re.compile(r"#(/(\$defs|definitions)/[^/]+)?")
_MOST_PROPERTIES, _MOST_CHOICES, _MOST_LEVELS = 5000, 1000, 10
_MOST_OPTIONAL, _MOST_UNIONS = 24, 16


def strict_schema(schema: Json) -> Json | None:
    """Return the nearest strict schema, or `None` if it would shut out valid answers.

    Limits that strict mode lacks are left out. The user's own schema still enforces them.
    """
    nodes: list[Json] = []

    def tighten(node: Json) -> Json:
        if "oneOf" in node:
            node["anyOf"] = node.pop("oneOf")
        if "type" not in node and (kinds := _kinds_of(_choices(node))):
            node["type"] = kinds[0] if len(kinds) == 1 else kinds
        nodes.append(node)
        if "$ref" in node:
            return {key: node[key] for key in ("$ref", "$defs") if key in node}
        node = only(node, KEYWORDS["strict"])
        if "properties" in node:
            required = node.get("required", ())
            node["properties"] = {
                name: child if name in required else {"anyOf": [child, {"type": "null"}]}
                for name, child in node["properties"].items()
            }
            node |= {"required": list(node["properties"]), "additionalProperties": False}
        return node

    strict: Json = map_schema(schema, tighten)
    fits = (
        "properties" in strict
        and "anyOf" not in strict
        and all(map(_expressible, nodes))
        and sum(len(node.get("properties", ())) for node in nodes) <= _MOST_PROPERTIES
        and sum(len(node.get("enum", ())) for node in nodes) <= _MOST_CHOICES
        and not too_deep(schema, 2 * _MOST_LEVELS + 1)
    )
    return strict if fits else None


def closed_schema(schema: Json) -> Json | None:
    """Return the nearest schema with closed objects, no bounds and no recursion, for Anthropic."""
    optional = unions = 0

    def close(node: Json) -> Json:
        nonlocal optional, unions
        if "oneOf" in node:
            node["anyOf"] = node.pop("oneOf")
        optional += len(node.get("properties", {}).keys() - set(node.get("required", ())))
        unions += "anyOf" in node or len(types_of([node])) > 1
        node = only(node, KEYWORDS["closed"])
        return node | ({"additionalProperties": False} if "properties" in node else {})

    if strict_schema(schema) is None or _is_recursive(schema):
        return None
    closed: Json = map_schema(schema, close)
    return closed if optional <= _MOST_OPTIONAL and unions <= _MOST_UNIONS else None


def basic_schema(schema: Json) -> Json:
    """Return a schema with only the keywords that Gemini takes, and nothing beside a `$ref`."""

    def simplify(node: Json) -> Json:
        node |= {"enum": [node["const"]]} if "const" in node else {}
        is_listable = {*_kinds_of(node.get("enum", ()))} <= {"string", "integer", "number"}
        kept = KEYWORDS["basic"] if is_listable else KEYWORDS["basic"] - {"enum"}
        return only(node, {"$ref", "$defs", "definitions"} if "$ref" in node else kept)

    basic: Json = map_schema(schema, simplify)
    return basic


def _is_recursive(schema: Json) -> bool:
    def references(part: Any) -> set[str]:
        return {node["$ref"] for node in walk.subschemas(part) if "$ref" in node}

    graph = {each: references(walk.resolve(each, schema)) for each in references(schema)}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError:
        return True
    return False


def drop_optional_nulls(value: Json, schema: Node) -> list[str]:
    """Remove the nulls by which a model leaves out optional fields, and describe each."""
    changes = []

    def visit(part: Any, nodes: Sequence[Node], path: str) -> Any:
        empty = [key for key in part if part[key] is None] if isinstance(part, dict) else []
        for key in empty:
            fields = [node.get("properties", {}).get(key) for node in nodes]
            described = [each for field in fields for each in walk.expand(field, schema)]
            choices = [choice for each in described for choice in _choices(each)]
            allowed = types_of(described) + _kinds_of(choices)
            optional = any(
                key in node.get("properties", ()) and key not in node.get("required", ())
                for node in nodes
            )
            if optional and allowed and "null" not in allowed:
                del part[key]
                changes.append(f"{path}/{key}: left out, as it is optional and was null")
        return part

    walk.rewrite(value, schema, visit)
    return changes


def _choices(node: Node) -> Sequence[Any]:
    return [node["const"]] if "const" in node else node.get("enum", ())


def _kinds_of(values: Sequence[Any]) -> list[str]:
    kinds = (next((name for name in _SCALARS if has_type(each, name)), "object") for each in values)
    return list(dict.fromkeys(kinds))


def _expressible(node: Json) -> bool:
    kinds = types_of([node])
    others, fields = node.get("additionalProperties"), node.get("properties")
    open_object = fields is None or bool(others) or (not fields and others is not False)
    children = [*(fields or {}).values(), *node.get("anyOf", ())]
    return not (
        KEYWORDS["inexpressible"] & node.keys()
        or not all(isinstance(child, dict) for child in children)
        or not _DEFINITION.fullmatch(node.get("$ref", "#"))
        or not KEYWORDS["describing"] & node.keys()
        or ("object" in kinds and open_object)
        or ("array" in kinds and not isinstance(node.get("items"), dict))
        or set(node.get("required", ())) - set(node.get("properties", ()))
    )
