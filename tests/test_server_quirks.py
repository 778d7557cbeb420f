"""Faults that users of other programs reported, and their kin. Every reply here is made up.

The numbered tests follow public bug reports. The fifteenth, a PubMed failure read as no hits, is
`test_a_failure_is_retried_reported_and_not_cached` in test_search_pubmed.py.
"""

import json

import pytest
from servers import (
    ask,
    episode,
    made_up_body,
    made_up_error,
    made_up_reply,
    roles,
    tool,
    views_in,
)
from support import (
    BOX_SCHEMA,
    DONE,
    Call,
    blob,
    bright_box,
    completion,
    last_text,
    pictures_in,
    serve,
)

import gaze
from gaze.exceptions import ContextOverflowError
from gaze.models.profiles import SERVERS

ZOOM = tool("zoom", factor={"type": "number"})
HERMES = '<tool_call>\n{"name": "zoom", "arguments": {"factor": 2}}\n</tool_call>'
QWEN = (
    "<tool_call>\n<function=zoom>\n<parameter=factor>\n2\n</parameter>\n</function>\n</tool_call>"
)
LM_STUDIO = '[TOOL_REQUEST]{"name": "zoom", "arguments": {"factor": 2}}[END_TOOL_REQUEST]'


def calling(name, arguments, finish="tool_calls", **fields):
    call = {"id": "c1", "function": {"name": name, "arguments": arguments}, **fields}
    return made_up_reply(finish=finish, tool_calls=[call])


def parsed(calls):
    return [(call["name"], json.loads(call["arguments"])) for call in calls or ()]


@pytest.mark.parametrize("profile", SERVERS)
async def test_1_2_4_tool_messages_are_text_and_their_pictures_follow_them_all(profile):
    with serve([Call("invert"), Call("flip_horizontal")], DONE) as server:
        await episode(server, profile, api="chat")
    request = server.requests[1]
    assert roles(request) == ["system", "user", "assistant", "tool", "tool", "user"]
    *_, asked, first, second, shown = request["messages"]
    assert [c["id"] for c in asked["tool_calls"]] == [m["tool_call_id"] for m in (first, second)]
    assert [type(message["content"]) for message in (first, second)] == [str, str]
    boxes = [bright_box(255 - pixels) for _, pixels in pictures_in({"messages": [shown]})]
    assert boxes == [[60, 40, 120, 90], [180, 40, 240, 90]]


@pytest.mark.parametrize(("model", "requests"), [("mistral-small", 2), ("in-disguise", 3)])
async def test_3_a_server_that_takes_no_user_message_after_a_tool_gets_the_picture(model, requests):
    def mistral(request):
        if "tool user" in " ".join(roles(request)):
            return made_up_error(400, "Unexpected role 'user' after role 'tool'")(request)
        return DONE

    with serve(Call("invert"), mistral) as server:
        await episode(server, model=model)
    assert len(server.requests) == requests
    assert roles(server.requests[-1])[-3:] == ["tool", "assistant", "user"]
    assert views_in(server.requests[-1]) == [0, 1]


async def test_5_a_signature_on_a_call_goes_back_untouched():
    extra = {"google": {"thought_signature": "c2ln+/==\n"}}
    with serve(calling("invert", "{}", extra_content=extra), Call("reset"), DONE) as server:
        await episode(server, "gemini", model="gemini-3-pro")
    calls = [request["messages"][2]["tool_calls"][0] for request in server.requests[1:]]
    assert [call["extra_content"] for call in calls] == [extra, extra]


@pytest.mark.parametrize(
    "profile", ["generic", "lmstudio", "vllm", "llamacpp", {"name": "ollama", "api": "chat"}]
)
async def test_6_local_servers_never_get_tools_and_a_schema_together(profile):
    with serve(Call("invert"), DONE) as server:
        await episode(server, profile, max_turns=2)
    sent = [request.keys() & {"tools", "response_format"} for request in server.requests]
    assert sent == [{"tools"}, {"response_format"}]


async def test_7_values_of_a_call_in_xml_are_converted_by_the_tools_schema():
    label = {"anyOf": [{"type": "string"}, {"type": "null"}]}
    fields = {"id": {"type": "string"}, "label": label, "note": label}
    mark = tool("mark", **fields, box={"type": "array"}, bold={"type": "boolean"})
    values = {"id": "12", "label": "7", "note": "None", "box": "[1, 2.5]", "bold": "True"}
    inner = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    with serve(f"<tool_call>\n<function=mark>\n{inner}</function>\n</tool_call>") as server:
        _, calls, _ = await ask(server, tools=[mark])
    wanted = {"id": "12", "label": "7", "note": None, "box": [1, 2.5], "bold": True}
    assert parsed(calls) == [("mark", wanted)]


@pytest.mark.parametrize("place", ["content", "reasoning_content"])
async def test_7_two_functions_in_one_block_keep_their_own_values(place):
    second = "<function=blur>\n<parameter=factor>\n3\n</parameter>\n</function>\n</tool_call>"
    with serve(made_up_reply(**{place: QWEN.replace("</tool_call>", second)})) as server:
        _, calls, _ = await ask(server, tools=[ZOOM, tool("blur", factor={"type": "number"})])
    assert parsed(calls) == [("zoom", {"factor": 2}), ("blur", {"factor": 3})]


@pytest.mark.parametrize("leak", [HERMES, QWEN, LM_STUDIO, HERMES.removesuffix("</tool_call>")])
@pytest.mark.parametrize("place", ["content", "reasoning_content", "reasoning", "think"])
async def test_7_8_a_leaked_call_is_run_and_recorded(leak, place):
    said = f"Let me look.\n{leak}"
    fields = {"content": f"<think>{said}</think>"} if place == "think" else {place: said}
    with serve(made_up_reply(**fields), DONE) as server:
        result = await episode(server, "lmstudio")
    assert [each.success for each in result.turns[1].tool_results] == [True]
    assert views_in(server.requests[1]) == [0, 1]
    assert "recovered 1 call" in result.trace.of_type("reply")[0]["log"]["repairs"][0]


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_content": f"I could write {HERMES} but I will not."},
        {"reasoning_content": f"I could write {HERMES}", "content": "Normal."},
        {"reasoning_content": f"I could write {HERMES}", "finish": "length"},
        {"reasoning_content": HERMES.replace("zoom", "NAME")},
        {"content": f"<think>Perhaps {QWEN}</think>Normal."},
        {"content": json.dumps({"finding": QWEN})},
        {"content": HERMES[:40], "finish": "length"},
    ],
)
async def test_8_a_mention_is_not_a_call(fields):
    with serve(made_up_reply(**fields)) as server:
        text, calls, _ = await ask(server, tools=[ZOOM])
    assert (text, calls) == (fields.get("content", ""), None)


@pytest.mark.parametrize(
    ("reasoning", "finding"),
    [
        ('{"finding": "misfiled"}', "misfiled"),
        ('{"findings": "breaks the schema"}', "none"),
        ('Perhaps {"finding": "a draft"}, but no.', "none"),
    ],
)
async def test_9_an_answer_in_the_reasoning_counts_only_if_whole_and_valid(reasoning, finding):
    with serve(made_up_reply(reasoning_content=reasoning), DONE) as server:
        result = await episode(server, "lmstudio")
    assert result.final_response["finding"] == finding


@pytest.mark.parametrize(
    "reply",
    [made_up_reply(), made_up_body({"error": "The model is loaded with context length of 4096"})],
)
async def test_10_an_overflow_that_looks_like_success_is_named(reply):
    with serve(reply) as server, pytest.raises(ContextOverflowError, match="longer context"):
        await episode(server, "lmstudio")
    assert len(server.requests) == 1


async def test_11_an_image_budget_keeps_the_scan_and_the_newest():
    with serve(*[Call("invert")] * 3, DONE) as server:
        result = await episode(server, {"max_images": 2})
    assert list(map(views_in, server.requests)) == [[0], [0, 1], [0, 2], [0, 3]]
    assert [event["views"] for event in result.trace.of_type("dropped")] == [[1], [2]]


@pytest.mark.parametrize(
    "refusal",
    [
        made_up_body({"object": "error", "message": "At most 2 image(s) may be provided"}, 400),
        made_up_error(500, "failed to process image"),
        made_up_body("<html>Too large</html>", 413, "text/html"),
        made_up_error(429, "Request too large for gpt-4o on tokens per min (TPM)"),
    ],
)
async def test_11_a_limit_that_the_profile_lacks_is_met_by_dropping_the_oldest(refusal):
    def limited(request):
        return refusal(request) if len(views_in(request)) > 2 else DONE

    with serve(Call("invert"), Call("invert"), limited) as server:
        await episode(server)
    *refused, accepted = map(views_in, server.requests[2:])
    assert (refused, accepted) in (([[0, 1, 2]] * tries, [0, 2]) for tries in (1, 8))


@pytest.mark.parametrize(("code", "requests"), [(502, 3), (429, 3), (400, 1), (402, 1)])
async def test_12_an_error_under_200_is_quoted_and_retried_by_its_code(code, requests):
    with (
        serve(made_up_error(200, "Upstream says no", code=code)) as server,
        pytest.raises(gaze.APIError, match="Upstream says no") as caught,
    ):
        await ask(server, {"attempts": 3})
    assert (caught.value.status_code, len(server.requests)) == (code, requests)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("invert", ""),
        ("invert", None),
        ("invert", "null"),
        ("annotate_region", '{"box": [10, 10, 90, 90], "label": "two\nlines"}'),
        ("zoom", {"factor": 2}),
        ("zoom", json.dumps('{"factor": 2}')),
        ("zoom", '```json\n{"factor": 2}\n```'),
        ("functions.invert", "{}"),
        ("invert<|channel|>commentary", "{}"),
        ("[TOOL_CALLS]invert\n", "{}"),
    ],
)
async def test_13_loose_arguments_and_names_run(name, arguments):
    with serve(calling(name, arguments), DONE) as server:
        result = await episode(server)
    assert result.turns[1].tool_results[0].error is None
    (call,) = server.requests[1]["messages"][2]["tool_calls"]
    assert isinstance(json.loads(call["function"]["arguments"]), dict)


@pytest.mark.parametrize(
    ("model", "write"),
    [
        ("Qwen/Qwen3-VL-8B", lambda x1, y1, x2, y2, w, h: [x1 / w, y1 / h, x2 / w, y2 / h]),
        ("gpt-5.2", lambda x1, y1, x2, y2, w, h: [x1 / w, y1 / h, x2 / w, y2 / h]),
        ("medgemma-4b-it", lambda x1, y1, x2, y2, w, h: [y1 / h, x1 / w, y2 / h, x2 / w]),
        ("gemini-3-pro", lambda x1, y1, x2, y2, w, h: [y1 / h, x1 / w, y2 / h, x2 / w]),
        ("claude-sonnet-4-5", lambda *box: [value / 1000 for value in box[:4]]),
        (
            "qwen2.5vl:7b",
            lambda *box: [
                value * round(side / 28) * 28 / side / 1000
                for value, side in zip(box[:4], box[4:] * 2, strict=True)
            ],
        ),
    ],
)
async def test_14_each_familys_box_lands_on_an_image_that_is_not_square(model, write):
    def look(request):
        pixels = pictures_in(request)[0][1]
        thousandths = write(*bright_box(pixels), *pixels.shape[1::-1])
        return {"box": {"view": 0, "box": [round(1000 * value) for value in thousandths]}}

    with serve(look) as server:
        scan = blob(600, 240, (400, 30, 560, 200))
        result = await episode(server, model=model, images=scan, schema=BOX_SCHEMA)
    assert result.final_response["box"] == pytest.approx((400, 30, 560, 200), abs=1.5)


async def test_a_hopeless_call_is_feedback_and_leaves_a_history_that_servers_take():
    with serve(calling("no such.tool", '{"a": '), DONE) as server:
        await episode(server)
    (call,) = server.requests[1]["messages"][2]["tool_calls"]
    assert call["function"] == {"name": "no_such_tool", "arguments": "{}"}
    assert last_text(server.requests[1]).count("Error") == 1


async def test_repeated_call_ids_are_made_distinct():
    with serve(calling("invert", "{}"), calling("invert", "{}"), DONE) as server:
        await episode(server)
    ids = {m["tool_call_id"] for m in server.requests[2]["messages"] if m["role"] == "tool"}
    assert len(ids) == 2


async def test_a_call_that_the_token_limit_cut_is_not_run():
    with serve(calling("zoom", '{"factor": 2', "length"), DONE) as server:
        result = await episode(server)
    assert result.tool_call_count == 0
    assert "cut off" in last_text(server.requests[1])


@pytest.mark.parametrize("profile", ["gemini", "lmstudio"])
@pytest.mark.parametrize(
    "body",
    [
        completion("", finish="content_filter"),
        {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]},
    ],
)
async def test_a_content_filter_ends_the_episode_and_says_so(profile, body):
    with (
        serve(made_up_body(body)) as server,
        pytest.raises(gaze.AgenticProcessingError, match="content_filter") as caught,
    ):
        await episode(server, profile)
    assert (caught.value.trace.outcome["cause"], len(server.requests)) == ("refused", 1)


@pytest.mark.parametrize(
    ("status", "message"),
    [(400, "The prompt triggered the content management policy"), (403, "Your input was flagged")],
)
async def test_a_filtered_prompt_fails_its_own_episode_and_not_the_run(status, message):
    with (
        serve(made_up_error(status, message)) as server,
        pytest.raises(gaze.APIError, match=message) as caught,
    ):
        await episode(server)
    assert (type(caught.value), len(server.requests)) == (gaze.exceptions.FilteredError, 1)
