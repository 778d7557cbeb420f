"""Where keys go. Replies are made up, and providers' addresses are chosen but never called."""

import logging
import os
import traceback
from types import SimpleNamespace

import pytest
from servers import ask, episode, in_order, made_up_body, made_up_error
from support import DONE, serve

import gaze
from gaze.core.util.http import proxy_for

OPENAI, ROUTER, OWN = "sk-proj-made-up-openai", "sk-or-v1-made-up-router", "own-key-made-up-123456"
OPENAI_URL, ROUTER_URL = "https://api.openai.com/v1", "https://openrouter.ai/api/v1"
GEMINI_URL = "https://generativelanguage.googleapis.com/v1beta/openai"
ANTHROPIC_URL = "https://api.anthropic.com/v1"
BOTH = {"OPENAI_API_KEY": OPENAI, "OPENROUTER_API_KEY": ROUTER}
TRUSTING = {**BOTH, "GAZE_ALLOW_CUSTOM_BASE_URL": "1"}
ELSEWHERE = "https://models.invalid/v1"


@pytest.fixture
def setenv(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return lambda values: [monkeypatch.setenv(name, value) for name, value in values.items()]


@pytest.mark.parametrize(
    ("variables", "options", "chosen"),
    [
        (BOTH, {}, (OPENAI_URL, "openai", OPENAI)),
        ({"OPENROUTER_API_KEY": ROUTER}, {}, (ROUTER_URL, "openrouter", ROUTER)),
        ({"OPENAI_API_KEY": ROUTER}, {}, (ROUTER_URL, "openrouter", ROUTER)),
        (BOTH, {"api_key": "sk-or-given"}, (ROUTER_URL, "openrouter", "sk-or-given")),
        ({"OPENROUTER_API_KEY": ROUTER}, {"api_key": OPENAI}, (OPENAI_URL, "openai", OPENAI)),
        (BOTH, {"base_url": ROUTER_URL + "/"}, (ROUTER_URL, "openrouter", ROUTER)),
        ({**BOTH, "GEMINI_API_KEY": OWN}, {"base_url": GEMINI_URL}, (GEMINI_URL, "gemini", OWN)),
        (
            {**BOTH, "ANTHROPIC_API_KEY": OWN, "OPENAI_BASE_URL": ANTHROPIC_URL},
            {},
            (ANTHROPIC_URL, "anthropic", OWN),
        ),
        ({**BOTH, "GAZE_API_KEY": OWN}, {"base_url": ELSEWHERE}, (ELSEWHERE, "generic", OWN)),
        (TRUSTING, {"base_url": ELSEWHERE}, (ELSEWHERE, "generic", OPENAI)),
        (BOTH, {"base_url": "http://[::1]:11434/v1"}, ("http://[::1]:11434/v1", "ollama", None)),
    ],
)
def test_the_address_the_profile_and_the_key_go_together(setenv, variables, options, chosen):
    setenv(variables)
    adapter = gaze.OpenAIAdapter("openai/gpt-4o", **options)
    assert (adapter.base_url, adapter.profile.name, adapter.client._endpoint.key) == chosen


@pytest.mark.parametrize(
    ("variables", "url"),
    [
        ({}, None),
        ({"OPENAI_API_KEY": OPENAI}, ROUTER_URL),
        ({"OPENAI_API_KEY": ROUTER}, OPENAI_URL),
        ({"OPENROUTER_API_KEY": ROUTER, "GAZE_API_KEY": OWN}, OPENAI_URL),
        (BOTH, GEMINI_URL),
        (BOTH, ELSEWHERE),
        (BOTH, "https://api.openai.com.models.invalid/v1"),
        (BOTH, "https://api.openai.com@models.invalid/v1"),
        (BOTH, "http://api.openai.com/v1"),
        (BOTH, f"http://localhost/v1?key={OPENAI}"),
        (BOTH, "localhost:8000"),
        (TRUSTING, "http://models.invalid/v1"),
        ({"OPENAI_API_KEY": f"{OPENAI}\nX: y"}, None),
    ],
)
def test_no_connection_is_made_without_a_key_that_belongs_there(setenv, variables, url):
    setenv(variables)
    with pytest.raises(gaze.ModelError) as caught:
        _ = gaze.OpenAIAdapter("a-model", base_url=url).client
    assert "made-up" not in str(caught.value)


@pytest.mark.parametrize(
    ("variables", "given", "sent"),
    [
        (BOTH, None, None),
        (BOTH, OWN, OWN),
        ({**BOTH, "GAZE_API_KEY": OWN}, None, OWN),
        (TRUSTING, None, OPENAI),
    ],
)
async def test_a_users_own_server_gets_its_own_key(setenv, variables, given, sent):
    setenv(variables)
    with serve("Hi.") as server:
        await ask(server, "openai", api_key=given)
    assert server.headers[0].get("Authorization") == (sent and f"Bearer {sent}")


async def test_a_server_that_wanted_a_key_and_got_none_says_how_to_give_one():
    with serve(made_up_error(401)) as server, pytest.raises(gaze.APIError, match="GAZE_API_KEY"):
        await ask(server)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("status", [301, 302, 307, 308])
async def test_a_redirect_is_never_followed(status, stream):
    with (
        serve("Hi.") as other,
        serve(made_up_error(status, headers={"Location": other.url})) as server,
        pytest.raises(gaze.APIError, match="redirect"),
    ):
        await ask(server, api_key=OWN, stream=stream)
    assert (len(server.requests), other.requests) == (1, [])


@pytest.mark.parametrize("key", [OWN, "zq7zq7"])
async def test_a_key_that_a_server_echoes_reaches_no_trace_log_or_error(key, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    echoes = [made_up_body({"echo": "." * padding + key}) for padding in range(130, 200, 4)]
    echoes += [made_up_body(" " * 1990 + key), made_up_error(500, f"Bearer {key}"), DONE]
    refusal = made_up_error(401, f"Incorrect API key: {key}, sk-proj-ab****wxyz")
    with serve(in_order(*echoes, refusal)) as server:
        await episode(server, {"attempts": 30}, api_key=key, trace_dir=tmp_path)
        with pytest.raises(gaze.APIError, match=r"key: \[key\], \[key\]") as caught:
            await episode(server, api_key=key, trace_dir=tmp_path)
    traces = [path.read_text() for path in tmp_path.iterdir()]
    assert len(traces) == 2
    for text in (*traces, caplog.text, *traceback.format_exception(caught.value)):
        assert key[:6] not in text


async def test_the_proxy_variable_is_honoured(setenv):
    with serve(lambda request: str(request["http"].url)) as proxy:
        setenv({"HTTP_PROXY": proxy.url.removesuffix("/v1")})
        text, _, _ = await ask(SimpleNamespace(url="http://models.invalid/v1"), api_key=OWN)
    assert text == "http://models.invalid/v1/chat/completions"


async def test_a_proxy_that_refuses_a_tunnel_is_named_without_its_password(setenv):
    with serve("unused") as proxy:
        setenv({"https_proxy": proxy.url.replace("//", "//me:hush-hush@").removesuffix("/v1")})
        with pytest.raises(gaze.APIError) as caught:
            await ask(SimpleNamespace(url=ELSEWHERE), {"attempts": 1}, api_key=OWN)
    assert "the proxy answered HTTP 404" in str(caught.value)
    assert "hush" not in "".join(traceback.format_exception(caught.value))


async def test_loopback_and_exempt_hosts_go_direct(setenv):
    with serve("By proxy.") as proxy, serve("Direct.") as server:
        setenv({"ALL_PROXY": proxy.url.removesuffix("/v1"), "NO_PROXY": "models.invalid"})
        assert (await ask(server))[0] == "Direct."
    assert proxy_for(ELSEWHERE) is None
    assert proxy_for("https://other.invalid") == proxy.url.removesuffix("/v1")


def test_a_socks_proxy_is_refused_by_name(setenv):
    setenv({"ALL_PROXY": "socks5://127.0.0.1:1080"})
    with pytest.raises(gaze.ModelError, match="proxy"):
        _ = gaze.OpenAIAdapter("a-model", base_url=ELSEWHERE, api_key=OWN).client
