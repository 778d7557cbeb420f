"""Bind GAZE to verifiers 0.4 and later, with a taskset and a harness that runs it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from gaze.core.errors import import_extra
from gaze.core.util.values import Json, json_text, loads
from gaze.models.http import OpenAIAdapter
from gaze.models.http.replies import first_choice
from gaze.models.http.requests import request_body
from gaze.models.messages import ChatRequest
from gaze.models.profiles import Profile
from gaze.training.attempt import Attempt
from gaze.training.environment import Environment

if TYPE_CHECKING:
    import verifiers.v1 as vf
else:
    vf = import_extra("verifiers.v1", "verifiers-v1")

__all__ = ["GazeHarness", "GazeTaskset"]


class GazeTasksetConfig(vf.TasksetConfig):
    benchmark: str = "nova"
    """A benchmark's name, a file of cases or FILE.py:CLASS."""
    data: Path | None = None
    """The data set is read from this folder instead of the hub."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Further keywords of `Environment.of_benchmark`."""


class GazeData(vf.TaskData):
    """The data of one task. Its `prompt` is empty, as the real one needs the case's pixels."""

    environment: str
    """The environment's keywords as JSON, so that another process can make it."""
    case: dict[str, Any]


class GazeTask(vf.Task[GazeData]):
    @vf.reward
    async def gaze_reward(self, trace: Any) -> float:
        return float(trace.info.get("gaze", {}).get("reward") or 0)

    @vf.metric
    async def gaze_metrics(self, trace: Any) -> dict[str, float]:
        summary = trace.info.get("gaze", {})
        return {name: float(summary.get(name, 0)) for name in ("answered", "tool_calls")}


class GazeTaskset(vf.Taskset[GazeTask, GazeTasksetConfig]):
    def load(self) -> Iterator[GazeTask]:
        config = self.config
        keywords = json_text({"benchmark": config.benchmark, "data": config.data, **config.options})
        for case in Environment.of_benchmark(**loads(keywords)).cases:
            data = GazeData(id=case["id"], prompt="", environment=keywords, case=case)
            yield GazeTask(data, config.task)


class GazeHarness(vf.Harness[vf.HarnessConfig]):
    """Step attempts in this process, and ask the policy through the rollout's own endpoint."""

    APPENDS_SYSTEM_PROMPT = True
    EXECUTES_CODE = False
    NEEDS_CONTAINER = False

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self._environments: dict[str, Environment] = {}

    async def launch(
        self,
        ctx: Any,
        trace: Any,
        runtime: Any,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: GazeData,
    ) -> Any:
        if data.environment not in self._environments:
            made = Environment.of_benchmark(**loads(data.environment))
            self._environments[data.environment] = made
        attempt = await self._environments[data.environment].reset(data.case)
        policy = OpenAIAdapter(ctx.model, base_url=endpoint, api_key=secret)
        try:
            async with aclosing(policy):
                while not attempt.done:
                    await attempt.step(await _ask(policy, attempt))
        except BaseException as error:
            attempt.abandon(error)
            if trace.stop_condition is None or not isinstance(error, Exception):
                raise  # Otherwise verifiers ended the rollout itself, by refusing a turn.
        finally:
            trace.info["gaze"] = attempt.summary()
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")


async def _ask(policy: OpenAIAdapter, attempt: Attempt) -> Json:
    """Ask for the next reply. The trainer sets the sampling, so send only messages and tools."""
    profile = Profile(attempts=3)
    body = request_body(ChatRequest(attempt.messages, attempt.tools, "auto", None), profile)
    body["model"] = policy.model_name
    completion, _ = await policy.client.call("chat/completions", body, profile, _checked)
    return completion


def _checked(completion: Json) -> Json:
    first_choice(completion)
    return completion
