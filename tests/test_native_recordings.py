"""Replies that the vendors' own APIs once sent, played back over loopback."""

import json

import pytest
from servers import HELLO, made_up_body, tool
from support import serve
from vendors import check_request, dicts_in

import gaze

# For each reply: its finish, the tools called, how its text begins, and its tokens (in, out,
# cached, written to the cache, reasoning). They were read off the recordings.
EXPECTED = {
    "anthropic_cache": [
        ("stop", [], "# What is Py", (1114, 406, 1111, 0, 0)),
        ("stop", [], "Python is a ", (1532, 33, 1111, 418, 0)),
    ],
    "anthropic_parallel_calls": [
        (
            "tool_calls",
            [
                "retrieve_entity_info",
                "retrieve_entity_info",
                "retrieve_entity_info",
                "retrieve_entity_info",
            ],
            "I'll help yo",
            (423, 202, 0, 0, 0),
        ),
        ("stop", [], "Based on the", (771, 77, 0, 0, 0)),
    ],
    "anthropic_picture_in_result": [
        ("tool_calls", ["get_file"], "I'll retriev", (558, 46, 0, 0, 0)),
        ("stop", [], "I received a", (1092, 165, 0, 0, 0)),
    ],
    "anthropic_redacted_thinking": [
        ("stop", [], "I notice tha", (92, 196, 0, 0, 0)),
        ("stop", [], "That message", (168, 232, 0, 0, 0)),
    ],
    "anthropic_schema_with_tools": [
        ("tool_calls", ["lookup_country", "get_founded_year"], "", (797, 91, 0, 0, 0)),
        ("stop", [], '{"city": "To', (957, 23, 0, 0, 0)),
    ],
    "anthropic_tool_with_thinking": [
        ("tool_calls", ["get_user_country"], "I'll help yo", (398, 155, 0, 0, 0)),
        ("stop", [], "Based on the", (566, 126, 0, 0, 0)),
    ],
    "gemini_empty_at_max_tokens": [("length", [], "", (15, 2, 0, 0, 2))],
    "gemini_picture_in_result": [
        ("tool_calls", ["list_files"], "", (36, 221, 0, 0, 211)),
        ("tool_calls", ["get_file"], "", (295, 650, 0, 0, 628)),
        ("tool_calls", ["get_file"], "", (1035, 298, 0, 0, 288)),
        ("stop", [], "I have retri", (2429, 346, 0, 0, 156)),
    ],
    "gemini_safety": [("content_filter", [], "SAFETY", (14, 0, 0, 0, 0))],
    "gemini_schema_with_tools": [
        ("tool_calls", ["get_user_country"], "", (29, 114, 0, 0, 102)),
        ("stop", [], '{\n  "city": ', (161, 72, 0, 0, 51)),
    ],
    "responses_phase": [
        ("tool_calls", ["get_capital"], "I'll check t", (63, 72, 0, 0, 29)),
        ("stop", [], "The capital ", (150, 16, 0, 0, 0)),
    ],
    "responses_picture_in_result": [
        ("tool_calls", ["get_file"], "", (47, 49, 0, 0, 0)),
        ("stop", [], "I used the g", (522, 283, 0, 0, 128)),
    ],
    "responses_schema": [
        ("tool_calls", ["get_user_country"], "", (66, 12, 0, 0, 0)),
        ("stop", [], '{"city":"Mex', (89, 16, 0, 0, 0)),
    ],
}


def adapter_for(server, name):
    return gaze.OpenAIAdapter("a-model", base_url=server.url, api=name.partition("_")[0])


@pytest.fixture
def recordings(data):
    files = (data / "services/native").glob("*.json")
    return {path.stem: json.loads(path.read_text())["exchanges"] for path in files}


def test_every_recording_is_covered(recordings):
    assert recordings.keys() == {*EXPECTED, "responses_http_error"}


@pytest.mark.parametrize("name", EXPECTED)
async def test_a_reply_is_read_right_and_goes_back_with_its_signatures(name, recordings):
    for exchange, expected in zip(recordings[name], EXPECTED[name], strict=True):
        sent = exchange["response"]
        with serve(made_up_body(sent)) as server:
            adapter, tools = adapter_for(server, name), [tool("a_tool")]
            text, calls, log = await adapter.generate_chat(HELLO, 99, 0, tools)
            wire = [{"id": call.pop("id"), "function": call} for call in calls or ()]
            turn = {"role": "assistant", "content": text or "None.", "tool_calls": wire, **log.echo}
            results = [{"role": "tool", "tool_call_id": c["id"], "content": "Done."} for c in wire]
            await adapter.generate_chat([*HELLO, turn, *(results or HELLO)], 99, 0, tools)
            await adapter.aclose()
        tokens = log.prompt_tokens, log.completion_tokens, log.cached_tokens
        tokens += log.cache_write_tokens, log.reasoning_tokens
        assert (log.finish_reason, [c["name"] for c in calls or ()], text[:12], tokens) == expected
        assert log.model == (sent.get("model") or sent["modelVersion"])
        check_request(adapter.profile.api, server.requests[1])
        assert kept_in(server.requests[1]) == kept_in(sent)


def kept_in(body):
    """All that must go back as it came."""
    names = "signature", "thinking", "data", "encrypted_content", "thoughtSignature", "phase"
    names += "args", "arguments"
    return [
        (name, value)
        for each in dicts_in(body)
        for name, value in sorted(each.items())
        if value is not None and (name in names or (name == "input" and "id" in each))
    ]


async def test_an_error_is_quoted_and_not_retried(recordings):
    (exchange,) = recordings["responses_http_error"]
    with (
        serve(made_up_body(exchange["response"], exchange["status"])) as server,
        pytest.raises(gaze.APIError, match="HTTP 400: Invalid 'temperature'"),
    ):
        await adapter_for(server, "responses").generate_chat(HELLO, 99, 0)
    assert len(server.requests) == 1
