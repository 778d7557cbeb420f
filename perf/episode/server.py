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


def application(latency):
    replies, last = [json.dumps(completion(turn)) for turn in range(len(CALLS) + 1)], [b""]

    async def complete(request):
        due = asyncio.get_running_loop().time() + latency
        body = await request.read()
        at = body.rfind(b'"step-')  # the newest call, which lies near the end
        turn = 0 if at < 0 else int(body[at + 6 : body.index(b'"', at + 6)]) + 1
        last[0] = body
        await asyncio.sleep(due - asyncio.get_running_loop().time())
        return web.Response(text=replies[turn], content_type="application/json")

    async def describe(_request):
        return web.json_response({"pictures": last[0].count(b";base64,"), "bytes": len(last[0])})

    app = web.Application(client_max_size=2**28)
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/v1/last", describe)])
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
