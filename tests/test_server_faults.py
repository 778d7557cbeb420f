"""Retries, pacing, streams and LM Studio's list of models. Every reply here is made up."""

import asyncio
import json
import random
import socket
import time
from collections import Counter
from email.utils import formatdate
from types import SimpleNamespace

import pytest
from aiohttp import web
from servers import (
    HELLO,
    ask,
    episode,
    impatient,
    in_order,
    made_up_body,
    made_up_error,
    made_up_reply,
    made_up_stream,
)
from support import BOX_SCHEMA, Call, blob, bright_box, completion, pictures_in, serve, turn_of

import gaze
from gaze.core.util import pace
from gaze.exceptions import FatalAPIError
from gaze.models.http import client


def dropped(request):
    request["http"].transport.abort()
    return web.Response()


async def cut_short(request):
    response = web.StreamResponse(headers={"Content-Length": "1000"})
    await response.prepare(request["http"])
    await response.write(b'{"choices": [')
    request["http"].transport.close()
    return response


async def silent(_request):
    await asyncio.Event().wait()


PASSING = {
    **{str(status): made_up_error(status) for status in (408, 409, 429, 500, 502, 503, 504, 529)},
    "dropped": dropped,
    "cut short": cut_short,
    "cut json": made_up_body(json.dumps(completion("the context length; model not found"))[:110]),
    "error in 200": made_up_error(200, "Provider returned error", code=502),
    "error as finish": made_up_reply("half", "error"),
    "html": made_up_body("<html>Back soon</html>", kind="text/html"),
    "gateway page": made_up_body("<html>Plans per day. Context window.</html>", 502, "text/html"),
    "empty": made_up_body(""),
    "no choices": made_up_body({"choices": []}),
    "null choices": made_up_body({"choices": None}),
    "time-out": silent,
}


@pytest.mark.parametrize("name", PASSING)
async def test_a_passing_fault_is_retried_and_recorded(name):
    with serve(in_order(PASSING[name], "Hi.")) as server:
        text, _, log = await ask(server, {"timeout": 0.5} if name == "time-out" else None)
    assert text == "Hi."
    assert log.repairs[0].startswith("retried after")
    assert server.requests[0] == server.requests[1]


@pytest.mark.slow
async def test_500_of_500_episodes_are_right_while_a_fifth_of_requests_fail():
    tries, faults = Counter(), Counter()

    def flaky(request):
        key = request["messages"][1]["content"][0]["text"], turn_of(request)
        tries[key] += 1
        dice = random.Random(repr((key, tries[key])))  # the same faults in any order of arrival
        if dice.random() < 0.2:
            faults[name := dice.choice(list(PASSING))] += 1
            return PASSING[name](request)
        if turn_of(request) == 0:
            return Call("flip_horizontal")
        return {"box": {"view": 1, "box": bright_box(pictures_in(request)[1][1])}}

    class Numbered(gaze.SimpleProcessor):
        def get_user_message(self, images, metadata):
            return f"Case {metadata['case']}."

    async def is_right(case):
        box = (x := case % 40, y := case // 40, x + 16, y + 12)
        async with at_once:
            result = await processor.analyze(blob(64, 48, box), {"case": case})
        return result.final_response["box"] == pytest.approx(box, abs=0.5)

    at_once = asyncio.Semaphore(25)
    with serve(flaky) as server:
        async with Numbered(
            system_prompt="Find it.",
            user_message="",
            response_schema=BOX_SCHEMA,
            model_name="a-model",
            base_url=server.url,
            profile={"first_delay": 0.005, "timeout": 2},
        ) as processor:
            right = await asyncio.gather(*map(is_right, range(500)))
    assert sum(right) == 500
    assert faults.keys() == PASSING.keys()
    assert faults.total() / tries.total() == pytest.approx(0.2, abs=0.025)


async def test_a_fault_that_never_passes_ends_with_a_sealed_trace(tmp_path):
    with (
        serve(Call("invert"), made_up_error(500, "Out of luck")) as server,
        pytest.raises(gaze.APIError, match="after 8 attempts: HTTP 500: Out of luck"),
    ):
        await episode(server, trace_dir=tmp_path)
    trace = gaze.Trace.read(next(tmp_path.iterdir()))
    assert (trace.outcome["cause"], len(trace.views), trace.sealed) == ("model_error", 2, True)


@pytest.mark.parametrize(
    ("status", "message", "headers"),
    [
        (401, "Incorrect API key provided", None),
        (400, "API key not valid. Please pass a valid API key.", None),
        (403, "Country not supported", None),
        (404, "The model `gpt-9` does not exist", None),
        (400, "gpt-9 is not a valid model ID", None),
        (402, "Add credits", None),
        (400, "Your credit balance is too low", None),
        (429, "Rate limit exceeded: free-models-per-day", None),
        (429, "Come back tomorrow", {"Retry-After": "86400"}),
        (200, "Unexpected endpoint or method", None),
        (500, "tools param requires --jinja flag", None),
        (500, "image input is not supported - hint: you may need to provide the mmproj", None),
    ],
)
async def test_a_fault_that_every_request_would_meet_fails_at_once(status, message, headers):
    with (
        serve(made_up_error(status, message, headers)) as server,
        pytest.raises(FatalAPIError, match=message) as caught,
    ):
        await ask(server)
    assert (caught.value.status_code, len(server.requests)) == (status, 1)


async def test_a_server_that_is_not_running_is_named_at_once():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        server = SimpleNamespace(url=f"http://127.0.0.1:{unheard.getsockname()[1]}/v1")
        with pytest.raises(FatalAPIError, match=r"failed: .*Is the server running"):
            await ask(server)


@pytest.mark.parametrize("stream", [False, True])
async def test_an_endless_reply_is_refused(stream, monkeypatch):
    monkeypatch.setattr(client, "MAX_REPLY_BYTES", 1000)
    reply = made_up_stream(end="data: " + "x" * 2000)
    with serve(reply) as server, pytest.raises(gaze.APIError, match="over the limit"):
        await ask(server, stream=stream)


@pytest.mark.parametrize("stuck", [silent, made_up_error(503, headers={"Retry-After": "200"})])
async def test_cancelling_leaves_a_readable_trace(stuck, tmp_path):
    with serve(Call("invert"), stuck) as server:
        running = asyncio.create_task(episode(server, trace_dir=tmp_path))
        while len(server.requests) < 2 and not running.done():
            await asyncio.sleep(0.01)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
    trace = gaze.Trace.read(next(tmp_path.iterdir()))
    assert (trace.outcome["cause"], trace.first_break(), trace.sealed) == ("cancelled", None, True)


@pytest.fixture
def clock(monkeypatch):
    """Time that passes only when someone sleeps, and then at once."""
    state, sleep = SimpleNamespace(now=1000.0, sleeps=[]), asyncio.sleep

    async def skip(seconds):
        state.sleeps += [seconds] if seconds else []
        until = state.now + seconds + 1e-9
        await sleep(0)
        state.now = max(state.now, until)

    monkeypatch.setattr(asyncio, "sleep", skip)
    monkeypatch.setattr(pace, "time", SimpleNamespace(monotonic=lambda: state.now))
    pace._paces.clear()
    yield state
    pace._paces.clear()


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(
    ("header", "value", "seconds"),
    [
        ("Retry-After", "7", 7),
        ("retry-after-ms", "1500", 1.5),
        ("Retry-After", "-3", 0),
        ("Retry-After", "soon", 0),
        ("Retry-After", None, 200),
    ],
)
async def test_the_wait_that_a_server_asks_for_is_kept(clock, status, header, value, seconds):
    headers = {header: value or formatdate(time.time() + seconds, usegmt=True)}
    with serve(in_order(made_up_error(status, headers=headers), "Hi.")) as server:
        await ask(server)
    assert sum(clock.sleeps) == pytest.approx(seconds, abs=0.01 if value else 30)


async def test_waits_are_jittered_under_a_ceiling_that_doubles(clock):
    with serve(made_up_error(500)) as server:
        for _ in range(2):
            with pytest.raises(gaze.APIError):
                await ask(server, {"first_delay": 0.25, "attempts": 12})
    assert len(set(clock.sleeps)) == 22
    assert all(wait <= min(30, 0.25 * 2 ** (n % 11)) for n, wait in enumerate(clock.sleeps))
    assert max(clock.sleeps) > 2


async def test_one_refusal_holds_back_other_adapters_of_that_model_only(clock):
    with serve(in_order(made_up_error(429, headers={"Retry-After": "20"}), "Hi.")) as server:
        with pytest.raises(gaze.APIError):
            await ask(server, {"attempts": 1})
        await ask(server, model="another-model")
        assert clock.sleeps == []
        await ask(server)
    assert clock.sleeps == [20]


async def test_refusals_that_come_at_any_pace_do_not_bring_a_run_to_a_crawl(clock):
    dice = random.Random(0)
    with serve(lambda r: made_up_error(429)(r) if dice.random() < 0.2 else "Hi.") as server:
        adapter = gaze.OpenAIAdapter("a-model", base_url=server.url, profile=impatient())
        for _ in range(400):
            await adapter.generate_chat(HELLO, 9, 0)
        await adapter.aclose()
    assert sum(clock.sleeps) / 400 < 0.1


@pytest.mark.parametrize(
    "reply",
    [
        made_up_stream("H", "é", {"choices": [], "usage": {}}, "llo"),
        made_up_stream("Héllo", {"choices": [{"finish_reason": "stop"}]}, end="data:\n"),
        made_up_stream({"choices": [{"delta": {"extra_content": "s" * 2**20}}]}, "Héllo"),
        made_up_reply("Héllo"),
    ],
    ids=["plain", "no done", "long line", "not a stream"],
)
async def test_a_stream_is_retried_until_it_begins(reply):
    unwanted = made_up_error(400, "Unsupported parameter: 'temperature'")
    with serve(in_order(PASSING["503"], PASSING["no choices"], unwanted, reply)) as server:
        assert "".join(await ask(server, stream=True)) == "Héllo"
    assert [request["stream"] for request in server.requests] == [True] * 4


@pytest.mark.parametrize(
    ("reply", "quote"),
    [
        (made_up_stream("Half", {"error": {"message": "Provider left"}}), "Provider left"),
        (made_up_stream("Half", end=""), "stopped before the end"),
        (made_up_stream("Half", end='data: {"choi'), "broken body"),
    ],
)
async def test_a_stream_that_breaks_is_an_error_and_not_a_short_reply(reply, quote):
    with serve(reply) as server, pytest.raises(gaze.APIError, match=quote):
        await ask(server, stream=True)
    assert len(server.requests) == 1


def lm_studio(chat):
    listing = made_up_body({"data": [{"id": "qwen", "object": "model"}, {"id": "gemma"}, 7]})
    return lambda r: (listing if r["http"].path_qs == "/v1/models" else chat)(r)


async def test_lm_studios_models_are_listed_and_checked(monkeypatch):
    with serve(lm_studio(made_up_reply("", "length"))) as server:
        assert await gaze.list_lmstudio_model_ids(server.url, api_key="own") == ["qwen", "gemma"]
        monkeypatch.setenv("LMSTUDIO_BASE_URL", server.url)
        assert await gaze.require_lmstudio_model("qwen") == ["qwen", "gemma"]
        with pytest.raises(gaze.ModelError, match=r"no model 'phi'\. It has: qwen, gemma"):
            await gaze.require_lmstudio_model("phi")
    assert [request.get("model") for request in server.requests] == [None, None, "qwen", None]
    assert [each["Authorization"] for each in server.headers[:2]] == [
        "Bearer own",
        "Bearer lm-studio",
    ]


async def test_a_listed_model_that_will_not_load_fails_its_health_check():
    with serve(lm_studio(made_up_error(400, "Failed to load model"))) as server:
        assert await gaze.require_lmstudio_model("qwen", server.url, health_check=False)
        with pytest.raises(gaze.ModelError, match="Failed to load model"):
            await gaze.require_lmstudio_model("qwen", server.url)
