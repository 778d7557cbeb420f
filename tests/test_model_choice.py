"""From a name and keys to a server and an API. Providers' addresses are never called."""

from pathlib import Path

import pytest
from servers import ask, episode, in_order, made_up_body, made_up_error
from support import DONE, Call, Scripted, blob, completion, serve
from vendors import reply

import gaze
from gaze.exceptions import FatalAPIError
from gaze.models.names import CURRENT, DEFAULT_MODEL

OPENAI, ROUTER = "https://api.openai.com/v1", "https://openrouter.ai/api/v1"
CLAUDE, GOOGLE = "https://api.anthropic.com/v1", "https://generativelanguage.googleapis.com/v1beta"
AZURE, LOCAL = "https://made-up.openai.azure.com", "http://localhost:4000/v1"
GPT, SONNET, FLASH = CURRENT.values()
ALL = "OPENAI OPENROUTER ANTHROPIC GEMINI"


@pytest.mark.parametrize(
    ("keys", "model", "options", "chosen"),
    [
        (ALL, GPT, {}, (OPENAI, "responses", "OPENAI")),
        (ALL, "gpt-5.4", {}, (OPENAI, "responses", "OPENAI")),
        (ALL, "openai/gpt-4o", {}, (OPENAI, "chat", "OPENAI")),
        (ALL, SONNET, {}, (CLAUDE, "anthropic", "ANTHROPIC")),
        ("ANTHROPIC", "claude-opus-5-6", {}, (CLAUDE, "anthropic", "ANTHROPIC")),
        ("OPENROUTER GEMINI", FLASH, {}, (GOOGLE, "gemini", "GEMINI")),
        ("GOOGLE", "google/gemini-3.8-flash", {}, (GOOGLE, "gemini", "GOOGLE")),
        ("GEMINI", FLASH, {"api": "chat"}, (f"{GOOGLE}/openai", "chat", "GEMINI")),
        ("OPENROUTER", GPT, {}, (ROUTER, "chat", "OPENROUTER")),
        ("OPENROUTER ANTHROPIC", SONNET, {}, (ROUTER, "chat", "OPENROUTER")),
        ("OPENROUTER GEMINI", "google/gemini-3.8-flash", {}, (ROUTER, "chat", "OPENROUTER")),
        ("OPENROUTER ANTHROPIC", SONNET, {"api": "anthropic"}, (CLAUDE, "anthropic", "ANTHROPIC")),
        (ALL, SONNET, {"base_url": CLAUDE}, (CLAUDE, "chat", "ANTHROPIC")),
        (ALL, FLASH, {"base_url": f"{GOOGLE}/openai"}, (f"{GOOGLE}/openai", "chat", "GEMINI")),
        *((ALL, each, {"base_url": LOCAL}, (LOCAL, "chat", None)) for each in CURRENT.values()),
        (ALL, GPT, {"base_url": LOCAL, "profile": "openai"}, (LOCAL, "chat", None)),
        (ALL, GPT, {"base_url": LOCAL, "profile": {"api": "gemini"}}, (LOCAL, "gemini", None)),
        (ALL, SONNET, {"base_url": LOCAL[:-3], "api": "anthropic"}, (LOCAL, "anthropic", None)),
        (ALL, GPT, {"base_url": f"{LOCAL}/responses"}, (LOCAL, "responses", None)),
        (
            f"{ALL} AZURE_OPENAI",
            "gpt-6.2-sol",
            {"base_url": AZURE},
            (f"{AZURE}/openai/v1", "responses", "AZURE_OPENAI"),
        ),
    ],
)
def test_where_a_name_goes(keys, model, options, chosen, monkeypatch):
    for name in keys.split():
        monkeypatch.setenv(f"{name}_API_KEY", name)
    adapter = gaze.OpenAIAdapter(model, **options)
    assert (adapter.base_url, adapter.profile.api, adapter.client._endpoint.key) == chosen


@pytest.mark.parametrize(
    ("model", "options", "named"),
    [
        (SONNET, {}, "ANTHROPIC_API_KEY"),
        (FLASH, {}, "GEMINI_API_KEY"),
        ("azure/mine", {}, "AZURE_OPENAI_ENDPOINT"),
        ("mine", {"base_url": AZURE}, "AZURE_OPENAI_API_KEY"),
        ("mine", {"base_url": f"{LOCAL}?api-version=1&key=k"}, "no query but"),
        (GPT, {"api": "claude"}, "Choose from chat, responses, anthropic, gemini"),
    ],
)
def test_what_is_missing_is_named(model, options, named, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai-alone")
    with pytest.raises(gaze.GazeError, match=named):
        _ = gaze.OpenAIAdapter(model, **options).client


async def test_a_makers_own_variable_names_its_gateway(monkeypatch):
    with serve(made_up_body(reply("anthropic", DONE))) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url.removesuffix("/v1"))
        monkeypatch.setenv("ANTHROPIC_API_KEY", "for-anthropic-alone")
        await gaze.analyze(blob(), model=SONNET)
    assert server.requests[0]["model"] == "claude-sonnet-5-5"
    assert "x-api-key" not in server.headers[0]


VERSION = "?api-version=2025-04-01-preview"


@pytest.mark.parametrize(
    ("base", "api", "path"),
    [
        ("/openai/v1/", "chat", "/openai/v1/chat/completions"),
        ("/openai/v1", "responses", "/openai/v1/responses"),
        (f"/openai/deployments/d{VERSION}", "chat", "/openai/deployments/d/chat/completions"),
        (
            f"/openai/deployments/d/chat/completions{VERSION}",
            None,
            "/openai/deployments/d/chat/completions",
        ),
        (VERSION, "chat", "/openai/deployments/d/chat/completions"),
        (f"/openai/deployments/d{VERSION}", "responses", "/openai/responses"),
    ],
)
async def test_azure_in_both_forms_of_address(base, api, path):
    def azure(request):
        paths.append(request["http"].path_qs)
        return made_up_body(reply(api or "chat", DONE))(request)

    paths, older = [], VERSION in base
    with serve(azure) as server:
        server.url = server.url.removesuffix("/v1") + base
        model = "gpt-5.2" if "deployments" in base else "azure/d"
        await episode(server, None if older else "azure", model=model, api=api, api_key="own-key")
    assert (paths, server.requests[0]["model"]) == ([path + VERSION * older], "d")
    assert server.headers[0]["api-key"] == "own-key"


NEEDS_RESPONSES = made_up_error(
    400,
    "Function tools with reasoning_effort are not supported for it in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
)


async def test_a_deployment_that_asks_for_responses_gets_it():
    with serve(in_order(NEEDS_RESPONSES, made_up_body(reply("responses", DONE)))) as server:
        server.url = server.url.replace("/v1", f"/openai/deployments/d{VERSION}")
        result = await episode(server)
    assert result.trace.of_type("reply")[0]["log"]["sent"]["api"] == "responses"


async def test_a_gateway_stays_on_chat_and_never_gets_a_refused_request_twice():
    def gateway(request):
        return DONE if request.get("reasoning_effort") == "none" else NEEDS_RESPONSES(request)

    with serve(gateway) as server:
        result = await episode(server, model=GPT, reasoning_enabled=True)
    assert [each.get("reasoning_effort") for each in server.requests] == ["high", None, "none"]
    assert "effort (high) was not sent" in result.trace.outcome["warnings"][0]
    with serve(NEEDS_RESPONSES) as server, pytest.raises(FatalAPIError, match="--api responses"):
        await episode(server, model=GPT)
    assert [each.get("reasoning_effort") for each in server.requests] == [None, "none"]


@pytest.mark.parametrize(
    ("closed", "strict"), [({}, False), ({"additionalProperties": False}, True)]
)
async def test_a_schema_is_marked_strict_only_if_it_is(closed, strict):
    schema = {"type": "object", "properties": {"finding": {"type": "string"}}}
    with serve(DONE) as server:
        await episode(server, schema=schema | {"required": ["finding"]} | closed, use_tools=False)
    assert server.requests[0]["response_format"]["json_schema"]["strict"] is strict


async def test_an_effort_that_a_given_adapter_does_not_send_is_a_warning(caplog):
    with serve(Call("invert"), DONE) as server:
        adapter = gaze.OpenAIAdapter("made-without-effort", base_url=server.url)
        await gaze.analyze(blob(), adapter=adapter, reasoning_enabled=True)
    assert caplog.text.count("effort (high) was not sent to made-without-effort") == 1


@pytest.mark.parametrize(
    ("answered", "profile", "cost"),
    [
        ("claude-sonnet-5-5", None, pytest.approx((10 * 2 + 5 * 10) / 1e6)),
        ("claude-sonnet-5-5", {"input_price": 1, "output_price": 1}, pytest.approx(15e-6)),
        ("claude-sonnet-5-5", "vllm", None),
        ("my-model.gguf", None, None),
    ],
)
async def test_the_model_that_answered_is_priced(answered, profile, cost):
    with serve(made_up_body(completion("Hi.") | {"model": answered})) as server:
        assert (await ask(server, profile, GPT))[2].cost == cost


async def test_the_servers_own_words_say_that_a_model_is_gone():
    gone = made_up_error(404, "The model claude-sonnet-4-5 was retired.", type="not_found_error")
    with serve(gone) as server, pytest.raises(FatalAPIError, match=r"404: The model .* retired\.$"):
        await ask(server, model="anthropic/claude-sonnet-4.5")


def test_the_manual_shows_the_models_that_gaze_suggests():
    manual = (Path(__file__).parents[1] / "docs/model-servers.md").read_text("utf-8")
    assert [name for name in CURRENT.values() if name not in manual] == []


async def test_the_default_name_says_nothing_of_a_users_own_model():
    given = await gaze.analyze(blob(), adapter=Scripted(DONE))
    assert given.run_config.model_name == "support.Scripted"
    with serve(DONE) as server:
        served = await gaze.analyze(blob(), base_url=server.url)
    assert server.requests[0]["model"] == DEFAULT_MODEL
    assert served.trace.of_type("start")[0]["task"]["box_format"] == "xyxy-px"


async def test_a_chosen_name_is_recorded_even_beside_an_adapter():
    result = await gaze.analyze(blob(), adapter=Scripted(DONE), model="openai/gpt-4o")
    assert result.run_config.model_name == "openai/gpt-4o"
