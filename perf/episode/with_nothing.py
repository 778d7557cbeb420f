"""The floor: aiohttp, orjson and OpenCV, with no validation and no trace."""

import sys

import aiohttp
import orjson

from episode.script import CALLS, SYSTEM, USER, time_rounds
from episode.viewer import Viewer, data_url

TOOLS = [{"type": "function", "function": {"name": name}} for name, _ in CALLS]


def showing(jpeg):
    return {
        "role": "user",
        "content": [{"type": "image_url", "image_url": {"url": data_url(jpeg)}}],
    }


async def episode(session, image):
    viewer = Viewer(image)
    messages = [{"role": "system", "content": f"{SYSTEM} {USER}"}, showing(viewer.show())]
    while True:
        body = orjson.dumps({"model": "scripted", "messages": messages, "tools": TOOLS})
        async with session.post(f"{sys.argv[1]}/chat/completions", data=body) as reply:
            messages.append(message := orjson.loads(await reply.read())["choices"][0]["message"])
        if not message.get("tool_calls"):
            return orjson.loads(message["content"])["finding"]
        (call,) = message["tool_calls"]
        function = call["function"]
        made = getattr(viewer, function["name"])(**orjson.loads(function["arguments"]))
        text = made if isinstance(made, str) else "Done."
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})
        messages += [] if isinstance(made, str) else [showing(made)]


async def play(images):
    async with aiohttp.ClientSession() as session:
        return [await episode(session, image) for image in images]


time_rounds(play)
