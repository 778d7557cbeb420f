"""Ollama never answers from part of a conversation. The server here copies what 0.24.0 did."""

import json

import pytest
from aiohttp import web
from servers import (
    ALL_BUT_INVERT,
    ask,
    episode,
    in_order,
    made_up_body,
    ollama_reply,
    ollama_stream,
)
from support import DONE, FINDING_SCHEMA, completion, serve

import gaze
from gaze.exceptions import ContextOverflowError, FatalAPIError

PICTURE = 1000
"""A picture takes this many tokens here, and text takes none."""


class Ollama:
    """Its model calls a tool `calls` times. `seen` has the views behind each of its replies."""

    def __init__(self, context, calls=0, path="/api/chat"):
        self.context, self.calls, self.path, self.seen = context, calls, path, []

    def __call__(self, request):
        if request["http"].path == "/v1/chat/completions":  # this cuts, whatever it is told
            cut = completion({"finding": "from a cut conversation"})
            return web.json_response(cut | {"system_fingerprint": "fp_ollama"})
        if request["http"].path != self.path:
            return web.Response(status=404, text="404 page not found")
        messages = request["messages"]
        captions = [messages[at - 1]["content"] for at, m in enumerate(messages) if "images" in m]
        views = [int(caption.split(":")[0].removeprefix("view ")) for caption in captions]
        while len(views) * PICTURE > self.context:
            if not request.get("truncate", True):
                error = {"error": "the input length exceeds the context length"}
                return web.json_response(error, status=400)
            views.pop(0)
        if self.context - len(views) * PICTURE < 5:
            if not request.get("shift", True):
                return web.json_response(ollama_reply("length", 1, content="{"))
            views.pop(0)
        self.seen.append(views)
        if sum(message["role"] == "tool" for message in messages) >= self.calls:
            return web.json_response(ollama_reply(content=json.dumps(DONE)))
        call = {"id": "call_1", "function": {"index": 0, "name": "invert", "arguments": {}}}
        return web.json_response(ollama_reply(thinking="Look first.", tool_calls=[call]))


async def test_a_conversation_that_just_fits_goes_whole():
    with serve(ollama := Ollama(2 * PICTURE + 5, calls=1)) as server:
        options = {"max_turns": 2, "seed": 3, "max_tokens": 99, "reasoning_enabled": True}
        result = await episode(server, "ollama", disabled_tools=ALL_BUT_INVERT, **options)
    first, last = server.requests
    assert ollama.seen == [[0], [0, 1]]
    assert (result.usage.prompt_tokens, result.usage.completion_tokens) == (20, 10)
    assert [each.keys() & {"tools", "format"} for each in (first, last)] == [{"tools"}, {"format"}]
    assert FINDING_SCHEMA["properties"].keys() <= last["format"]["properties"].keys()
    assert last["options"] == {"num_predict": 99, "top_p": 1, "temperature": 0, "seed": 3}
    called, answered = (m for m in last["messages"] if m["role"] in ("assistant", "tool"))
    assert called["tool_calls"][0]["function"] == {"name": "invert", "arguments": {}}
    assert (called["thinking"], answered["tool_name"]) == ("Look first.", "invert")
    assert [each["log"]["repairs"] for each in result.trace.of_type("reply")] == [[], []]
    assert (last["think"], result.trace.outcome.get("warnings")) == ("high", None)


@pytest.mark.parametrize("context", [2500, 3001], ids=["in the prompt", "during the reply"])
@pytest.mark.parametrize("profile", ["ollama", None])
async def test_a_full_context_costs_old_tool_pictures_and_never_the_scan(profile, context):
    with serve(ollama := Ollama(context, calls=2)) as server:
        result = await episode(server, profile)
    assert ollama.seen == [[0], [0, 1], [0, 2]]
    assert result.final_response["finding"] == DONE["finding"]


@pytest.mark.parametrize("context", [500, 1001], ids=["in the prompt", "during the reply"])
@pytest.mark.parametrize("profile", ["ollama", None])
async def test_a_scan_that_does_not_fit_fails_and_names_the_way_out(profile, context):
    with (
        serve(Ollama(context)) as server,
        pytest.raises(ContextOverflowError, match="OLLAMA_CONTEXT_LENGTH") as caught,
    ):
        await episode(server, profile)
    assert caught.value.trace.outcome["cause"] == "context_overflow"


async def test_a_reply_that_reaches_max_tokens_is_no_overflow():
    with serve(made_up_body(ollama_reply("length", 100, content="So"))) as server:
        text, _, log = await ask(server, "ollama")
    assert (text, log.finish_reason) == ("So", "length")


@pytest.mark.parametrize("url", ["http://localhost:11434/v1", "http://localhost:11434"])
def test_its_port_chooses_its_own_api_unless_another_is_named(url):
    adapters = (gaze.OpenAIAdapter("a-model", base_url=url, api=api) for api in (None, "chat"))
    assert [adapter.profile.api for adapter in adapters] == ["ollama", "chat"]


async def test_its_own_api_is_found_under_a_prefix():
    with serve(ollama := Ollama(4096, path="/gpu/api/chat")) as server:
        server.url = server.url.replace("/v1", "/gpu/v1")
        await episode(server, "ollama")
    assert ollama.seen == [[0]]


@pytest.mark.parametrize(("profile", "requests"), [("ollama", 2), (None, 3)])
async def test_a_gateway_that_passes_on_only_v1_still_answers_with_a_warning(profile, requests):
    with serve(Ollama(4096, path=None)) as server:
        result = await episode(server, profile)
    assert len(server.requests) == requests
    assert "OLLAMA_CONTEXT_LENGTH" in result.trace.outcome["warnings"][0]


async def test_a_gateway_that_fails_in_another_way_gets_the_way_out():
    with (
        serve(made_up_body({"error": "unknown route"}, 400)) as server,
        pytest.raises(gaze.APIError, match="use --api chat"),
    ):
        await ask(server, "ollama")


async def test_an_unknown_model_is_not_taken_for_a_gateway():
    with (
        serve(made_up_body({"error": "model 'a-model' not found"}, 404)) as server,
        pytest.raises(FatalAPIError, match="not found"),
    ):
        await ask(server, "ollama")
    assert len(server.requests) == 1


@pytest.mark.parametrize(("lacks", "field"), [("thinking", "think"), ("tools", "tools")])
async def test_what_the_model_lacks_is_left_out(lacks, field):
    refusal = made_up_body({"error": f'"a-model" does not support {lacks}'}, 400)
    with serve(in_order(refusal, Ollama(4096))) as server:
        await episode(server, "ollama", reasoning_enabled=True)
    assert [field in request for request in server.requests] == [True, False]


async def test_a_longer_context_can_be_asked_for_in_the_profile():
    with serve(Ollama(4096)) as server:
        await ask(server, {"name": "ollama", "extra_body": {"options": {"num_ctx": 32768}}})
    assert server.requests[0]["options"].items() >= {"num_ctx": 32768, "num_predict": 100}.items()


async def test_a_stream_comes_in_pieces():
    with serve(ollama_stream("a:", " b")) as server:
        assert await ask(server, "ollama", stream=True) == ["a:", " b"]
