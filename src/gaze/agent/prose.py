"""Answers in plain lines of text are the baseline that structured answers are compared with."""

import re
from collections.abc import Iterable
from itertools import zip_longest

from gaze.core.geometry import numbers_schema
from gaze.core.schema.walk import expand, types_of
from gaze.core.util.values import Json, json_text

BOXES: Json = {"properties": {"boxes": {"items": {**numbers_schema(4), "format": "box"}}}}

_NUMBER = r"\s*(-?\d+(?:\.\d+)?)\s*"
_BOX = re.compile(rf"[\[(]{','.join([_NUMBER] * 4)}[\])]")


def instructions(schema: Json) -> str:
    lines = ["Answer in plain text, with one line for each of these, starting with its name:"]
    for name, (kind, about) in _fields(schema).items():
        forms = {"boxes": "A box for each, the surest first.", "list": "Separate them with ';'."}
        lines.append(f"{name}: {about} {forms.get(kind, '')}".strip())
    return "\n".join(lines)


def read(text: str, schema: Json) -> Json:
    """Return the whole text, each line that was asked for and is there, and every box in it."""
    fields, answer = _fields(schema), dict[str, object](text=text.strip())
    said = _named_values(text, fields) if fields else {}
    for name, (kind, _) in fields.items():
        if kind == "boxes":
            answer["boxes"] = [list(map(float, numbers)) for numbers in _BOX.findall(text)]
        elif (value := said.get(name.lower())) and kind == "list":
            items = (re.sub(r"^\s*(\d+[.)]|[-*])\s", "", item) for item in re.split("[;\n]", value))
            answer[name] = [item.strip() for item in items if item.strip()]
        elif value:
            answer[name] = value
    return answer


def _named_values(text: str, names: Iterable[str]) -> dict[str, str]:
    """Return what follows each name that starts a line, up to the next."""
    # The second choice steps over blank lines, from each of which the first would be tried again.
    pattern = rf"^(?:[\s*#>-]*({'|'.join(map(re.escape, names))})[\s*]*:[ \t*]*|[\s*#>-]+)"
    starts = [each for each in re.finditer(pattern, text, re.I | re.MULTILINE) if each[1]]
    return {
        start[1].lower(): text[start.end() : following and following.start()].strip()
        for start, following in zip_longest(starts, starts[1:])
    }


def _fields(schema: Json) -> dict[str, tuple[str, str]]:
    """Return each field's kind (boxes, list or text), and what the schema says of it."""
    fields = {}
    for name, field in schema.get("properties", {}).items():
        nodes = list(expand(field, schema))
        kind = "list" if "array" in types_of(nodes) else "text"
        choices = ", ".join(str(choice) for node in nodes for choice in node.get("enum", ()))
        limits = [
            f"From {n['minimum']} to {n['maximum']}."
            for n in nodes
            if {"minimum", "maximum"} <= n.keys()
        ]
        notes = [
            *(node.get("description") for node in nodes),
            choices and f"One of {choices}.",
            *limits,
        ]
        has_boxes = '"format":"box"' in json_text(nodes)
        fields[name] = "boxes" if has_boxes else kind, " ".join(filter(None, notes))
    fields.pop("continue", None)
    return fields
