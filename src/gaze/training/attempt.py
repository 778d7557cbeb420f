"""An attempt is one rollout of a policy on one case."""

import asyncio
import copy
import inspect
import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from gaze.agent.result import AgenticResult
from gaze.agent.rollout import Rollout
from gaze.agent.trace import Trace
from gaze.agent.trace.events import Failed
from gaze.core.errors import InputError
from gaze.core.geometry import Size
from gaze.core.util.values import Json, json_text, shorten, thaw
from gaze.models.http.faults import FaultError
from gaze.models.http.replies import choice_in, read_reply
from gaze.models.messages import ChatReply, ChatRequest, text_of
from gaze.models.profiles import Profile
from gaze.training.rewards.completions import EpisodeCompletion
from gaze.viewer.tools.registry import ToolRegistry

Reward = Callable[[Any, Any, Any], float | Awaitable[float]]
"""A reward is called with the prompt, the completion and the case."""


@dataclass(frozen=True)
class Feedback:
    """What follows a reply: more messages or, at the end, the reward."""

    messages: list[Json]
    reward: float | None = None
    sequence_broken: bool = False
    """True if the history holds a tidied reply, which differs from the tokens that were sampled."""

    @property
    def done(self) -> bool:
        return self.reward is not None


class Attempt:
    """One try at a case. Show the policy `messages` and `tools`, and pass its reply to `step`."""

    def __init__(self, rollout: Rollout, case: Mapping[str, Any], reward: Reward) -> None:
        self._rollout, self._score = rollout, reward
        self._prompt = thaw(rollout.request.messages)
        self._last: list[Json] = []
        images = rollout.recorder.start.images
        self._size: Size | None = images[0].size if images else None
        self._info = {name: value for name, value in case.items() if value is not None}
        if size := self._size:
            self._info = {"image_size": list(size), "image_area": math.prod(size)} | self._info
        self.result: AgenticResult | None = None
        """The valid answer, once there is one."""
        self.reward: float | None = None

    @property
    def messages(self) -> list[Json]:
        """Return the whole conversation in Chat Completions form. It only grows."""
        return list(thaw(self._rollout.request.messages + self._last))

    @property
    def tools(self) -> list[Json]:
        """Return the tools. They never change, so that the prompt's tokens do not either."""
        return list(thaw(self._rollout.request.tools or ()))

    @property
    def request(self) -> ChatRequest:
        """Return what a server would be asked next, so that a policy can constrain its reply."""
        return copy.deepcopy(self._rollout.request)

    @property
    def done(self) -> bool:
        return self._rollout.recorder.sealed

    @property
    def trace(self) -> Trace:
        return self._rollout.recorder.trace

    def summary(self) -> Json:
        """Return how the attempt went, in plain values for a trainer's log."""
        trace, outcome = self.trace, self._rollout.recorder.outcome
        return {
            "reward": self.reward,
            "answered": self.result is not None,
            "answer": self.result and thaw(self.result.final_response),
            "error": outcome.error if isinstance(outcome, Failed) else None,
            "tool_calls": len(outcome.tools) if outcome else 0,
            "trace": trace.path and str(trace.path),
        }

    async def step(self, reply: Any) -> Feedback:
        """Take the policy's text, its assistant message or a whole chat completion."""
        request = self._rollout.request
        said, written = _read(reply, request)
        try:
            outcome = await self._rollout.step(said)
        except BaseException as error:  # Half a turn cannot be taken up again.
            self.abandon(error)
            raise
        if isinstance(outcome, ChatRequest):
            if isinstance(tools := self._rollout.toolbox, ToolRegistry):
                tools.get_image_manager().free_pixels()  # Hundreds may be waiting on the policy.
            kept, *new = outcome.messages[len(request.messages) :]
            return Feedback(thaw(new), sequence_broken=_wording(kept) != _wording(written))
        self._last = [{"role": "assistant", "content": said.text, **said.log.echo}]
        self.reward = 0.0
        if isinstance(outcome, AgenticResult):
            self.result = outcome
            self.reward = await self._judge(outcome)
        return Feedback([], self.reward)

    def abandon(self, error: BaseException | None = None) -> None:
        """Close the trace of an attempt that will not go on. It earns nothing."""
        if not self.done:
            self._rollout.abort(error or asyncio.CancelledError())
            self.reward = 0.0

    async def _judge(self, result: AgenticResult) -> float:
        judged = self._prompt, EpisodeCompletion(result, self._size), self._info
        given = await asyncio.to_thread(self._score, *judged)
        reward = float(await given if inspect.isawaitable(given) else given)
        if not math.isfinite(reward):  # It would spoil the advantages of its whole group.
            raise InputError(f"A reward must be a finite number, not {reward}.")
        return reward


def _wording(message: Mapping[str, Any]) -> list[Any]:
    """Return the parts of a message that a chat template writes."""
    wording: list[Any] = [text_of(message)]
    for call in message.get("tool_calls") or ():
        function = call.get("function", call)
        arguments = function.get("arguments")
        arguments = arguments if isinstance(arguments, str) else json_text(arguments)
        wording.append((call.get("id"), function.get("name"), arguments))
    return wording


def _read(reply: Any, request: ChatRequest) -> tuple[ChatReply, Json]:
    """Return the reply parsed as a server's would be, and the message as the policy wrote it."""
    if isinstance(reply, ChatReply):
        return reply, {"content": reply.text, "tool_calls": reply.calls}
    reply = {"content": reply} if isinstance(reply, str) else _plain(reply, "text or a message")
    if "choices" not in reply and not reply.get("error"):
        # verifiers writes a call without the `function` around it.
        written = (_plain(call, "a tool call") for call in reply.get("tool_calls") or ())
        calls = [{"function": call, **call} for call in written]
        finish = reply.get("finish_reason") or "stop"
        choice = {"message": {**reply, "tool_calls": calls}, "finish_reason": finish}
        reply = {"choices": [choice], "usage": reply.get("usage")}
    try:
        text, calls_made, log = read_reply(reply, request, Profile())
    except FaultError:  # The server's failure must not count as the policy's turn.
        raise InputError(f"There is no message in {shorten(json_text(reply), 200)}") from None
    # Without its reasoning, a turn in the history is not the one whose tokens the trainer holds.
    message = choice_in(reply).get("message") or {}
    kept = {name: message[name] for name in ("reasoning", "reasoning_content") if message.get(name)}
    return ChatReply(text, calls_made or (), replace(log, echo={**log.echo, **kept})), message


def _plain(value: Any, wanted: str) -> Json:
    value = value.model_dump() if hasattr(value, "model_dump") else value
    if not isinstance(value, Mapping):
        raise InputError(f"Expected {wanted}, not {type(value).__name__}.")
    return dict(value)
