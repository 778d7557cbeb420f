"""A rollout is one episode in progress. An adapter, a replay or a trainer gives it each reply. It
judges the reply, runs the tools, writes the trace and says what to ask next."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from gaze.agent import wording
from gaze.agent.answer import Reading, read_answer
from gaze.agent.boxes import wire_schema
from gaze.agent.calls import tidy_calls, wire_call, without_deep_values
from gaze.agent.conversation import Conversation
from gaze.agent.episode import Episode, Move, Step
from gaze.agent.hooks import Referee, Toolbox
from gaze.agent.lesions import asked_of
from gaze.agent.result import AgenticResult
from gaze.agent.task import Task
from gaze.agent.trace import Recorder, events
from gaze.core import errors
from gaze.core.types import Cause, GenerationLog, Picture, ToolCall, ToolResult, Turn, Usage
from gaze.core.util.values import shorten, thaw
from gaze.models.messages import ANY_OBJECT, ChatReply, ChatRequest
from gaze.scoring.response.table import lesion_table
from gaze.viewer.tools.registry import repairs_of

Ending: TypeAlias = AgenticResult | errors.AgenticProcessingError
"""An episode ends with a valid answer or an error. Only `analyze` raises the error."""


class Rollout:
    def __init__(
        self,
        task: Task,
        scans: Sequence[Picture],
        toolbox: Toolbox,
        referee: Referee,
        recorder: Recorder,
    ) -> None:
        self._task, self._referee = task, referee
        self.toolbox: Toolbox | None = toolbox
        """This becomes `None` once the episode has ended, which frees its viewer."""
        self._call_ids: set[str] = set()
        asked = task.schema and asked_of(task.schema, task, recorder.start.images)
        self._wire = None if asked is None else wire_schema(asked)
        self._episode = Episode(task.rules, has_tools=bool(task.tools))
        self._conversation = Conversation(recorder, task.withhold)
        self._turns: list[Turn] = []
        self._usage = Usage()
        self._logs: list[GenerationLog] = []
        self.recorder = recorder
        system = wording.system_prompt(task, self._wire, bool(scans))
        self._conversation.open(system, task.user, scans)
        self.request = self._ask()

    @property
    def views(self) -> Sequence[Picture]:
        return self._conversation.views

    @property
    def turns(self) -> Sequence[Turn]:
        return self._turns

    async def step(self, reply: ChatReply) -> ChatRequest | Ending:
        """Take the reply to `request`. Returns the next request, or how the episode ended."""
        if self.recorder.sealed:
            raise RuntimeError("This episode has ended.")
        self._usage += reply.log
        self._logs.append(reply.log)
        turn = self._episode.turn
        reply = replace(reply, calls=[without_deep_values(call) for call in reply.calls])
        self.recorder.record(events.Reply(turn, reply.text, reply.calls, reply.log))
        if reply.log.finish_reason in ("refusal", "content_filter"):
            reason = f"({reply.log.finish_reason}): {shorten(reply.text, 500) or 'no reason given'}"
            error = errors.AgenticProcessingError(f"The model gave no answer {reason}", turn)
            return self._fail(error, Cause.REFUSED)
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

    def forget(self) -> None:
        """Keep only what later calls need, where a client holds the conversation and a file the
        trace. The views keep their geometry."""
        self._conversation.forget()
        self.recorder.forget()
        self._turns[-1] = Turn(self._turns[-1].role, "")

    def abort(self, error: BaseException, unrecorded: Usage | None = None) -> None:
        """Close the trace of an episode that something other than the model's reply ended."""
        if self.recorder.sealed:
            return
        self._usage += unrecorded or Usage()
        causes = {
            errors.ContextOverflowError: Cause.CONTEXT_OVERFLOW,
            errors.FilteredError: Cause.REFUSED,
            errors.ModelError: Cause.MODEL_ERROR,
            asyncio.CancelledError: Cause.CANCELLED,
            KeyboardInterrupt: Cause.CANCELLED,
        }
        cause = next(
            (name for kind, name in causes.items() if isinstance(error, kind)), Cause.ERROR
        )
        if isinstance(error, errors.ContextOverflowError) and (error.status_code or 0) >= 500:
            cause = Cause.MODEL_ERROR  # a server that is failing may use the same words
        message = str(error) if isinstance(error, errors.GazeError) else repr(error)
        self._finish(events.Failed(cause=cause, error=message, **self._totals()))
        error.trace = self.recorder.trace  # type: ignore[attr-defined]

    def _ask(self) -> ChatRequest:
        task, episode = self._task, self._episode
        if task.max_images is not None:
            self._conversation.keep_within(task.max_images)
        self.recorder.record(events.Request(episode.turn, episode.tool_choice))
        wire = {**(task.answer_format or {}), "schema": self._wire}
        form = {"type": "json_schema", "json_schema": wire} if self._wire else ANY_OBJECT
        response_format = None if task.free_text else form
        messages, views = self._conversation.messages, self._conversation.boxable_views
        montages = self._conversation.opening_montages
        return ChatRequest(
            messages, task.tools or None, episode.tool_choice, response_format, views, montages
        )

    async def _run_calls(self, reply: ChatReply) -> None:
        given = reply.calls[: self._task.max_calls_per_turn]
        calls, repairs = tidy_calls(given, self._episode.turn, self._call_ids)
        self._call_ids.update(call.id for call in calls)
        if len(given) < len(reply.calls):
            repairs.append(f"kept the first {len(given)} of {len(reply.calls)} calls")
        repairs += [each for call in calls for each in repairs_of(call, self._task.tools)]
        self._record_repairs(repairs)
        wire = [wire_call(c, raw.get("echo", {})) for c, raw in zip(calls, given, strict=True)]
        self._conversation.add("assistant", reply.text, tool_calls=wire, **thaw(reply.log.echo))
        self._turns.append(Turn("assistant", reply.text, calls))

        assert self.toolbox is not None
        results = await self.toolbox.answer(calls)
        _, self._episode = self._episode.after(Move.CALLS, sum(r.success for r in results))
        if self._task.schema and any(result.findings for result in results):
            asked = asked_of(self._task.schema, self._task, self.recorder.start.images, True)
            self._wire = wire_schema(asked)
        self._report(calls, results)

    def _report(self, calls: Sequence[ToolCall], results: Sequence[ToolResult]) -> None:
        """Give each call its text. Pictures follow apart, as few servers take them in a result."""
        inline, later, texts = self._task.pictures_in_tool_messages, list[Picture](), []
        for call, result in zip(calls, results, strict=True):
            first = len(self._conversation.views) + len(later)
            views = list(range(first, first + len(result.pictures)))
            facts = result.description, result.error, result.metadata
            typed = result.findings or None, result.measurements or None
            self.recorder.record(events.ToolRan(call, *facts, views, *typed))
            texts.append(wording.tool_feedback(result, self._task.max_tool_chars))
            pictures = result.pictures if inline else ()
            later += () if inline else result.pictures
            self._conversation.add("tool", texts[-1], *pictures, tool_call_id=call.id)
        image = next((each.image_base64 for each in reversed(results) if each.image_base64), None)
        self._turns.append(Turn("tool_result", "\n".join(texts), (), results, image))
        self._tell(*later)

    def _judge(self, reply: ChatReply) -> Ending | None:
        views, episode = self._conversation.views, self._episode
        results = [result for turn in self._turns for result in turn.tool_results]
        reading = read_answer(
            reply, self._task, episode, views, results, self._referee, self.recorder
        )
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
        self.recorder.record(events.Nudge(step, reading.problems))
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
        outcome = events.Answered(
            answer=answer, regions=regions, confidence=confidence, **self._totals()
        )
        self._finish(outcome)
        table = lesion_table(answer, regions, self.recorder.start.images)
        return replace(result, trace=self.recorder.trace, lesion_table=table)

    def _reject(self, reading: Reading) -> errors.AgenticProcessingError:
        turns, response = self._episode.turn, reading.response
        message = f"No valid answer after {turns} turn(s): {'; '.join(reading.problems)}"
        if response is None:
            return self._fail(errors.AgenticProcessingError(message, turns), Cause.NO_ANSWER)
        required = (self._task.schema or {}).get("required", ())
        missing = [name for name in required if name not in response]
        return self._fail(
            errors.SchemaValidationError(message, turns, missing, response), Cause.INVALID_ANSWER
        )

    def _fail(
        self, error: errors.AgenticProcessingError, cause: Cause
    ) -> errors.AgenticProcessingError:
        self._finish(events.Failed(cause=cause, error=str(error), **self._totals()))
        error.trace = self.recorder.trace
        return error

    def _finish(self, outcome: events.Outcome) -> None:
        self.toolbox = None
        self.recorder.finish(outcome)

    def _totals(self) -> dict[str, Any]:
        tools = [call.name for turn in self._turns for call in turn.tool_calls]
        turns = sum(turn.role == "assistant" for turn in self._turns)
        models = list(dict.fromkeys(log.model for log in self._logs if log.model))
        warnings = list(dict.fromkeys(each for log in self._logs for each in log.warnings))
        notes = {"models": models or None, "warnings": warnings or None}
        return {"turns": turns, "tools": tools, "usage": self._usage, **notes}

    def _record_repairs(self, repairs: Sequence[str]) -> None:
        for repair in repairs:
            self.recorder.record(events.Repair(repair))
