"""Whole episodes against a real llama-server. `make check-llama` sets it up and runs them.

The model is SmolVLM-256M, so these prove the plumbing and say nothing of what it finds.
"""

import os
import socket
import subprocess
import time
from http.client import HTTPConnection
from itertools import pairwise
from pathlib import Path

import pytest
from conftest import unavailable
from servers import ALL_BUT_INVERT
from support import blob

import gaze
from gaze.exceptions import ContextOverflowError

pytestmark = pytest.mark.llama

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "build/llama"
SCHEMA = {
    "type": "object",
    "properties": {"shape": {"type": "string", "enum": ["rectangle", "circle"]}},
    "required": ["shape"],
    "additionalProperties": False,
}


def is_up(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("llama") / "server.log"


@pytest.fixture(scope="module")
def url(log, pytestconfig):
    if pytestconfig.option.markexpr != "llama":  # any other -m replaces the default "not llama"
        pytest.skip("these take minutes: run `make check-llama`")
    if not (FOLDER / "vision.gguf").exists():
        unavailable("llama-server is not set up: run `make check-llama`")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        *(FOLDER / "server/bin/llama-server", "--host", "127.0.0.1", "--port", str(port)),
        *("-m", FOLDER / "model.gguf", "--mmproj", FOLDER / "vision.gguf"),
        *("--jinja", "--chat-template-file", ROOT / "scripts/llama_tools.jinja"),
        *("-c", "2048", "-np", "1", "-t", os.environ.get("LLAMA_THREADS", "1")),
        *("--offline", "--no-webui"),
    ]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            deadline = time.monotonic() + 120
            while not is_up(port):
                assert server.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


@pytest.mark.parametrize("native", [True, False], ids=["native", "envelope"])
async def test_the_model_calls_a_tool_is_shown_its_picture_and_answers(url, log, native):
    tiles_read = []

    def count_tiles(event):
        if event["type"] in ("start", "reply"):
            tiles_read.append(log.read_text().count("image processed in"))

    result = await gaze.analyze(
        blob(),
        system="You look at pictures.",
        user="Invert the picture.",
        schema=SCHEMA,
        model="smolvlm",
        base_url=url,
        profile={"name": "llamacpp", "native_tools": native, "extra_body": {"cache_prompt": False}},
        disabled_tools=ALL_BUT_INVERT,
        min_tool_calls=1,
        max_turns=2,
        max_tokens=60,
        seed=0,
        on_event=count_tiles,
    )
    first, second = result.trace.of_type("reply")
    assert result.get_tools_used() == {"invert"}, first["text"]
    assert first["log"]["repairs"] == []
    assert result.final_response["shape"] in ("rectangle", "circle")
    assert second["log"]["finish_reason"] == "stop"
    scan, scan_and_results = (after - before for before, after in pairwise(tiles_read))
    assert scan_and_results == scan * (1 + result.tool_call_count) > 0


async def test_a_real_overflow_is_named(url):
    with pytest.raises(ContextOverflowError, match="context size"):
        await gaze.analyze(user="word " * 3000, model="smolvlm", base_url=url, profile="llamacpp")


async def test_a_real_stream_arrives_in_pieces(url):
    adapter = gaze.OpenAIAdapter("smolvlm", base_url=url, profile="llamacpp")
    messages = [{"role": "user", "content": "Describe a lighthouse."}]
    pieces = [piece async for piece in await adapter.generate_chat(messages, 12, 0, stream=True)]
    await adapter.aclose()
    assert len(pieces) > 1
