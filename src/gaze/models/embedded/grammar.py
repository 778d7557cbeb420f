"""This module compiles a turn's tools and answer schema into one llguidance grammar."""

from collections.abc import Iterator

from gaze.core.errors import import_extra
from gaze.core.geometry import BoxFormat
from gaze.core.schema.walk import KEYWORDS, Node, map_schema, unwrap
from gaze.core.util.values import Json, json_text, only, thaw
from gaze.models.embedded.bounds import Bounds, bound, place_boxes
from gaze.models.envelope import envelope_schema
from gaze.models.messages import ChatRequest

# If whitespace were allowed, a model could write it without end.
_OPTIONS = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "coerce_one_of": True,
    "lenient": True,
}


def reply_grammar(request: ChatRequest, box_format: BoxFormat, bounds: Bounds) -> str | None:
    """Return the grammar of this turn's reply, or `None` if the reply is free text."""

    def fit(schema: Node) -> Json:
        placed = place_boxes(thaw(schema), request.views, request.montages, box_format)
        return next(filter(_compiles, _loosening(placed, bounds)))

    wanted = request.response_format or {"type": "text"}
    if wanted.get("type") == "text" and not request.tools:
        return None
    fitted = []
    for tool in request.tools or ():
        function = tool.get("function", tool)
        parameters = {"additionalProperties": False, **(function.get("parameters") or {})}
        arguments = fit({"type": "object", **parameters})
        fitted.append({"name": function["name"], "parameters": arguments})
    schema = None if wanted.get("type") in ("text", "json_object") else unwrap(wanted)
    answer = fit(schema or {"type": "object", "minProperties": 1})
    return _grammar(envelope_schema(fitted, answer, request.tool_choice) or answer)


def _loosening(schema: Json, bounds: Bounds) -> Iterator[Json]:
    """Yield the schema, then ever looser versions to try if llguidance cannot compile it.

    A loose grammar costs a turn at worst: the loop checks each reply against the real schema.
    """
    yield bound(schema, bounds)
    structure = map_schema(schema, _structure)
    yield bound(structure, bounds)
    yield structure
    yield bound({"type": "object"}, bounds)
    yield {"type": "object"}


def _structure(node: Json) -> Json:
    if "oneOf" in node:
        node.setdefault("anyOf", node["oneOf"])
    return only(node, KEYWORDS["structure"])


def _grammar(schema: Json) -> str:
    matcher = import_extra("llguidance", "local").LLMatcher
    return str(matcher.grammar_from_json_schema(json_text(schema), overrides=_OPTIONS))


def _compiles(schema: Json) -> bool:
    matcher = import_extra("llguidance", "local").LLMatcher
    try:
        failed, _ = matcher.validate_grammar_with_warnings(_grammar(schema))
    except ValueError:
        return False
    return not failed
