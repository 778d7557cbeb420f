"""JSON Lines for fine-tuning: each episode's Chat Completions messages, with their pictures.

Replies stay as the model wrote them, with boxes in view pixels, because that is what it must learn.
"""

import json
import re

from gaze.agent.episode import Step
from gaze.agent.trace import Trace
from gaze.agent.trace.events import Message, Nudge, Reply, ToolRan
from gaze.core.util.values import Json
from gaze.exports.destination import Files
from gaze.exports.job import Job, answered_trace
from gaze.runs.episodes import StoredEpisode

_STANDARD_FIELDS = ("role", "content", "tool_call_id")
_LONE_SURROGATE = re.compile(r"[\ud800-\udfff]")


def files(job: Job) -> Files:
    yield job.out, (line for _, (line,) in job.each(_encoded))


def _encoded(_job: Job, episode: StoredEpisode) -> list[bytes]:
    trace = answered_trace(episode)
    example = {
        "id": episode.row.case.id,
        "repeat": episode.row.repeat,
        "messages": _messages(trace),
    }
    if (task := trace.record.start.task) and task.tools:
        example["tools"] = task.tools
    return [_LONE_SURROGATE.sub("\ufffd", json.dumps(example, ensure_ascii=False)).encode() + b"\n"]


def _messages(trace: Trace) -> list[Json]:
    """Return the conversation. A reply that was a mistake gets weight 0, so it is not learned."""
    messages: list[Json] = []
    reply: Json = {}
    for event in trace.record.steps:
        match event:
            case Message(message):
                messages.append(_portable(message, trace))
                reply = messages[-1] if message["role"] == "assistant" else reply
            case ToolRan(error=str()) | Nudge(Step.NUDGE | Step.INSIST | Step.LOOK_FIRST):
                reply["weight"] = 0
    last = trace.record.all(Reply)[-1]
    if not last.text.strip():  # The server returned the answer as reasoning.
        reply["content"] = last.log.reasoning_content
    return messages


def _portable(message: Json, trace: Trace) -> Json:
    """Return a message with its pictures inline, and without any server's own fields."""
    kept = {key: value for key, value in message.items() if key in _STANDARD_FIELDS}
    if isinstance(kept["content"], list):
        kept["content"] = [_inline(part, trace) for part in kept["content"]]
    if calls := message.get("tool_calls"):
        kept["tool_calls"] = [{key: c[key] for key in ("id", "type", "function")} for c in calls]
    return kept


def _inline(part: Json, trace: Trace) -> Json:
    if part["type"] != "picture":
        return part
    url = trace.views[part["view"]].image.to_data_url()
    return {"type": "image_url", "image_url": {"url": url}}
