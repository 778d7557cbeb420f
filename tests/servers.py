"""Helpers for the tests of model servers. Every body built here is made up from documentation."""

import json
from contextlib import aclosing

from aiohttp import web
from support import FINDING_SCHEMA, blob, completion

import gaze
from gaze.viewer.tools.catalogue import built_in_tools

HELLO = [{"role": "user", "content": "Hello."}]
ALL_BUT_INVERT = {tool.name for tool in built_in_tools(gaze.ImageProcessingConfig())} - {"invert"}


def made_up_error(status, message="no", headers=None, **fields):
    body = {"error": {"message": message, **fields}}
    return lambda _request: web.json_response(body, status=status, headers=headers)


def made_up_body(body, status=200, kind="application/json"):
    text = body if isinstance(body, str) else json.dumps(body)
    return lambda _request: web.Response(text=text, status=status, content_type=kind)


def made_up_reply(step="", finish="stop", **fields):
    return made_up_body(completion(step, finish=finish, **fields))


def made_up_stream(*pieces, end="data: [DONE]\n\n"):
    events = ({"choices": [{"delta": {"content": p}}]} if isinstance(p, str) else p for p in pieces)
    text = "".join(f": ping\r\n\r\ndata: {json.dumps(event)}\r\n\r\n" for event in events)
    return made_up_body(text + end, kind="text/event-stream")


def ollama_reply(reason="stop", written=5, **message):
    said = {"role": "assistant", "content": "", **message}
    counts = {"prompt_eval_count": 10, "eval_count": written}
    return {"model": "a-model", "message": said, "done": True, "done_reason": reason, **counts}


def ollama_stream(*pieces):
    events = [{"message": {"content": text}, "done": False} for text in pieces]
    lines = "".join(f"{json.dumps(event)}\n" for event in (*events, ollama_reply()))
    return made_up_body(lines, kind="application/x-ndjson")


def in_order(*steps):
    """A step for each request, whatever its turn. The last one repeats."""
    left = list(steps)

    def play(request):
        step = left.pop(0) if len(left) > 1 else left[0]
        return step(request) if callable(step) else step

    return play


def impatient(profile=None):
    """A profile that does not sleep between attempts."""
    return {"first_delay": 0, **({"name": profile} if isinstance(profile, str) else profile or {})}


async def episode(server, profile=None, **options):
    defaults = {"images": blob(), "schema": FINDING_SCHEMA, "model": "a-model"}
    return await gaze.analyze(base_url=server.url, profile=impatient(profile), **defaults | options)


async def ask(server, profile=None, model="a-model", api_key=None, **options):
    """One request: its text, calls and log, or the pieces of its stream."""
    connection = {"base_url": server.url, "api_key": api_key, "profile": impatient(profile)}
    async with aclosing(gaze.OpenAIAdapter(model, **connection)) as adapter:
        reply = await adapter.generate_chat(HELLO, 100, 0.0, **options)
        return [piece async for piece in reply] if options.get("stream") else reply


def tool(name, **fields):
    parameters = {"type": "object", "properties": fields}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def roles(request):
    return [message["role"] for message in request["messages"]]


def views_in(request):
    """The numbers of the views whose pictures a request holds."""
    return [
        int(message["content"][at - 1]["text"].split(":")[0].removeprefix("view "))
        for message in request["messages"]
        if isinstance(message["content"], list)
        for at, part in enumerate(message["content"])
        if part["type"] == "image_url"
    ]
