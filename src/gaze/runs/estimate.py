"""What a run may cost, from the first request of each of its episodes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gaze.agent.harness import Harness
from gaze.agent.trace import Record
from gaze.agent.trace.events import Message, Shown
from gaze.core.geometry import Size
from gaze.core.types import GenerationLog
from gaze.core.util.values import Json, json_text
from gaze.models.http.prices import listed_cost, profile_cost
from gaze.models.messages import parts_of

_CHARACTERS = (5.0, 3.0)
"""For each token. Each pair gives the low estimate and then the high one."""
_PIXELS = (1024, 750)
_PICTURE = (256, 1120)
"""Some models charge a flat number of tokens for a picture, whatever its size."""
_REPLY = (50, 1000)
_REASONING = 4000
_TOOL_RESULT = 500


@dataclass(frozen=True)
class FirstRequest:
    characters: int
    pictures: Sequence[Size]
    has_tools: bool

    @classmethod
    def of(cls, record: Record) -> FirstRequest:
        parts = [part for each in record.all(Message) for part in parts_of(each.message)]
        sizes = {each.view: each.size for each in record.all(Shown)}
        tools = record.start.task.tools if record.start.task else ()
        text = sum(len(part.get("text", "")) for part in parts) + len(json_text(tools))
        return cls(text, [sizes[part["view"]] for part in parts if "view" in part], bool(tools))


def estimate(requests: Sequence[FirstRequest], repeats: int, harness: Harness) -> Json:
    setup, side = harness.setup, harness.setup.display.size
    longest = min(setup.max_tokens, _REPLY[1] + _REASONING * setup.reasoning_enabled)
    shortest, turns = min(_REPLY[0], longest), setup.max_turns
    prompts = [sum(_tokens(request, end) for request in requests) for end in (0, 1)]
    result = _TOOL_RESULT + _picture_tokens((side, side), 1)
    growth = sum(longest + result * request.has_tools for request in requests)
    prompts[1] = turns * prompts[1] + growth * turns * (turns - 1) // 2
    counts = len(requests) * repeats, len(requests) * repeats * turns
    ends = [
        (round(prompt * repeats), reply * count, count)
        for prompt, reply, count in zip(prompts, (shortest, longest), counts, strict=True)
    ]
    low, high = (_cost(harness, *end) for end in ends)
    priced = low is not None and high is not None
    tool = f", and a tool's result of {result:,}" * any(each.has_tools for each in requests)
    return {
        "requests": _range(*counts),
        "prompt_tokens": _range(ends[0][0], ends[1][0]),
        "completion_tokens": _range(ends[0][1], ends[1][1]),
        "tokens": _range(*(prompt + reply for prompt, reply, _ in ends)),
        "cost": _range(low, high) if priced else None,
        "assumptions": [
            f"Low: each episode answers at once, in {shortest:,} tokens.",
            f"High: each takes all of its {turns} turn(s), and each turn adds a reply of "
            f"{longest:,} tokens{tool}. Longer replies or several calls a turn cost more.",
            f"A token is {_CHARACTERS[1]:g} to {_CHARACTERS[0]:g} characters. A picture is at most "
            f"{_PICTURE[0]} tokens in the low estimate, and at least {_PICTURE[1]:,} in the high.",
            "The cost is in US dollars at the profile's or the list price, with nothing cached."
            if priced
            else "No price is known. Give a profile input_price and output_price for a cost.",
            "Every episode is counted, finished or not. A judge and retries are not.",
        ],
    }


def _tokens(request: FirstRequest, end: int) -> int:
    pictures = sum(_picture_tokens(size, end) for size in request.pictures)
    return math.ceil(request.characters / _CHARACTERS[end]) + pictures


def _picture_tokens(size: Size, end: int) -> int:
    return (min, max)[end](math.ceil(size[0] * size[1] / _PIXELS[end]), _PICTURE[end])


def _cost(harness: Harness, prompt: int, reply: int, requests: int) -> float | None:
    """Of the mean request, as a price can depend on a request's length."""
    if (profile := harness.setup.profile) is None or harness.model is None:
        return None
    log = GenerationLog(round(prompt / requests), round(reply / requests), None)
    if (cost := profile_cost(log, profile)) is None:
        url = str(getattr(harness.model.get(), "base_url", ""))
        cost = listed_cost(log, harness.setup.model, url, profile)
    return None if cost is None else round(cost * requests, 6)


def _range(low: float | None, high: float | None) -> Json:
    return {"low": low, "high": high}
