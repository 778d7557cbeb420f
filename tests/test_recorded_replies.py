"""Bodies that real servers sent, read in place from the sample data and served over loopback."""

import asyncio
import json
import re

import pytest
from aiohttp import web
from servers import ask, episode, in_order, views_in
from support import DONE, Call, serve

import gaze
from gaze.exceptions import ContextOverflowError, FatalAPIError

GOOD = {
    # The finish, the calls, and the prompt, completion, cached and reasoning tokens.
    "deepseek_reasoning_content_tool_call": ("tool_calls", ["load_capability"], 563, 116, 512, 60),
    "gemini_compat_signature_empty_call_id": ("tool_calls", ["get_current_time"], 35, 74, 0, 62),
    "gpustack_qwen3_tool_call": ("tool_calls", ["weather"], 269, 137, 66, 99),
    "inline_think_truncated": ("length", [], 4, 100, 0, 0),
    "ollama_parallel_tool_calls": (
        *("tool_calls", ["weather", "best_language_to_learn"]),
        *(235, 320, 0, 0),
    ),
    "ollama_structured_with_reasoning": ("stop", [], 136, 15, 0, 0),
    "openai_cached_tokens": ("stop", [], 4020, 4, 4012, 0),
    "openai_refusal": ("refusal", [], 79, 12, 0, 0),
    "openai_structured_final": ("stop", [], 92, 15, 0, 0),
    "openai_tool_call": ("tool_calls", ["get_user_country"], 71, 12, 0, 0),
    "openai_truncated_all_reasoning": ("length", [], 38, 100, 0, 100),
    "openrouter_gemini3_signature": ("stop", [], 30, 26, 0, 25),
    "openrouter_reasoning_details_encrypted": ("stop", [], 73, 162, 0, 128),
    "openrouter_reasoning_details_signed": ("stop", [], 43, 53, 0, 48),
    "openrouter_tool_call_optional_args": ("tool_calls", ["find_education_content"], 568, 48, 0, 0),
    "openrouter_truncated_cached": ("length", [], 2649, 100, 2569, 0),
}
OVERFLOWS = [
    ("anthropic_native_400_context", 400),
    ("llamacpp_context_error", 400),
    ("llamacpp_context_error", 200),
    ("llamacpp_context_error", 500),
    ("ollama_cloud_400_context", 400),
    ("openai_400_context", 400),
    ("openrouter_400_context", 400),
]
HOPELESS = [
    ("openai_429_insufficient_quota", 429, FatalAPIError, "You exceeded your current quota"),
    ("gemini_compat_400_missing_signature", 400, gaze.APIError, "missing a thought_signature"),
    ("anthropic_native_tool_use", 200, FatalAPIError, "compatible endpoint"),
    ("openai_responses_function_call", 200, FatalAPIError, "compatible endpoint"),
]
LESSONS = [
    ("openai_400_max_tokens", "max_tokens", {"max_completion_tokens"}),
    ("openai_400_temperature", "temperature", set()),
]
RATE_LIMITS = ["openrouter_429_upstream", "gemini_native_429_retry_delay"]


@pytest.fixture
def body(data):
    return lambda name: (data / "services/providers" / f"{name}.json").read_text()


@pytest.fixture
def recorded(body):
    return lambda name, status=200: lambda _: web.json_response(text=body(name), status=status)


def test_every_recorded_reply_is_tested(data):
    names = {*GOOD, *RATE_LIMITS, *(row[0] for row in (*OVERFLOWS, *HOPELESS, *LESSONS))}
    assert names == {path.stem for path in (data / "services/providers").iterdir()}


@pytest.mark.parametrize("name", GOOD)
async def test_a_reply_is_read_with_its_calls_reasoning_tokens_and_cost(name, body, recorded):
    with serve(recorded(name)) as server:
        text, calls, log = await ask(server, {"api": "chat"})
    counts = log.prompt_tokens, log.completion_tokens, log.cached_tokens, log.reasoning_tokens
    assert (log.finish_reason, [call["name"] for call in calls or ()], *counts) == GOOD[name]
    sent = json.loads(body(name))
    message = sent["choices"][0]["message"]
    assert text == (message.get("content") or message.get("refusal") or "")
    if "cost" in sent["usage"]:
        assert log.cost == sent["usage"]["cost"]
    else:
        assert (log.cost is not None) == bool(re.search(r"gpt-\d|claude|gemini", sent["model"]))
    inline = text.removeprefix("<think>").strip() if "<think>" in text else None
    assert log.reasoning_content == (
        message.get("reasoning_content") or message.get("reasoning") or inline
    )


@pytest.mark.parametrize(
    "name", [name for name in GOOD if "structured" not in name and "refusal" not in name]
)
async def test_the_next_request_gives_back_what_the_server_wants(name, body, recorded):
    with serve(recorded(name), DONE) as server:
        result = await episode(server, api="chat")
    assert result.final_response["finding"] == "none"
    sent = json.loads(body(name))["choices"][0]["message"]
    _, _, echoed, *after = server.requests[1]["messages"]
    for field in ("reasoning_details", "extra_content", "thought_signature", "reasoning_content"):
        assert echoed.get(field) == sent.get(field)
    calls = echoed.get("tool_calls", [])
    assert len(calls) == len(GOOD[name][1])
    assert [call["id"] for call in calls] == [m["tool_call_id"] for m in after[: len(calls)]]
    assert all(call["id"] for call in calls)
    assert all(isinstance(json.loads(call["function"]["arguments"]), dict) for call in calls)
    if GOOD[name][0] == "length":
        assert "cut off" in after[0]["content"]


@pytest.mark.parametrize(
    ("name", "city"),
    [("openai_structured_final", "Mexico City"), ("ollama_structured_with_reasoning", "Paris")],
)
async def test_a_structured_reply_is_the_answer(name, city, recorded):
    with serve(recorded(name)) as server:
        result = await episode(server, schema={"type": "object", "required": ["city", "country"]})
    assert result.final_response["city"] == city


async def test_a_refusal_ends_the_episode_in_the_models_words(recorded):
    with (
        serve(recorded("openai_refusal")) as server,
        pytest.raises(gaze.AgenticProcessingError, match="can't assist") as caught,
    ):
        await episode(server)
    assert (caught.value.trace.outcome["cause"], len(server.requests)) == ("refused", 1)


@pytest.mark.parametrize(("name", "status"), OVERFLOWS)
async def test_an_overflow_drops_pictures_and_then_fails_with_advice(name, status, recorded):
    with (
        serve([Call("invert"), Call("invert")], recorded(name, status)) as server,
        pytest.raises(ContextOverflowError, match="longer context") as caught,
    ):
        await episode(server)
    assert list(map(views_in, server.requests)) == [[0], [0, 1, 2], [0, 2], [0]]
    assert caught.value.trace.outcome["cause"] == "context_overflow"


@pytest.mark.parametrize(("name", "status", "kind", "quote"), HOPELESS)
async def test_what_cannot_pass_fails_at_once(name, status, kind, quote, recorded):
    with serve(recorded(name, status)) as server, pytest.raises(kind, match=quote) as caught:
        await episode(server)
    assert (type(caught.value), caught.value.status_code, len(server.requests)) == (kind, status, 1)


@pytest.mark.parametrize(("name", "refused", "instead"), LESSONS)
async def test_a_refused_parameter_is_not_sent_again(name, refused, instead, recorded):
    with serve(in_order(recorded(name, 400), Call("invert"), DONE)) as server:
        result = await episode(server)
    first, *rest = server.requests
    assert [request.keys() ^ first.keys() for request in rest] == [{refused, *instead}] * 2
    assert "profile now has" in result.trace.of_type("reply")[0]["log"]["repairs"][0]


async def test_an_upstream_rate_limit_is_retried_and_quoted(recorded):
    with serve(in_order(recorded(RATE_LIMITS[0], 429), "Hi.")) as server:
        text, _, log = await ask(server)
    assert text == "Hi."
    assert "rate-limited upstream" in log.repairs[0]


async def test_a_delay_in_the_body_is_waited_for(recorded, monkeypatch):
    asked = asyncio.get_running_loop().create_future()

    async def sleep(seconds):
        asked.set_result(seconds)
        await asyncio.Event().wait()

    with serve(recorded(RATE_LIMITS[1], 429)) as server, monkeypatch.context() as patch:
        patch.setattr(asyncio, "sleep", sleep)
        waiting = asyncio.create_task(ask(server, model="told-to-wait"))
        assert await asyncio.wait_for(asked, 30) == 48
        waiting.cancel()
    assert len(server.requests) == 1
