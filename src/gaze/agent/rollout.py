"""One episode in progress. Whoever has the model's replies steps it: an adapter, a trace or a
trainer. It judges each reply, runs the tools, writes the trace and says what to ask next."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from gaze._util.values import shorten, thaw
from gaze.agent import wording
from gaze.agent.answer import Reading, read_answer
from gaze.agent.boxes import wire_schema
from gaze.agent.calls import tidy_calls, wire_call
from gaze.agent.conversation import Conversation
from gaze.agent.episode import Episode, Move, Step
from gaze.agent.result import AgenticResult
from gaze.agent.task import Referee, Task, Toolbox
from gaze.exceptions import (
    AgenticProcessingError,
    ContextOverflowError,
    GazeError,
    ModelError,
    SchemaValidationError,
)
from gaze.messages import ANY_OBJECT, ChatReply, ChatRequest
from gaze.trace import Recorder
from gaze.types import Picture, ToolCall, ToolResult, Turn, Usage

Outcome: TypeAlias = AgenticResult | AgenticProcessingError
"""A valid answer, or why there is none. The error is returned here, and raised by `analyze`."""


class Rollout:
    def __init__(
        self,
        task: Task,
        scans: Sequence[Picture],
        toolbox: Toolbox,
        referee: Referee,
        recorder: Recorder,
        **context: Any,
    ) -> None:
        """`context` (settings, images) goes into the trace's first line, beside the task."""
        self._task, self._toolbox, self._referee = task, toolbox, referee
        self._wire = None if task.schema is None else wire_schema(task.schema)
        self._episode = Episode(task.rules, has_tools=bool(task.tools))
        self._conversation = Conversation(recorder, task.withhold)
        self._turns: list[Turn] = []
        self._usage = Usage()
        self.recorder = recorder
        recorder.start(**context, task=task, scans=len(scans))
        system = wording.system_prompt(task, self._wire, bool(scans))
        self._conversation.open(system, task.user, scans)
        self.request = self._ask()

    async def step(self, reply: ChatReply) -> ChatRequest | Outcome:
        """Take the reply to `request`. Returns the next request, or how the episode ended."""
        if self.recorder.sealed:
            raise RuntimeError("This episode has ended.")
        self._usage += reply.log
        turn = self._episode.turn
        self.recorder.record("reply", turn=turn, text=reply.text, calls=reply.calls, log=reply.log)
        if reply.log.finish_reason in ("refusal", "content_filter"):
            reason = f"({reply.log.finish_reason}): {shorten(reply.text, 500) or 'no reason given'}"
            error = AgenticProcessingError(f"The model gave no answer {reason}", turn)
            return self._fail(error, "refused")
        if reply.calls and self._episode.tool_choice != "none":
            await self._run_calls(reply)
        elif outcome := self._judge(reply):
            return outcome
        self.request = self._ask()
        return self.request

    def make_room(self) -> bool:
        """After a context overflow, drop old pictures from `request`, if it has any."""
        if dropped := self._conversation.make_room():
            self.request = self._ask()
        return dropped

    def abort(self, error: BaseException) -> None:
        """Close the trace of an episode that something other than the model's reply ended."""
        if self.recorder.sealed:
            return
        causes = {
            ContextOverflowError: "context_overflow",
            ModelError: "model_error",
            asyncio.CancelledError: "cancelled",
            KeyboardInterrupt: "cancelled",
        }
        cause = next((name for kind, name in causes.items() if isinstance(error, kind)), "error")
        message = str(error) if isinstance(error, GazeError) else repr(error)
        self._finish("failed", cause=cause, error=message)
        error.trace = self.recorder.trace  # type: ignore[attr-defined]

    def _ask(self) -> ChatRequest:
        task, episode = self._task, self._episode
        if task.max_images is not None:
            self._conversation.keep_within(task.max_images)
        self.recorder.record("request", turn=episode.turn, tool_choice=episode.tool_choice)
        wire = {**(task.answer_format or {}), "schema": self._wire}
        form = {"type": "json_schema", "json_schema": wire} if self._wire else ANY_OBJECT
        response_format = None if task.free_text else form
        messages = self._conversation.messages
        return ChatRequest(messages, task.tools or None, episode.tool_choice, response_format)

    async def _run_calls(self, reply: ChatReply) -> None:
        given = reply.calls[: self._task.max_calls_per_turn]
        used = {call.id for turn in self._turns for call in turn.tool_calls}
        calls, repairs = tidy_calls(given, self._episode.turn, used)
        if len(given) < len(reply.calls):
            repairs.append(f"kept the first {len(given)} of {len(reply.calls)} calls")
        self._record_repairs(repairs)
        wire = [wire_call(c, raw.get("echo", {})) for c, raw in zip(calls, given, strict=True)]
        self._conversation.add("assistant", reply.text, tool_calls=wire, **thaw(reply.log.echo))
        self._turns.append(Turn("assistant", reply.text, calls))

        results = await self._toolbox.answer(calls)
        _, self._episode = self._episode.after(Move.CALLS, sum(r.success for r in results))
        self._report(calls, results)

    def _report(self, calls: Sequence[ToolCall], results: Sequence[ToolResult]) -> None:
        """Every call gets its text first. Few servers take pictures there, so those follow."""
        inline, later, texts = self._task.pictures_in_tool_messages, list[Picture](), []
        for call, result in zip(calls, results, strict=True):
            first = len(self._conversation.views) + len(later)
            self.recorder.record(
                "tool",
                call=call,
                description=result.description,
                error=result.error,
                metadata=result.metadata,
                views=list(range(first, first + len(result.pictures))),
            )
            texts.append(wording.tool_feedback(result, self._task.max_tool_chars))
            pictures = result.pictures if inline else ()
            later += () if inline else result.pictures
            self._conversation.add("tool", texts[-1], *pictures, tool_call_id=call.id)
        image = next((each.image_base64 for each in reversed(results) if each.image_base64), None)
        self._turns.append(Turn("tool_result", "\n".join(texts), (), results, image))
        self._tell(*later)

    def _judge(self, reply: ChatReply) -> Outcome | None:
        views, episode = self._conversation.views, self._episode
        reading = read_answer(reply, self._task, episode, views, self._referee, self.recorder)
        if reply.calls and reading.response is None:
            reading = replace(reading, problems=["tools cannot be called now; give your answer"])
        # Some servers refuse an assistant message with nothing in it.
        self._conversation.add("assistant", reply.text or "(no text)", **thaw(reply.log.echo))
        self._turns.append(Turn("assistant", reply.text))
        step, self._episode = episode.after(reading.move)
        if step is Step.ACCEPT:
            return self._accept(reading)
        if step is Step.FAIL:
            return self._reject(reading)
        self.recorder.record("nudge", kind=step, problems=reading.problems)
        self._tell(wording.follow_up(step, self._episode, reading.problems, self._wire))
        return None

    def _tell(self, *content: str | Picture) -> None:
        notice = [wording.LAST_TURN] if self._episode.last_turn else []
        if any(content) or notice:
            self._conversation.add("user", *content, *notice)

    def _accept(self, reading: Reading) -> AgenticResult:
        answer, repairs = reading.response or {}, list(reading.repairs)
        if owed := self._episode.looks_owed:
            repairs.append(f"accepted on the last turn, {owed} tool call(s) short of the minimum")
        self._record_repairs(repairs)
        confidence = self._referee.confidence(thaw(answer), list(self._turns))
        usage, regions = self._usage, reading.regions
        result = AgenticResult(
            answer, self._turns, usage.total_tokens, confidence, None, regions, repairs, usage
        )
        self._finish("answered", answer=answer, regions=regions, confidence=confidence)
        return replace(result, trace=self.recorder.trace)

    def _reject(self, reading: Reading) -> AgenticProcessingError:
        turns, response = self._episode.turn, reading.response
        message = f"No valid answer after {turns} turn(s): {'; '.join(reading.problems)}"
        if response is None:
            return self._fail(AgenticProcessingError(message, turns), "no_answer")
        required = (self._task.schema or {}).get("required", ())
        missing = [name for name in required if name not in response]
        return self._fail(
            SchemaValidationError(message, turns, missing, response), "invalid_answer"
        )

    def _fail(self, error: AgenticProcessingError, cause: str) -> AgenticProcessingError:
        self._finish("failed", cause=cause, error=str(error))
        error.trace = self.recorder.trace
        return error

    def _finish(self, status: str, **fields: Any) -> None:
        tools = [call.name for turn in self._turns for call in turn.tool_calls]
        turns = sum(turn.role == "assistant" for turn in self._turns)
        self.recorder.finish(status=status, **fields, turns=turns, tools=tools, usage=self._usage)

    def _record_repairs(self, repairs: Sequence[str]) -> None:
        for repair in repairs:
            self.recorder.record("repair", text=repair)
