"""This module puts a model's tool calls into a form that tools and servers accept."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from gaze.core.types import ToolCall
from gaze.core.util.parsing import whole_object
from gaze.core.util.values import MAX_DEPTH, Json, json_text, loads, thaw, too_deep


def without_deep_values(call: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a call that can be recorded. A value that is nested too deeply becomes its text."""
    if not too_deep(call, MAX_DEPTH + 1):
        return call
    return {key: _as_text(v) if too_deep(v) else v for key, v in call.items() if key != "echo"}


def _as_text(value: object) -> str:
    try:
        return json_text(value)
    except RecursionError:
        return "(nested too deeply to record)"


def tidy_calls(
    calls: Sequence[Mapping[str, Any]], turn: int, used_ids: Collection[str]
) -> tuple[list[ToolCall], list[str]]:
    """Return the calls with unique ids and strict JSON arguments, and the repairs that took."""
    tidied: list[ToolCall] = []
    repairs = []
    for index, call in enumerate(calls):
        name, call_id = str(call.get("name") or "unnamed"), str(call.get("id") or "")
        if not call_id or call_id in used_ids or any(call_id == each.id for each in tidied):
            call_id = f"c{turn:04}{index:04}"  # nine letters and digits, as Mistral demands
            repairs.append(f"gave the call to {name} an id of its own")
        arguments = call.get("arguments")
        if not isinstance(arguments, Mapping):
            written = arguments if isinstance(arguments, str) else json_text(arguments)
            if (arguments := _strict(written)) != written:
                repairs.append(f"read the loose arguments of {name} as JSON")
        tidied.append(ToolCall(call_id, name, arguments))
    return tidied, repairs


def wire_call(call: ToolCall, echo: Mapping[str, Any]) -> Json:
    """Return a call for the history, mended because servers refuse odd names and broken JSON."""
    if isinstance(call.arguments, str):
        arguments = "{}" if whole_object(call.arguments) is None else call.arguments
    else:
        arguments = json_text(call.arguments)
    name = re.sub(r"[^\w-]", "_", call.name, flags=re.ASCII)[:64]
    function = {"name": name, "arguments": arguments}
    return {**thaw(echo), "id": call.id, "type": "function", "function": function}


def _strict(text: str) -> str:
    if text.strip() in ("", "null"):
        return "{}"
    try:
        value = loads(text)
    except ValueError:  # a raw newline or a code fence
        value = text
    if isinstance(value, str) and (inner := whole_object(value)) is not None:
        return json_text(inner)
    return text
