"""A loopback model that plays the episode. It parses no request, so that it keeps up."""

import asyncio
import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from urllib.request import urlopen

from aiohttp import web

from episode.script import ANSWER, CALLS


def completion(turn):
    message, finish = {"role": "assistant", "content": json.dumps(ANSWER)}, "stop"
    if turn < len(CALLS):
        name, arguments = CALLS[turn]
        function = {"name": name, "arguments": json.dumps(arguments)}
        calls = [{"id": f"step-{turn}", "type": "function", "function": function}]
        message, finish = {"role": "assistant", "content": None, "tool_calls": calls}, "tool_calls"
    return {
        "id": "made-up",
        "object": "chat.completion",
        "created": 1,
        "model": "scripted",
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15},
    }


def in_each_api(turn):
    """The reply, by the end of its API's path. Each maker's own has a signed thought too."""
    text, (name, arguments) = json.dumps(ANSWER), CALLS[min(turn, len(CALLS) - 1)]
    item = {"type": "message", "content": [{"type": "output_text", "text": text}]}
    block, part, call_id = {"type": "text", "text": text}, {"text": text}, f"step-{turn}"
    if turn < len(CALLS):
        item = {"type": "function_call", "call_id": call_id, "name": name}
        item["arguments"] = json.dumps(arguments)
        block = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        part = {"functionCall": {"id": call_id, "name": name, "args": arguments}}
    signature, usage = "s" * 1000, {"input_tokens": 10, "output_tokens": 5}
    reasoning = {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": signature}
    thinking = {"type": "thinking", "thinking": "", "signature": signature}
    content = {"parts": [part | {"thoughtSignature": signature}]}
    return {
        "chat/completions": completion(turn),
        "responses": {"output": [reasoning, item], "usage": usage},
        "messages": {"content": [thinking, block], "stop_reason": "end_turn", "usage": usage},
        "models/scripted:generateContent": {
            "candidates": [{"content": content, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5},
        },
    }


def application(latency):
    turns, last = map(in_each_api, range(len(CALLS) + 1)), [b""]
    replies = [{path: json.dumps(body) for path, body in each.items()} for each in turns]

    async def complete(request):
        due = asyncio.get_running_loop().time() + latency
        body = await request.read()
        at = body.rfind(b'"step-')  # the newest call, which lies near the end
        turn = 0 if at < 0 else int(body[at + 6 : body.index(b'"', at + 6)]) + 1
        last[0] = body
        await asyncio.sleep(due - asyncio.get_running_loop().time())
        reply = replies[turn][request.match_info["path"]]
        return web.Response(text=reply, content_type="application/json")

    async def describe(_request):
        return web.json_response({"pictures": last[0].count(b"image/"), "bytes": len(last[0])})

    app = web.Application(client_max_size=2**28)
    app.add_routes([web.post("/v1/{path:.+}", complete), web.get("/v1/last", describe)])
    return app


@contextmanager
def running(latency=0.0):
    """The URL of a server in a process of its own."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        arguments = ["-m", "episode.server", str(listener.fileno()), str(latency)]
        folder = __file__.rpartition("episode")[0]
        process = subprocess.Popen(
            [sys.executable, *arguments], pass_fds=[listener.fileno()], cwd=folder
        )
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            process.kill()
            process.wait()


def last_request(url):
    with urlopen(f"{url}/last") as reply:
        return json.load(reply)


if __name__ == "__main__":
    listener = socket.socket(fileno=int(sys.argv[1]))
    web.run_app(application(float(sys.argv[2])), sock=listener, print=None, backlog=1024)
