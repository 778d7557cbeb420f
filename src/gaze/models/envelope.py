"""The envelope lets a model call tools although it has no tool calling of its own.

Every reply is one JSON object: `{"tool": NAME, "arguments": {...}}` or `{"answer": {...}}`.
A single schema then covers the whole choice, so constrained decoding can enforce it. With no
tools there is no choice to make, and no envelope.
"""

import json
import re
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from gaze.core.schema.walk import Node, expand, map_schema, types_of
from gaze.core.util.parsing import parse_json, split_thoughts, whole_object
from gaze.core.util.values import Json, thaw, without
from gaze.models.messages import parts_of, text_of, text_part

_RULE = (
    'Reply with one JSON object and nothing else: {"tool": NAME, "arguments": {...}} to use a '
    'tool, or {"answer": {...}} to answer.'
)
_DEFINITIONS = ("$defs", "definitions")
_SHAPES = ("box", "point")
_SENTENCE_END = re.compile(r"(?<=\.)\s+(?=[A-Z])|\n")


def envelope_schema(
    tools: Sequence[Node] | None, answer_schema: Node | None, tool_choice: str = "auto"
) -> Json | None:
    """Return the schema of a whole reply, or `None` if there are neither tools nor a schema."""
    if not tools:
        return None if answer_schema is None else dict(thaw(answer_schema))
    definitions: Json = {}
    replies = []
    if tool_choice != "none":
        for index, tool in enumerate(map(_function, tools)):
            parameters = tool.get("parameters") or object_schema()
            arguments = _nest(parameters, f"tool{index}", definitions)
            name = {"type": "string", "enum": [tool["name"]]}
            replies.append(object_schema(tool=name, arguments=arguments))
    if tool_choice != "required":
        answer = _nest(answer_schema or {"type": "object"}, "answer", definitions)
        replies.append(object_schema(answer=answer))
    schema = replies[0] if len(replies) == 1 else {"anyOf": replies}
    return {**schema, "$defs": definitions} if definitions else schema


def envelope_messages(
    messages: Sequence[Node], tools: Sequence[Node] | None, *, detailed: bool = False
) -> list[Json]:
    """Return a Chat Completions history in the system, user and assistant roles alone.

    A tool is listed by its signature and first sentence, or with `detailed` by all its text.
    No turn depends on later messages, so the result for a longer history keeps the same prefix.
    """
    turns: list[tuple[str, list[Json]]] = []
    names: dict[str, str] = {}
    for message in messages:
        role, parts = message["role"], parts_of(message)
        if role == "assistant":
            calls = message.get("tool_calls") or ()
            names.update({call.get("id"): _function(call)["name"] for call in calls})
            parts = [text_part(_spoken(text_of(message), calls, enveloped=bool(tools)))]
        elif role == "tool":
            name = names.get(message.get("tool_call_id", ""), "the tool")
            role, parts = "user", [text_part(f"Result of {name}:"), *parts]
        elif role == "developer":
            role = "system"
        if turns and role == turns[-1][0] != "assistant":
            turns[-1][1].extend(parts)
        else:
            turns.append((role, parts))
    if tools:
        if not turns or turns[0][0] != "system":
            turns.insert(0, ("system", []))
        turns[0][1].append(text_part(_listing(tools, detailed)))
    return [_message(role, parts) for role, parts in turns]


def open_envelope(text: str, call_id: str | None = None) -> tuple[str, list[Json] | None]:
    """Return a reply's text and calls. A reply that is not a whole envelope passes unchanged."""
    reply = whole_object(split_thoughts(text)[1]) or {}
    if reply.keys() == {"answer"} and isinstance(reply["answer"], dict):
        return _json(reply["answer"]), None
    if isinstance(reply.get("tool"), str) and reply.keys() <= {"tool", "arguments"}:
        arguments = reply.get("arguments") or {}
        written = arguments if isinstance(arguments, str) else _json(arguments)
        return "", [{"id": call_id or new_call_id(), "name": reply["tool"], "arguments": written}]
    return text, None


def new_call_id() -> str:
    return f"call_{uuid.uuid4().hex[:12]}"


def _function(item: Node) -> Node:
    function: Node = item.get("function", item)
    return function


def _json(value: Any) -> str:
    """Return JSON spaced as models write it, so that a reply reads the same in the history."""
    text = json.dumps(value, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()  # a lone surrogate stays an escape


def object_schema(**fields: Any) -> Json:
    """Return the schema of an object that has all of these fields and no others."""
    closed = {"required": list(fields), "additionalProperties": False}
    return {"type": "object", "properties": fields, **closed}


def _nest(schema: Node, owner: str, definitions: Json) -> Json:
    """Prepare a schema to sit inside another, moving what it refers to into `definitions`."""
    into_body = []

    def repoint(node: Json) -> Json:
        head, *steps = str(node.get("$ref", "")).split("/")
        if head != "#":
            return node
        if len(steps) > 1 and steps[0] in _DEFINITIONS:
            steps = [f"{owner}_{steps[0].lstrip('$')}_{steps[1]}", *steps[2:]]
        else:
            steps = [owner, *steps]
            into_body.append(node)
        return {**node, "$ref": "/".join(["#/$defs", *steps])}

    body: Json = map_schema(thaw(schema), repoint)
    for key in _DEFINITIONS:
        for name, definition in body.pop(key, {}).items():
            definitions[f"{owner}_{key.lstrip('$')}_{name}"] = definition
    # An `$id` would make the references resolve against this part instead of the root.
    body = without(body, "$id", "$schema")
    if not into_body:
        return body
    definitions[owner] = body
    return {"$ref": f"#/$defs/{owner}"}


def _spoken(text: str, calls: Sequence[Node], enveloped: bool) -> str:
    """Return an earlier reply as the model should have written it."""
    if not calls:
        answer = whole_object(text) if enveloped else None
        return text if answer is None else _json({"answer": answer})
    lines = [text] if text.strip() else []
    for call in map(_function, calls):
        arguments = call.get("arguments") or {}
        try:
            arguments = parse_json(arguments) if isinstance(arguments, str) else thaw(arguments)
        except ValueError:
            arguments = str(arguments)
        lines.append(_json({"tool": call["name"], "arguments": arguments}))
    return "\n".join(lines)


def _message(role: str, parts: list[Json]) -> Json:
    if all(part.get("type") == "text" for part in parts):
        return {"role": role, "content": "\n".join(part["text"] for part in parts)}
    return {"role": role, "content": parts}


def _listing(tools: Sequence[Node], detailed: bool) -> str:
    lines = ["Tools (? marks an optional argument):"]
    shapes: dict[str, str] = {}
    for tool in map(_function, tools):
        schema = tool.get("parameters") or {}
        fields, notes = [], []
        for name, node in schema.get("properties", {}).items():
            nodes = list(expand(node, schema))
            mark = "" if name in schema.get("required", ()) else "?"
            kind = _kind(nodes, schema)
            fields.append(name + mark if kind == name else f"{name}{mark}: {kind}")
            if note := next((each["description"] for each in nodes if "description" in each), ""):
                notes.append(f"    {name}: {note}")
                if kind in _SHAPES:
                    shapes.setdefault(kind, note)
        about = (tool.get("description") or "").strip()
        about = about if detailed else _SENTENCE_END.split(about)[0]
        lines.append(f"{tool['name']}({', '.join(fields)}) {about}".rstrip())
        lines += notes if detailed else []
    lines += [] if detailed else [f"{kind}: {note}" for kind, note in shapes.items()]
    return "\n".join([*lines, _RULE])


def _kind(nodes: Sequence[Node], root: Node, depth: int = 2) -> str:
    """Describe a parameter's type in a few characters."""
    for node in nodes:
        if node.get("format") in _SHAPES:
            return str(node["format"])
        if "enum" in node:
            return "|".join(each if isinstance(each, str) else _json(each) for each in node["enum"])
        if "minimum" in node and "maximum" in node:
            return f"{node['minimum']} to {node['maximum']}"
        if depth and isinstance(node.get("items"), Mapping):
            return f"[{_kind(list(expand(node['items'], root)), root, depth - 1)}, ...]"
        if depth and node.get("properties"):
            fields = (
                f"{name}: {_kind(list(expand(child, root)), root, depth - 1)}"
                for name, child in node["properties"].items()
            )
            return "{" + ", ".join(fields) + "}"
    return "|".join(dict.fromkeys(types_of(nodes))) or "any"
