"""One rollout of a policy on one case."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from gaze.agent.result import AgenticResult
from gaze.agent.rollout import Rollout
from gaze.exceptions import InputError
from gaze.messages import Reply, Request
from gaze.models.http.replies import read_reply
from gaze.models.profiles import Profile
from gaze.trace import Trace
from gaze.values import Json, loads
from gaze.verifiers.rewards.completions import Answered

Reward = Callable[[Any, Any, Any], float]
"""Given the prompt, the completion and the case."""


@dataclass(frozen=True)
class Feedback:
    """What follows a reply: more messages or, at the end, the reward."""

    messages: list[Json]
    reward: float | None = None

    @property
    def done(self) -> bool:
        return self.reward is not None


class Attempt:
    """Made by `Environment.reset`. Show the policy `messages` and `tools`, and `step` its reply."""

    def __init__(self, rollout: Rollout, case: Mapping[str, Any], reward: Reward) -> None:
        self._rollout, self._score = rollout, reward
        self._prompt = rollout.request.messages
        self._info = _facts_of_image(loads(self.trace.lines[0])["images"]) | {
            name: value for name, value in case.items() if value is not None
        }
        self.result: AgenticResult | None = None
        """The valid answer, once there is one."""
        self.reward: float | None = None

    @property
    def messages(self) -> list[Json]:
        """The whole conversation, in Chat Completions form. It only grows."""
        return self._rollout.request.messages

    @property
    def tools(self) -> list[Json]:
        """The same on every turn, so that the prompt's tokens are too."""
        return self._rollout.request.tools or []

    @property
    def done(self) -> bool:
        return self._rollout.recorder.sealed

    @property
    def trace(self) -> Trace:
        return self._rollout.recorder.trace

    def summary(self) -> Json:
        """How it went, in plain values for a trainer's log."""
        trace = self.trace
        outcome = trace.outcome or {}
        return {
            "reward": self.reward,
            "answered": self.result is not None,
            "answer": outcome.get("answer"),
            "error": outcome.get("error"),
            "tool_calls": len(outcome.get("tools", ())),
            "trace": trace.path and str(trace.path),
        }

    async def step(self, reply: Any) -> Feedback:
        """Take the policy's text, its assistant message or a whole chat completion."""
        seen = len(self.messages) + 1
        outcome = await self._rollout.step(_read(reply, self._rollout.request))
        if isinstance(outcome, Request):
            return Feedback(outcome.messages[seen:])
        self.reward = 0.0
        if isinstance(outcome, AgenticResult):
            self.result = outcome
            judged = self._prompt, Answered(outcome), self._info
            self.reward = float(await asyncio.to_thread(self._score, *judged))
        return Feedback([], self.reward)

    def abandon(self, error: BaseException | None = None) -> None:
        """Close the trace of an attempt that will not go on. It earns nothing."""
        if not self.done:
            self._rollout.abort(error or asyncio.CancelledError())
            self.reward = 0.0


def _facts_of_image(images: list[Json]) -> Json:
    if not images:
        return {}
    width, height = images[0]["size"]
    return {"image_size": [width, height], "image_area": width * height}


def _read(reply: Any, request: Request) -> Reply:
    """A reply is read just as a server's is, so calls written as text count here too."""
    reply = reply.model_dump() if hasattr(reply, "model_dump") else reply
    reply = {"content": reply} if isinstance(reply, str) else reply
    if not isinstance(reply, Mapping):
        raise InputError(f"A reply is text or a message, not {type(reply).__name__}.")
    if not reply.get("choices"):
        # verifiers writes a call without the `function` around it.
        calls = [{"function": call, **call} for call in reply.get("tool_calls") or ()]
        finish = reply.get("finish_reason") or "stop"
        choice = {"message": {**reply, "tool_calls": calls}, "finish_reason": finish}
        reply = {"choices": [choice], "usage": reply.get("usage")}
    text, calls_made, log = read_reply(dict(reply), request, Profile())
    if reasoning := reply["choices"][0]["message"].get("reasoning_content"):
        log = replace(log, echo={**log.echo, "reasoning_content": reasoning})
    return Reply(text, calls_made or (), log)
