"""Prepare a run up to each case's first request, and estimate its cost, without sending any."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from gaze.agent.harness import Harness
from gaze.agent.trace import Record
from gaze.agent.trace.events import Message, Shown
from gaze.core.errors import InputError
from gaze.core.geometry import Size
from gaze.core.types import GenerationLog
from gaze.core.util.values import Json, json_text
from gaze.datasets.tables import listing
from gaze.models.messages import parts_of
from gaze.runs.folder import RunFolder
from gaze.runs.observations import loading_notes, noticed_in, sampling_warnings
from gaze.runs.plan import Plan
from gaze.runs.runner import prepare
from gaze.scoring.case import Case

_CHARACTERS = {"low": 5.0, "high": 3.0}
"""The characters in a token, for the low estimate and for the high one."""
_PIXELS = {"low": 1024, "high": 750}
_FLAT_TOKENS = {"low": 256, "high": 1120}
"""Some models charge a flat number of tokens for a picture, whatever its size."""
_REPLY_TOKENS = {"low": 50, "high": 1000}
_REASONING_TOKENS = 4000
_TOOL_RESULT_TOKENS = 500


@dataclass(frozen=True)
class _FirstRequest:
    characters: int
    pictures: Sequence[Size]
    has_tools: bool

    @classmethod
    def of(cls, record: Record) -> _FirstRequest:
        parts = [part for each in record.all(Message) for part in parts_of(each.message)]
        sizes = {each.view: each.size for each in record.all(Shown)}
        tools = record.start.task.tools if record.start.task else ()
        text = sum(len(part.get("text", "")) for part in parts) + len(json_text(tools))
        return cls(text, [sizes[part["view"]] for part in parts if "view" in part], bool(tools))


async def describe_run(
    plan: Plan, cases: list[Case], repeats: int, folder: RunFolder, show: Callable[[Record], object]
) -> Json:
    """Describe a run. `show` is given the beginning of each case's trace."""
    with TemporaryDirectory() as draft:
        settings, hashes = await asyncio.to_thread(prepare, plan, cases, repeats, Path(draft))
    folder.resumes(settings, cases, hashes)  # This refuses a folder that holds another run.
    requests, messages, noticed = await _first_requests(plan, cases, show)
    return {
        "dry_run": True,
        "cases": len(cases) * repeats,
        "note": settings.note,
        "settings": settings.settings,
        "first_messages": messages,
        "estimate": _estimate(requests if plan.harness.model else (), repeats, plan.harness),
        "warnings": [*sampling_warnings(settings.settings), *loading_notes(noticed)],
    }


def describe_grid(runs: Mapping[str, Json]) -> Json:
    estimates = [each["estimate"] for each in runs.values()]
    total: Json = {
        name: {end: sum(each[name][end] for each in estimates) for end in ("low", "high")}
        if all(each[name] for each in estimates)
        else None
        for name in estimates[0]
        if name != "assumptions"
    }
    assumptions = dict.fromkeys(line for each in estimates for line in each["assumptions"])
    return {
        "dry_run": True,
        "cases": sum(each["cases"] for each in runs.values()),
        "runs": dict(runs),
        "estimate": total | {"assumptions": list(assumptions)},
        "warnings": list(dict.fromkeys(w for each in runs.values() for w in each["warnings"])),
    }


async def _first_requests(
    plan: Plan, cases: Sequence[Case], show: Callable[[Record], object]
) -> tuple[list[_FirstRequest], list[Json], dict[str, list[str]]]:
    """Return each case's first request, the first case's messages, and what loading noticed."""
    requests, messages, problems, noticed = [], list[Json](), [], {}
    for case in cases:
        try:
            record = (await plan.begin(case)).recorder.trace.record
        except (InputError, OSError) as error:
            problems.append(f"case {case.id}: {error}")
        else:
            show(record)
            noticed[case.id] = noticed_in(record.start)
            requests.append(_FirstRequest.of(record))
            messages = messages or [each.message for each in record.all(Message)]
    if problems:
        raise InputError(listing(f"Cannot run {len(problems):,} case", problems))
    return requests, messages, noticed


def _estimate(requests: Sequence[_FirstRequest], repeats: int, harness: Harness) -> Json:
    """Return a low and a high estimate of a run's requests, tokens and cost."""
    setup, side, turns = harness.setup, harness.setup.display.size, harness.setup.max_turns
    reasoning = _REASONING_TOKENS if setup.reasoning_enabled else 0
    longest = min(setup.max_tokens, _REPLY_TOKENS["high"] + reasoning)
    shortest = min(_REPLY_TOKENS["low"], longest)
    result = _TOOL_RESULT_TOKENS + _picture_tokens((side, side), "high")
    # Each turn sends the first request again, with all the replies and results so far.
    growth = sum(longest + result * request.has_tools for request in requests)
    most_sent = turns * _tokens(requests, "high") + growth * turns * (turns - 1) // 2
    episodes = len(requests) * repeats
    low = _totals(harness, episodes, _tokens(requests, "low") * repeats, shortest)
    high = _totals(harness, episodes * turns, most_sent * repeats, longest)
    ranges: Json = {name: {"low": low[name], "high": high[name]} for name in low}
    priced = None not in ranges["cost"].values()
    tool = f", and a tool's result of {result:,}" * any(each.has_tools for each in requests)
    assumptions = [
        f"Low: each episode answers at once, in {shortest:,} tokens.",
        f"High: each takes all of its {turns} turn(s), and each turn adds a reply of "
        f"{longest:,} tokens{tool}. Longer replies or several calls a turn cost more.",
        f"A token is {_CHARACTERS['high']:g} to {_CHARACTERS['low']:g} characters. "
        f"A picture is at most {_FLAT_TOKENS['low']} tokens in the low estimate, "
        f"and at least {_FLAT_TOKENS['high']:,} in the high.",
        "The cost is in US dollars at the profile's or the list price, with nothing cached."
        if priced
        else "No price is known. Give a profile input_price and output_price for a cost.",
        "Every episode is counted, finished or not. A judge and retries are not.",
    ]
    return ranges | {"cost": ranges["cost"] if priced else None, "assumptions": assumptions}


def _totals(harness: Harness, requests: int, prompt_tokens: int, tokens_per_reply: int) -> Json:
    completion_tokens = tokens_per_reply * requests
    return {
        "requests": requests,
        "prompt_tokens": prompt_tokens,
        "completion_tokens": completion_tokens,
        "tokens": prompt_tokens + completion_tokens,
        "cost": _cost(harness, prompt_tokens, completion_tokens, requests),
    }


def _tokens(requests: Sequence[_FirstRequest], end: str) -> int:
    text = sum(math.ceil(each.characters / _CHARACTERS[end]) for each in requests)
    return text + sum(_picture_tokens(size, end) for each in requests for size in each.pictures)


def _picture_tokens(size: Size, end: str) -> int:
    tokens = math.ceil(size[0] * size[1] / _PIXELS[end]), _FLAT_TOKENS[end]
    return min(tokens) if end == "low" else max(tokens)


def _cost(harness: Harness, prompt: int, reply: int, requests: int) -> float | None:
    """Return the cost of the mean request times their number, as prices can depend on length."""
    from gaze.models.http.prices import listed_cost, profile_cost  # It loads the HTTP client.

    if (profile := harness.setup.profile) is None or harness.model is None:
        return None
    log = GenerationLog(round(prompt / requests), round(reply / requests), None)
    if (cost := profile_cost(log, profile)) is None:
        url = str(getattr(harness.model.get(), "base_url", ""))
        cost = listed_cost(log, harness.setup.model, url, profile)
    return None if cost is None else round(cost * requests, 6)
