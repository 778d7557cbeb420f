"""Turn an answer's schema into the fields of a form, and the form's texts back into an answer."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from gaze.core.findings import holder_of
from gaze.core.report import Report
from gaze.core.schema.walk import expand, pointer_step
from gaze.core.util.values import Json, json_text, loads
from gaze.scoring.prediction import Prediction


@dataclass(frozen=True)
class Field:
    path: tuple[str, ...]
    kind: Literal["text", "lines", "share", "json"]
    about: str = ""
    choices: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        """Its JSON Pointer."""
        return "".join(map(pointer_step, self.path))

    @property
    def is_opinion(self) -> bool:
        return self.path != ("confidence",)

    def value(self, text: str) -> Any:
        if self.kind == "lines":
            return [line.strip() for line in text.splitlines() if line.strip()]
        with suppress(ValueError):
            return text.strip() if self.kind == "text" else loads(text)
        return text


def fields_of(schema: Json) -> list[Field]:
    """Return a field for each part of an answer that has no box."""
    return [each for each in _fields(schema, schema, ()) if each.path not in ((), ("continue",))]


def asks_for_boxes(node: Any, root: Json | None = None, depth: int = 0) -> bool:
    merged = _merged(node, root := root or node)
    inner = [*merged.get("properties", {}).values(), merged.get("items")] if depth < 6 else []
    return merged.get("format") == "box" or any(
        asks_for_boxes(each, root, depth + 1) for each in inner if each
    )


def texts_of(said: Prediction, fields: Sequence[Field]) -> dict[str, str]:
    """Return the text of each field, in the same form however the answer was written."""
    standard = {"answer": said.answer, "caption": said.caption, "diagnoses": said.diagnoses}
    standard |= {"probabilities": said.probabilities}  # type: ignore[dict-item]
    values: Json = {**(said.raw or {}), **{name: v for name, v in standard.items() if v}}
    if said.report and not isinstance(values.get("report"), Mapping):
        headings = [each.path[1] for each in fields if each.path[:-1] == ("report",)]
        read = vars(Report.read(said.report))
        sections = {name: read[name] for name in headings if name in ("findings", "impression")}
        whole = dict.fromkeys(headings[:1], said.report) or said.report
        values["report"] = sections if len(sections) == 2 else whole
    return {f.key: _as_text(holder_of(values, f.key).get(f.path[-1]), f.kind) for f in fields}


def answer_from(texts: Mapping[str, str], fields: Sequence[Field]) -> Json:
    answer: Json = {}
    for each in (each for each in fields if each.key in texts):
        holder = answer
        for step in each.path[:-1]:
            holder = holder.setdefault(step, {})
        holder[each.path[-1]] = each.value(texts[each.key])
    return answer


def _fields(node: Any, root: Json, path: tuple[str, ...]) -> Iterator[Field]:
    merged = _merged(node, root)
    if merged.get("properties") and len(path) < 4:
        for name, inner in merged["properties"].items():
            yield from _fields(inner, root, (*path, name))
    elif not asks_for_boxes(node, root):
        kind: Any = "text" if merged.get("type") == "string" else "json"
        if _merged(merged.get("items"), root).get("type") == "string":
            kind = "lines"
        elif (merged.get("minimum"), merged.get("maximum")) == (0, 1):
            kind = "share"
        listed = merged.get("enum") or ((True, False) if merged.get("type") == "boolean" else ())
        choices = tuple(_as_text(each, kind) for each in listed)
        yield Field(path, kind, merged.get("description", ""), choices)


def _merged(node: Any, root: Json) -> Json:
    """Return a schema's keywords together with those of all that it refers to."""
    parts = [each for each in expand(node, root) if each.get("type") != "null"]
    return {key: value for each in reversed(parts) for key, value in each.items()}


def _as_text(value: Any, kind: str) -> str:
    if kind == "lines" and isinstance(value, list | tuple):
        return "\n".join(map(str, value))
    return "" if value is None else value if isinstance(value, str) else json_text(value)
