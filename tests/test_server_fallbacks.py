"""Servers that lack a feature, and the envelope that stands in for tools. Replies are made up."""

import json

import pytest
from servers import episode, in_order, made_up_error, made_up_reply, roles
from support import DONE, Call, serve, text_in

import gaze

ENVELOPE = {"native_tools": False}
IMAGINED = (
    '{"tool": "invert", "arguments": {}}\nResult of invert: a mass.\n'
    '{"tool": "flip_vertical"}\n{"answer": {"finding": "a mass"}}'
)


@pytest.mark.parametrize(
    ("field", "status", "message"),
    [
        ("seed", 400, 'Invalid JSON payload received. Unknown name "seed": Cannot find field.'),
        ("temperature", 400, "`temperature` is deprecated for this model."),
        ("tool_choice", 400, "Thinking mode does not support this tool_choice"),
        ("tool_choice", 404, "No endpoints found that support the provided 'tool_choice' value."),
        ("response_format", 400, "This response_format type is unavailable now"),
        ("reasoning_effort", 400, "Function tools with reasoning_effort are not supported"),
    ],
)
async def test_a_field_that_a_server_refuses_is_left_out_from_then_on(field, status, message):
    def picky(step):
        return lambda request: made_up_error(status, message)(request) if field in request else step

    options = {"seed": 1, "min_tool_calls": 1, "reasoning_enabled": True}
    with serve(picky(Call("invert")), picky(DONE)) as server:
        result = await episode(server, "openai", **options)
    refused, accepted, _ = server.requests
    assert refused.keys() - accepted.keys() == {field}
    assert '"finding"' in text_in(accepted["messages"][0])
    assert "profile now has" in result.trace.of_type("reply")[0]["log"]["repairs"][0]


@pytest.mark.parametrize(
    ("status", "message", "requests"),
    [(400, "seed is not supported", 2), (404, "Unknown model bytedance/seed-9", 1)],
)
async def test_a_refusal_that_no_change_answers_is_raised(status, message, requests):
    with (
        serve(made_up_error(status, message)) as server,
        pytest.raises(gaze.APIError, match=message),
    ):
        await episode(server, seed=1)
    assert len(server.requests) == requests


@pytest.mark.parametrize(
    ("profile", "status", "message"),
    [
        ({"name": "ollama", "api": "chat"}, 400, "library/gemma3:4b does not support tools"),
        ("vllm", 400, '"auto" tool choice requires --enable-auto-tool-choice to be set'),
        ("openrouter", 404, "No endpoints found that support tool use."),
    ],
)
async def test_a_model_with_no_tool_calling_is_moved_to_the_envelope(profile, status, message):
    steps = made_up_error(status, message), {"tool": "invert"}, {"answer": DONE}
    with serve(in_order(*steps)) as server:
        result = await episode(server, profile)
    assert result.get_tools_used() == {"invert"}
    assert ["tools" in request for request in server.requests] == [True, False, False]


@pytest.mark.parametrize(
    "deliver",
    [
        lambda text: made_up_reply(f"<think>Hm.</think>{text}"),
        lambda text: made_up_reply(f"Here it is:\n{text}\nThanks."),
        lambda text: made_up_reply(reasoning_content=text),
    ],
    ids=["after thoughts", "in prose", "in the reasoning"],
)
async def test_an_envelope_is_opened_wherever_it_lands(deliver):
    replies = {"tool": "zoom", "arguments": {"factor": 2}}, {"answer": DONE}
    with serve(*(deliver(json.dumps(reply)) for reply in replies)) as server:
        result = await episode(server, ENVELOPE)
    assert (result.get_tools_used(), result.final_response["finding"]) == ({"zoom"}, "none")
    assert roles(server.requests[1]) == ["system", "user", "assistant", "user"]
    for log in (event["log"] for event in result.trace.of_type("reply")):
        assert log["reasoning_content"] == "Hm." or "took the envelope" in log["repairs"][0]


async def test_calls_are_run_and_an_answer_from_their_imagined_results_is_not_taken():
    with serve(IMAGINED, {"answer": DONE}) as server:
        result = await episode(server, ENVELOPE)
    assert [call.name for call in result.turns[0].tool_calls] == ["invert", "flip_vertical"]
    assert result.final_response["finding"] == "none"


async def test_once_tools_are_withheld_a_call_before_the_answer_is_a_mention():
    last = f'I would like {{"tool": "invert"}}, but cannot. {json.dumps({"answer": DONE})}'
    with serve({"tool": "invert"}, last) as server:
        result = await episode(server, ENVELOPE, max_turns=2)
    assert (result.tool_call_count, result.final_response["finding"]) == (1, "none")
