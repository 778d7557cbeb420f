"""Scripted models, a real loopback model server, and small helpers shared by the tests."""

import asyncio
import base64
import hashlib
import inspect
import io
import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager

import numpy as np
from aiohttp import web
from in_process import run_in_process
from PIL import Image

import gaze
from gaze.cli import main
from gaze.models.messages import parts_of

BOX = {"type": "array", "items": {"type": "number"}, "minItems": 4, "maxItems": 4, "format": "box"}
BOX_SCHEMA = {"type": "object", "properties": {"box": BOX}, "required": ["box"]}
FINDING_SCHEMA = {
    "type": "object",
    "properties": {"finding": {"type": "string"}},
    "required": ["finding"],
    "additionalProperties": False,
}
DONE = {"finding": "none"}


class Call:
    """A scripted tool call. A list of them is one reply."""

    def __init__(self, tool, /, **arguments):
        self.name, self.arguments = tool, json.dumps(arguments)


def _play(script, request, turn):
    """A script is a list with an entry for each turn, or a function of the request."""
    step = script if callable(script) else script[min(turn, len(script) - 1)]
    return step(request) if callable(step) else step


def _text_and_calls(step, turn):
    steps = [step] if isinstance(step, Call) else step
    if isinstance(steps, list):
        return "", [{"id": f"call_{turn}_{n}", **vars(call)} for n, call in enumerate(steps)]
    return step if isinstance(step, str) else json.dumps(step), None


def turn_of(request):
    return sum(message["role"] == "assistant" for message in request.get("messages", ()))


class Scripted:
    """A third-party adapter, with just the documented signature, that plays a script."""

    def __init__(self, *script, multipart=False):
        self.script, self.requests, self.closed = list(script), [], False
        self.supports_multipart_tool_content = multipart

    async def generate_chat(
        self,
        messages,
        max_tokens,
        temperature,
        tools=None,
        response_format=None,
        stream=False,
        seed=None,
    ):
        request = {"messages": messages, "tools": tools, "response_format": response_format}
        self.requests.append(request)
        step = _play(self.script, request, turn_of(request))
        if isinstance(step, BaseException):
            raise step
        if isinstance(step, tuple):
            return step
        return *_text_and_calls(step, turn_of(request)), gaze.GenerationLog(10, 5, "stop")

    async def aclose(self):
        self.closed = True


def completion(step, turn=0, finish="stop", **fields):
    """A made-up Chat Completions body."""
    text, calls = _text_and_calls(step, turn)
    message = {"role": "assistant", "content": text, **fields}
    if calls:
        message["tool_calls"] = [
            {"id": call.pop("id"), "type": "function", "function": call} for call in calls
        ]
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    about = {"id": "made-up", "object": "chat.completion", "created": 0, "model": "made-up"}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return {**about, "choices": [choice], "usage": usage}


class ModelServer:
    """A step may also be an aiohttp response, or an awaitable of a step."""

    def __init__(self, script):
        self.script, self.requests, self.headers = script, [], []

    async def handle(self, http):
        request = await http.json() if http.can_read_body else {"messages": []}
        self.requests.append(request)
        self.headers.append(http.headers)
        step = _play(self.script, {**request, "http": http}, turn_of(request))
        step = await step if inspect.isawaitable(step) else step
        if isinstance(step, web.StreamResponse):
            return step
        return web.json_response(completion(step, turn_of(request)))


@contextmanager
def serve(*script):
    """Play a script over real HTTP, from a thread, at `server.url`."""
    server, loop = ModelServer(list(script)), asyncio.new_event_loop()
    app = web.Application(client_max_size=2**28)
    app.router.add_route("*", "/{path:.*}", server.handle)
    runner = web.AppRunner(app, shutdown_timeout=0.05, access_log=None, handler_cancellation=True)
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    async def start():
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()

    asyncio.run_coroutine_threadsafe(start(), loop).result()
    server.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    try:
        yield server
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def decode(url_or_base64):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url_or_base64.split(",")[-1]))))


def pictures_in(request):
    """Each picture of a request with the text before it, as (caption, pixels)."""
    return [
        (parts[index - 1]["text"], decode(part["image_url"]["url"]))
        for parts in map(parts_of, request["messages"])
        for index, part in enumerate(parts)
        if part["type"] == "image_url"
    ]


def text_in(message):
    return "\n".join(part["text"] for part in parts_of(message) if part["type"] == "text")


def last_text(request):
    return text_in(request["messages"][-1])


def tool_names(request):
    return [tool["function"]["name"] for tool in request.get("tools") or ()]


def blob(width=300, height=200, box=(60, 40, 120, 90)):
    """A dark picture with one bright rectangle."""
    pixels = np.full((height, width), 20, np.uint8)
    pixels[box[1] : box[3], box[0] : box[2]] = 230
    return pixels


def bright_box(pixels, level=125):
    grey = pixels if pixels.ndim == 2 else pixels.mean(axis=2)
    rows, columns = np.nonzero(grey > level)
    return [int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1]


def rechained(trace, edit):
    """What a forger, or another release, would have written: other events, with a whole chain."""
    lines = []
    for event in map(json.loads, trace.lines):
        edit(event)
        event["prev"] = hashlib.sha256(lines[-1]).hexdigest() if lines else None
        lines.append(json.dumps(event, separators=(",", ":")).encode())
    return gaze.Trace(lines)


def run_gaze(*arguments, cwd=None, env=None):
    """Run the command in this process, and return its exit status and what it printed."""
    return run_in_process(main, ["gaze", *arguments], cwd, env)


def spawn_gaze(*arguments, cwd=None, env=None):
    """Run the command in a new process. That costs a second, so use it only where it matters."""
    return subprocess.run(
        [sys.executable, "-m", "gaze", *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env={**os.environ, **(env or {})},
        timeout=300,
        check=False,
    )
