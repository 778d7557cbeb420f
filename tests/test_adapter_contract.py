"""What every adapter promises. The servers' replies are made up; the embedded models are real."""

import json
import pickle

import pytest
from servers import (
    ALL_BUT_INVERT,
    HELLO,
    made_up_body,
    made_up_reply,
    made_up_stream,
    ollama_reply,
    ollama_stream,
    tool,
)
from support import Call, blob, decode, pictures_in, serve, text_in, tool_names, turn_of

import gaze
from gaze.models.profiles import SERVERS

SCHEMA = {
    "type": "object",
    "properties": {"seen": {"type": "boolean"}},
    "required": ["seen"],
    "additionalProperties": False,
}
FORMAT = {"type": "json_schema", "json_schema": {"name": "a", "strict": True, "schema": SCHEMA}}
STORY = [{"role": "user", "content": "Write a very long story about a lighthouse."}]
EMBEDDED = {"small_vlm": gaze.HuggingFaceVLMAdapter, "small_lm": gaze.HuggingFaceAdapter}
KINDS = [
    *SERVERS,
    "envelope",
    "LMStudioAdapter",
    *(pytest.param(name, marks=pytest.mark.model) for name in EMBEDDED),
]


def obedient(request):
    """Calls `invert` on its first turn if it may, by whichever route it is offered."""
    if request["http"].path == "/api/chat":
        return obedient_ollama(request)(request)
    if request.get("stream"):
        return made_up_stream("Once", " upon")(request)
    if request.get("max_tokens", request.get("max_completion_tokens")) < 5:
        return made_up_reply("Once upon", "length")(request)
    enveloped = '{"tool": NAME' in text_in(request["messages"][0])
    offered = tool_names(request) and request.get("tool_choice") != "none"
    if enveloped:
        offered = '"tool"' in json.dumps(request["response_format"])
    if offered and turn_of(request) == 0:
        return {"tool": "invert", "arguments": {}} if enveloped else Call("invert")
    return {"answer": {"seen": True}} if enveloped else {"seen": True}


def obedient_ollama(request):
    if request["stream"]:
        return ollama_stream("Once", " upon")
    if (limit := request["options"]["num_predict"]) < 5:
        return made_up_body(ollama_reply("length", limit, content="Once upon"))
    if tool_names(request) and turn_of(request) == 0:
        call = {"function": {"name": "invert", "arguments": {}}}
        return made_up_body(ollama_reply(tool_calls=[call]))
    return made_up_body(ollama_reply(content='{"seen": true}'))


@pytest.fixture(scope="module")
def server():
    with serve(obedient) as running:
        yield running


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def adapter(kind, server, request):
    """One for all its tests, each of which has an event loop of its own."""
    if kind in EMBEDDED:
        return EMBEDDED[kind](request.getfixturevalue(kind))
    if kind == "LMStudioAdapter":
        return gaze.LMStudioAdapter("a-model", server.url)
    profile = {"native_tools": False} if kind == "envelope" else kind
    return gaze.OpenAIAdapter("a-model", base_url=server.url, profile=profile)


async def test_an_answer_comes_as_text_with_no_calls_and_a_log(adapter):
    assert isinstance(adapter, gaze.AdapterProtocol)
    text, calls, log = await adapter.generate_chat(HELLO, 30, 0.0, response_format=FORMAT, seed=1)
    assert isinstance(json.loads(text)["seen"], bool)
    assert calls is None
    assert log.finish_reason == "stop"
    assert log.tokens > log.prompt_tokens > 0


async def test_a_call_has_an_id_a_name_and_json_arguments_and_the_input_is_left_alone(adapter):
    messages, tools = [dict(HELLO[0])], [tool("invert")]
    _, (call,), _ = await adapter.generate_chat(messages, 30, 0.0, tools, tool_choice="required")
    assert call["id"]
    assert (call["name"], json.loads(call["arguments"])) == ("invert", {})
    assert (messages, tools) == (HELLO, [tool("invert")])


async def test_a_cut_off_reply_says_so(adapter):
    text, _, log = await adapter.generate_chat(STORY, 3, 0.0)
    assert text
    assert log.finish_reason == "length"


async def test_a_stream_is_pieces_of_text(adapter):
    pieces = [piece async for piece in await adapter.generate_chat(STORY, 4, 0.0, stream=True)]
    assert len(pieces) > 1
    assert all(piece and isinstance(piece, str) for piece in pieces)


async def test_an_episode_calls_a_tool_sees_its_result_and_answers(adapter, kind, server):
    def invert() -> str:
        """Invert it."""
        return "Inverted."

    blind = kind == "small_lm"
    processor = gaze.SimpleProcessor(
        system_prompt="Look.",
        user_message="Is it there?",
        response_schema=SCHEMA,
        adapter=adapter,
        max_turns=2,
        max_tokens=40,
        min_tool_calls=1,
        tools=[invert] if blind else [],
        disabled_tools=ALL_BUT_INVERT,
    )
    result = await processor.analyze(None if blind else blob())
    assert result.get_tools_used() == {"invert"}
    assert isinstance(result.final_response["seen"], bool)
    assert len(result.trace.views) == (0 if blind else 2)
    assert result.trace.sealed
    if kind not in EMBEDDED:
        last = server.requests[-1]
        own = [decode(image) for each in last["messages"] for image in each.get("images", ())]
        scan, inverted = own if kind == "ollama" else [pixels for _, pixels in pictures_in(last)]
        assert scan.mean() < 100 < inverted.mean()


async def test_it_closes_twice_and_a_copy_or_itself_works_afterwards(adapter):
    await adapter.generate_chat(STORY, 1, 0.0)
    copy = pickle.loads(pickle.dumps(adapter))
    assert (await copy.generate_chat(STORY, 1, 0.0))[0]
    await adapter.aclose()
    await adapter.aclose()
    assert (await adapter.generate_chat(STORY, 1, 0.0))[0]
