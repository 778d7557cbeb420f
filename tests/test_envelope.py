"""Tool calling through a JSON envelope."""

import copy
import json

import jsonschema_rs
import pytest

from gaze.models.envelope import envelope_messages, envelope_schema, open_envelope

BOX = {"type": "array", "format": "box", "description": "[x, y, w, h] in pixels."}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "crop",
            "description": "Cut out a region. It is resampled from the source.",
            "parameters": {
                "type": "object",
                "properties": {"box": BOX, "finding": {"$ref": "#/$defs/Finding"}},
                "required": ["box"],
                "$defs": {"Finding": {"enum": ["mass", "bleed"], "description": "What is there."}},
            },
        },
    },
    {"type": "function", "function": {"name": "reset"}},
]
ANSWER = {
    "$id": "urn:example:report",
    "type": "object",
    "properties": {"finding": {"$ref": "#/$defs/Finding"}, "prior": {"$ref": "#"}},
    "required": ["finding"],
    "$defs": {"Finding": {"type": "integer"}},
}
CALL = {"tool": "crop", "arguments": {"box": [1, 2, 30, 40], "finding": "mass"}}
PICTURE = [
    {"type": "text", "text": "view 1: 30x40 px"},
    {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
]
HISTORY = [
    {"role": "system", "content": "Read the scan."},
    {"role": "user", "content": "What is there?"},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [
            {"id": "a", "function": {"name": "crop", "arguments": json.dumps(CALL["arguments"])}}
        ],
    },
    {"role": "tool", "tool_call_id": "a", "content": "Cropped."},
    {"role": "user", "content": PICTURE},
    {"role": "assistant", "content": '{"finding":"x"}'},
    {"role": "user", "content": "finding must be an integer."},
]


@pytest.mark.parametrize(
    ("choice", "calls", "answers"),
    [("auto", True, True), ("required", True, False), ("none", False, True)],
)
def test_tool_choice_decides_which_replies_are_valid(choice, calls, answers):
    schema = envelope_schema(TOOLS, ANSWER, choice)
    assert jsonschema_rs.is_valid(schema, CALL) is calls
    assert jsonschema_rs.is_valid(schema, {"tool": "reset", "arguments": {}}) is calls
    assert jsonschema_rs.is_valid(schema, {"answer": {"finding": 1}}) is answers
    assert not jsonschema_rs.is_valid(schema, {"tool": "zoom", "arguments": {}})


def test_references_keep_their_meaning_when_nested():
    valid = jsonschema_rs.validator_for(envelope_schema(TOOLS, ANSWER, "auto")).is_valid
    assert valid({"answer": {"finding": 1, "prior": {"finding": 2}}})
    assert not valid({"answer": {"finding": "mass"}})
    assert not valid({"answer": {"finding": 1, "prior": {"answer": {"finding": 2}}}})
    assert not valid({"tool": "crop", "arguments": {"box": [], "finding": 1}})


def test_without_tools_there_is_no_envelope():
    assert envelope_schema(None, ANSWER, "auto") == ANSWER
    assert envelope_schema([], None, "auto") is None
    converted = envelope_messages(HISTORY, None)
    assert converted[0] == HISTORY[0]
    assert converted[-2] == HISTORY[-2]


def test_a_history_is_told_in_three_roles():
    before = copy.deepcopy(HISTORY)
    converted = envelope_messages(HISTORY, TOOLS)
    assert [each["role"] for each in converted] == ["system", *["user", "assistant"] * 2, "user"]
    assert json.loads(converted[2]["content"]) == CALL
    assert [part["text"] for part in converted[3]["content"][:2]] == ["Result of crop:", "Cropped."]
    assert converted[3]["content"][2:] == PICTURE
    assert json.loads(converted[4]["content"]) == {"answer": {"finding": "x"}}
    assert before == HISTORY


def test_each_request_extends_the_one_before():
    whole = envelope_messages(HISTORY, TOOLS)
    for end in (2, 5):
        earlier = envelope_messages(HISTORY[:end], TOOLS)
        assert earlier == whole[: len(earlier)]


def test_the_listing_is_short_unless_detail_is_asked_for():
    short = envelope_messages(HISTORY[1:2], TOOLS)[0]["content"]
    assert "crop(box, finding?: mass|bleed) Cut out a region.\nreset()\n" in short
    assert "box: [x, y, w, h] in pixels." in short
    detailed = envelope_messages(HISTORY[1:2], TOOLS, detailed=True)[0]["content"]
    assert "resampled from the source" in detailed
    assert "finding: What is there." in detailed


@pytest.mark.parametrize("wrapper", ["%s", "```json\n%s\n```", "<think>Look closer.</think>%s"])
def test_an_envelope_opens(wrapper):
    text, (call,) = open_envelope(wrapper % json.dumps(CALL))
    assert (text, call["name"], json.loads(call["arguments"])) == ("", "crop", CALL["arguments"])
    assert open_envelope(wrapper % '{"answer": {"side": "é"}}') == ('{"side": "é"}', None)


@pytest.mark.parametrize(
    "text",
    [
        "The scan is normal.",
        '{"answer": "yes"}',
        '{"answer": {"a": 1}, "confidence": 1}',
        '{"answer": {"finding": 1}',
        '{"tool": "crop", "arguments": {"box": [1, 2, 30, 40]}',
        '<think>{"tool": "reset", "arguments": {}}',
    ],
)
def test_anything_else_passes_unchanged(text):
    assert open_envelope(text) == (text, None)
