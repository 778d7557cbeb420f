"""Recovering tool calls that a server left in the text, because its parser missed them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from gaze.parsing import parse_json, whole_object
from gaze.schema.walk import expand, types_of
from gaze.values import Json, json_text

_BLOCK = re.compile(
    # A server that stops at the closing tag leaves it out.
    r"<tool_call>((?:(?!<tool_call>).)*?)(?:</tool_call>|\Z)"
    r"|\[TOOL_REQUEST\](.*?)\[END_TOOL_REQUEST\]",
    re.DOTALL,
)
_FUNCTION = re.compile(r"\s*<function=([^>\s]+)>(.*?)</function>\s*", re.DOTALL)
_PARAMETER = re.compile(r"<parameter=([^>\s]+)>\n?(.*?)\n?</parameter>", re.DOTALL)
_PYTHON = {"True": "true", "False": "false", "None": "null"}


def calls_in_text(text: str, tools: dict[str, Json]) -> tuple[str, list[Json]]:
    """The text without its calls, and the calls."""
    calls = []

    def take(block: re.Match[str]) -> str:
        if (call := _call(block[1] or block[2] or "", tools)) is None:
            return block[0]
        calls.append(call)
        return ""

    rest = _BLOCK.sub(take, text)
    return (rest.strip() if calls else text), calls


def calls_ending(reasoning: str, tools: dict[str, Json]) -> list[Json]:
    """Calls to real tools with which the reasoning ends. One that it goes on from is a mention."""
    calls: list[Json] = []
    end = len(reasoning)
    for block in reversed(list(_BLOCK.finditer(reasoning))):
        call = _call(block[1] or block[2] or "", tools)
        if reasoning[block.end() : end].strip() or call is None or call["name"] not in tools:
            break
        calls.insert(0, call)
        end = block.start()
    return calls


def known_name(name: str, tools: Sequence[str]) -> str:
    """A tool's name without the namespace or the special tokens that some models wrap it in."""
    if name in tools:
        return name
    bare = re.sub(r"<\|.*", "", re.sub(r"^\s*(<\|.*?\|>|\[\w+\])+", "", name), flags=re.DOTALL)
    words = [word for word in re.findall(r"[\w-]+", bare) if word in tools]
    return words[0] if len(words) == 1 else name


def _call(block: str, tools: dict[str, Json]) -> Json | None:
    if function := _FUNCTION.fullmatch(block):
        name = known_name(function[1], list(tools))
        schema = tools.get(name, {})
        pairs = _PARAMETER.findall(function[2])
        arguments: Any = {key: _typed(value, key, schema) for key, value in pairs}
    elif (written := whole_object(block)) and isinstance(written.get("name"), str):
        name = known_name(written["name"], list(tools))
        arguments = written.get("arguments", written.get("parameters", {}))
    else:
        return None
    text = arguments if isinstance(arguments, str) else json_text(arguments)
    return {"id": "", "name": name, "arguments": text}


def _typed(value: str, key: str, schema: Json) -> Any:
    """Qwen writes every value as bare text, so only the tool's schema says what it is."""
    kinds = types_of(list(expand(schema.get("properties", {}).get(key), schema)))
    literal = _PYTHON.get(value.strip(), value.strip())
    if "string" in kinds and not (literal == "null" and "null" in kinds):
        return value
    try:
        return parse_json(literal)
    except ValueError:
        return value
