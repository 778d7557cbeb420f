"""Made-up servers for the four APIs. Each refuses a request that its vendor's SDK types do not fit.

A script is played as in `support.serve`, and its functions get the request as a `Seen`.
"""

import json
import warnings
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import jsonschema_rs
from aiohttp import web
from pydantic import TypeAdapter
from support import Call, completion, decode, serve

MODELS = {
    "chat": "openai/gpt-5.2",
    "responses": "openai/gpt-6.1-terra",
    "anthropic": "anthropic/claude-sonnet-5-5",
    "gemini": "gemini/gemini-3.8-flash",
}
HISTORIES = {
    "chat": "messages",
    "responses": "input",
    "anthropic": "messages",
    "gemini": "contents",
}
SIGNATURE = "c2lnbmVkLQ+/"
"""The start of each made-up signature. The turn's number follows."""


def dicts_in(value):
    children = value.values() if isinstance(value, dict) else value
    if isinstance(value, dict):
        yield value
    for child in children:
        if isinstance(child, dict | list):
            yield from dicts_in(child)


def pictures_under(value):
    """The pixels of each picture, in any of the four forms."""
    found = []
    for each in dicts_in(value):
        data = each.get("data") if each.keys() & {"media_type", "mimeType"} else None
        url = data or each.get("url") or each.get("image_url")
        found += [decode(url)] if isinstance(url, str) else []
    return found


@dataclass
class Seen:
    api: str
    body: dict
    http: object = None

    @property
    def history(self):
        return self.body[HISTORIES[self.api]]

    @property
    def pictures(self):
        return pictures_under(self.history)

    @property
    def turn(self):
        """How many replies the history holds, each of which was signed."""
        return json.dumps(self.history).count(SIGNATURE)

    def __getitem__(self, name):
        return getattr(self, name)


@cache
def _validator(api, beta):
    if api == "anthropic" and beta:
        from anthropic.types.beta.message_create_params import MessageCreateParamsBase as Request
    elif api == "anthropic":
        from anthropic.types.message_create_params import MessageCreateParamsBase as Request
    elif api == "responses":
        from openai.types.responses.response_create_params import (
            ResponseCreateParamsBase as Request,
        )
    else:
        from openai.types.chat.completion_create_params import CompletionCreateParamsBase as Request
    # As a JSON Schema, because Pydantic would check the SDKs' iterables lazily and allow any key.
    schema = TypeAdapter(Request).json_schema()
    for node in (schema, *schema["$defs"].values()):
        if "properties" in node:
            node["additionalProperties"] = False
    return jsonschema_rs.validator_for(schema)


def check_request(api, body, beta=False):
    body = {key: value for key, value in body.items() if key != "stream"}
    if api == "chat":  # what a server gave us goes back, though OpenAI's types have no place for it
        kept = [{k: v for k, v in m.items() if k != "reasoning"} for m in body["messages"]]
        body["messages"] = kept
    if api != "gemini":
        _validator(api, beta).validate(body)
        return
    from google.genai import types

    kinds = {
        "contents": list[types.Content],
        "systemInstruction": types.Content,
        "tools": list[types.Tool],
        "toolConfig": types.ToolConfig,
        "generationConfig": types.GenerationConfig,
    }
    with warnings.catch_warnings(action="error"):  # the SDK only warns of an unknown enum value
        for name, value in body.items():
            TypeAdapter(kinds[name]).validate_json(json.dumps(value))


def reply(api, step, turn=0, end=None):
    """A signed reply of 100 tokens in, 40 of them cached, and 20 out, 5 of them reasoning."""
    steps = [step] if isinstance(step, Call) else step
    calls = list(enumerate(steps)) if isinstance(steps, list) else []
    text = "" if calls else step if isinstance(step, str) else json.dumps(step)
    signed, model = f"{SIGNATURE}{turn:04}", MODELS[api].partition("/")[2]
    if api == "chat":
        usage = {
            "prompt_tokens": 100,
            "completion_tokens": 20,
            "prompt_tokens_details": {"cached_tokens": 40},
            "completion_tokens_details": {"reasoning_tokens": 5},
        }
        body = completion(step, turn, end or "stop", reasoning=signed)
        return body | {"model": model, "usage": usage}
    return _REPLIES[api](text, [(f"call_{turn}_{n}", c) for n, c in calls], signed, model, end)


def _response(text, calls, signed, model, end):
    said = [{"type": "output_text", "text": text, "annotations": []}]
    message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    return {
        "object": "response",
        "model": model,
        "error": None,
        "status": "incomplete" if end else "completed",
        "incomplete_details": end and {"reason": end},
        "output": [
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": signed},
            *([message | {"content": said, "phase": "final_answer"}] if text else []),
            *({"type": "function_call", "call_id": id_, **vars(call)} for id_, call in calls),
        ],
        "usage": {
            "input_tokens": 100,
            "input_tokens_details": {"cached_tokens": 40, "cache_write_tokens": 50},
            "output_tokens": 20,
            "output_tokens_details": {"reasoning_tokens": 5},
        },
    }


def _message(text, calls, signed, model, end):
    return {
        "type": "message",
        "model": model,
        "stop_reason": end or ("tool_use" if calls else "end_turn"),
        "content": [
            {"type": "thinking", "thinking": "Hm.", "signature": signed},
            {"type": "text", "text": text},
            *(
                {"type": "tool_use", "id": id_, "name": c.name, "input": json.loads(c.arguments)}
                for id_, c in calls
            ),
        ],
        "usage": {
            "input_tokens": 10,
            "cache_read_input_tokens": 40,
            "cache_creation_input_tokens": 50,
            "output_tokens": 20,
            "output_tokens_details": {"thinking_tokens": 5},
        },
    }


def _candidate(text, calls, signed, model, end):
    parts = [{"functionCall": {"name": c.name, "args": json.loads(c.arguments)}} for _, c in calls]
    first, *rest = parts or [{"text": text}]
    content = {"role": "model", "parts": [first | {"thoughtSignature": signed}, *rest]}
    return {
        "modelVersion": model,
        "candidates": [{"content": content, "finishReason": end or "STOP"}],
        "usageMetadata": {
            "promptTokenCount": 100,
            "cachedContentTokenCount": 40,
            "candidatesTokenCount": 15,
            "thoughtsTokenCount": 5,
        },
    }


_REPLIES = {"responses": _response, "anthropic": _message, "gemini": _candidate}


def ending(end, step=""):
    """A reply that ends for a reason, in its API's own word."""
    return lambda seen: web.json_response(reply(seen.api, step, seen.turn, end))


@contextmanager
def vendor(api, *script):
    """`server.seen` has each request. One that its SDK's types refuse fails the test."""
    seen, invalid = [], []

    def play(request):
        http = request.pop("http")
        seen.append(now := Seen(api, request, http))
        try:
            check_request(api, request, "anthropic-beta" in http.headers)
        except Exception as error:
            invalid.append(str(error)[:2000])
        step = script[min(now.turn, len(script) - 1)]
        step = step(now) if callable(step) else step
        if isinstance(step, str | dict | list | Call):
            return web.json_response(reply(api, step, now.turn))
        return step

    check_request(api, {"contents": []} if api == "gemini" else _LEAST[api])  # imports take a while
    with serve(play) as server:
        server.seen = seen
        yield server
    assert invalid == []


_LEAST = {
    "chat": {"model": "m", "messages": []},
    "responses": {},
    "anthropic": {"model": "m", "messages": [], "max_tokens": 1},
}
