"""Naming the first place where two traces part."""

from __future__ import annotations

import binascii
from dataclasses import dataclass

import cv2
import numpy as np

from gaze._util.values import Json, json_text, shorten
from gaze.trace import Trace
from gaze.types import Picture

_INCIDENTAL = ("prev", "seconds", "data", "mime_type")
_BY_REPLIES = ("no_answer", "invalid_answer", "refused")
_KINDS = {"tool": "changed_tool", "picture": "changed_picture", "outcome": "changed_answer"}


@dataclass(frozen=True)
class Difference:
    kind: str
    line: int
    """In the recorded trace, from 1."""
    message: str


def first_difference(recorded: Trace, again: Trace) -> Difference | None:
    """All but the first lines are compared. If the recorded episode was stopped, up to there."""
    before = [event for event in recorded.events if event["type"] != "seal"]
    outcome = recorded.outcome
    stopped = not outcome or ("answer" not in outcome and outcome["cause"] not in _BY_REPLIES)
    if stopped and outcome:
        before.pop()
    for index, (was, now) in enumerate(zip(before, again.events, strict=False)):
        if index and (fields := _changed_fields(was, now)):
            kind = _KINDS.get(was["type"], "changed_loop")
            return Difference(kind, index + 1, _describe(was, now, fields, recorded, again))
    if len(again.events) < len(before) and not stopped:
        line = len(again.events) + 1
        return Difference("changed_loop", line, f"the replay ends before line {line}")
    return None


def _changed_fields(was: Json, now: Json) -> list[str]:
    """Only recorded fields count, so that a later release may add some."""
    return [name for name in was if name not in _INCIDENTAL and was[name] != now.get(name)]


def _describe(was: Json, now: Json, fields: list[str], recorded: Trace, again: Trace) -> str:
    if was["type"] != now["type"]:
        return f"the trace has a {was['type']} here, and the replay a {now['type']}"
    if fields != ["sha256"] and "sha256" in fields:
        fields.remove("sha256")  # another size or label says more than another hash
    if fields == ["sha256"]:
        view = was["view"]
        makers = [
            each["call"]["name"] for each in recorded.of_type("tool") if view in each["views"]
        ]
        levels = _largest_change(recorded.views[view], again.views[view])
        return (
            f"view {view} ({makers[0] if makers else 'the scan'}) differs by up to {levels} levels"
        )
    what = f"the {was['call']['name']} tool" if was["type"] == "tool" else f"the {was['type']}"
    old, new = (json_text(each.get(fields[0])) for each in (was, now))
    parting = next(
        (at for at, pair in enumerate(zip(old, new, strict=False)) if len(set(pair)) > 1), 0
    )
    old, new = (shorten(text[max(0, parting - 40) :], 120) for text in (old, new))
    return f"{what} has another {fields[0]}: it was {old}, and is now {new}"


def _largest_change(one: Picture, other: Picture) -> int:
    first, second = (
        cv2.imdecode(
            np.frombuffer(binascii.a2b_base64(each.image.data), np.uint8), cv2.IMREAD_COLOR
        )
        for each in (one, other)
    )
    if first is None or second is None or first.shape != second.shape:
        return 255
    return int(cv2.absdiff(first, second).max())
