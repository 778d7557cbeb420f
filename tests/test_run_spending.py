"""What a run spends, when it stops, and what its summary warns of. Every reply here is made up."""

import asyncio
import json

import pytest
from aiohttp import web
from oracles import better_with_tools, number_in, write_cases
from servers import in_order, made_up_error
from support import completion, run_gaze, serve, turn_of

import gaze
from gaze.models.names import is_same_model


@pytest.fixture
def evaluate(tmp_path):
    cases = write_cases(tmp_path)

    def run(server, **options):
        profile = {"attempts": 2, "first_delay": 0}
        settings = {"model": "made-up", "concurrency": 1, "profile": profile} | options
        return gaze.evaluate(cases, tmp_path / "run", base_url=server.url, **settings)

    return run


def answering(**fields):
    def answer(request):
        return web.json_response(completion(better_with_tools(request), turn_of(request)) | fields)

    return answer


PRICED = answering(usage={"prompt_tokens": 10, "completion_tokens": 5, "cost": 0.45})


@pytest.mark.parametrize("cap", [{"max_total_tokens": 10**6}, {"max_cost": 100}])
async def test_a_cap_stops_a_run_whose_server_sends_no_usage(cap, evaluate):
    with serve(answering(usage=None)) as server:
        capped = await evaluate(server, **cap)
        assert (capped["answered"], "reports no usage" in capped["stopped"]) == (1, True)
        assert (await evaluate(server))["answered"] == 12


async def test_a_cost_cap_with_no_price_stops_until_prices_are_given(evaluate):
    with serve(better_with_tools) as server:
        assert "no cost to cap" in (await evaluate(server, max_cost=1))["stopped"]
        priced = await evaluate(server, max_cost=1, profile={"input_price": 1, "output_price": 1})
    assert (priced["answered"], priced["stopped"]) == (12, None)


async def test_what_failed_cases_spent_counts_on_resuming(evaluate, tmp_path):
    with serve(PRICED, made_up_error(400)) as server:
        summaries = [await evaluate(server, max_cost=1) for _ in range(3)]
    assert [each["usage"]["cost"] for each in summaries] == [pytest.approx(1.35)] * 3
    assert len(server.requests) == 6
    with serve(PRICED) as server:
        whole = await evaluate(server)
    assert whole["usage"]["cost"] == pytest.approx(1.35 + 24 * 0.45)
    assert gaze.score(tmp_path / "run")["usage"] == whole["usage"]
    assert gaze.replay(tmp_path / "run")["identical"]


async def test_what_a_killed_attempt_spent_counts_too(evaluate, tmp_path):
    with serve(PRICED) as server:
        await evaluate(server, max_cost=0.1)
        (trace,) = tmp_path.glob("run/traces/*")
        trace.write_bytes(b"".join(trace.read_bytes().splitlines(keepends=True)[:-2]))
        assert (await evaluate(server, max_cost=0.1))["usage"]["cost"] == pytest.approx(0.9)
        assert len(server.requests) == 2
        assert (await evaluate(server))["usage"]["cost"] == pytest.approx(26 * 0.45)


@pytest.mark.parametrize("words", ["failed to process image", "Context size has been exceeded"])
async def test_a_500_that_mentions_an_overflow_is_never_a_permanent_zero(words, evaluate):
    fault = made_up_error(500, words)
    with serve(lambda r: fault(r) if number_in(r) == 0 else better_with_tools(r)) as server:
        assert (await evaluate(server))["failures"] == {"model_error": 1}
    with serve(in_order(fault, better_with_tools)) as server:
        assert (await evaluate(server))["failures"] == {}
    assert server.requests[0] == server.requests[1]


@pytest.mark.parametrize(
    ("status", "words"), [(503, "Down"), (400, "Unknown field"), (400, "prompt is too long")]
)
async def test_a_server_that_fails_every_case_stops_the_run(status, words, evaluate):
    with serve(made_up_error(status, words)) as server:
        stopped = await evaluate(server)
    assert len(set(map(number_in, server.requests))) == 5
    assert "5 cases in a row failed" in stopped["stopped"]
    assert words in stopped["stopped"]
    with serve(better_with_tools) as server:
        assert (await evaluate(server))["answered"] == 12


async def test_cases_that_always_fail_do_not_keep_the_rest_from_running(evaluate):
    refuse = made_up_error(400)
    with serve(lambda r: refuse(r) if number_in(r) < 7 else better_with_tools(r)) as server:
        assert (await evaluate(server))["answered"] == 0
        assert (await evaluate(server))["failures"] == {"model_error": 7}


async def test_quick_failures_beside_a_slow_answer_do_not_stop_the_run(evaluate):
    async def mixed(request):
        if 0 < number_in(request) < 7:
            return made_up_error(400)(request)
        while len(server.requests) < 6:
            await asyncio.sleep(0.01)
        return better_with_tools(request)

    with serve(mixed) as server:
        summary = await evaluate(server, concurrency=2)
    assert (summary["answered"], summary["stopped"]) == (6, None)


def test_a_run_says_that_another_model_answered_and_that_no_tool_was_called(tmp_path):
    with serve({"diagnoses": ["glioma"], "confidence": 1}) as server:
        model = "--model", "asked-for", "--base-url", server.url, "--task", "diagnosis"
        done = run_gaze("eval", write_cases(tmp_path, 2), "--out", tmp_path / "r", *model, "--json")
    summary, page = json.loads(done.stdout), (tmp_path / "r/report.html").read_text("utf-8")
    assert (done.returncode, summary["answered_by"]) == (0, {"made-up": 2})
    for words in ("came from made-up, and not from asked-for", "no tool was ever called"):
        assert words in done.stderr
        assert words in page


@pytest.mark.parametrize("arm", ["tools", "structured"])
async def test_an_ordinary_run_has_no_warning(arm, evaluate):
    with serve(better_with_tools) as server:
        assert (await evaluate(server, arm=arm))["warnings"] == []


@pytest.mark.parametrize(
    ("named", "answered", "same"),
    [
        ("openai/gpt-5.4", "gpt-5.4-2026-03-05", True),
        ("anthropic/claude-haiku-4.5", "claude-haiku-4-5-20251001", True),
        ("gemini/gemini-3.8-flash", "models/gemini-3.8-flash-001", True),
        ("qwen3-vl", "qwen3-vl:latest", True),
        ("gpt-5.4", "gpt-5.4-mini-2026-03-17", False),
        ("gpt-4o-2024-05-13", "gpt-4o-2024-08-06", False),
        ("claude-sonnet-5", "claude-sonnet-5-5", False),
        ("gemini-2.5-pro", "gemini-3.8-flash", False),
        ("qwen3-vl:8b", "qwen3-vl:2b", False),
    ],
)
def test_a_snapshot_is_the_same_model_and_a_sibling_is_not(named, answered, same):
    assert is_same_model(named, answered) is same
