"""Let verifiers 0.3 drive an `Environment`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import verifiers as vf
from verifiers.utils.message_utils import normalize_messages

from gaze.core.errors import InputError
from gaze.core.util.values import Json
from gaze.datasets.base import Benchmark
from gaze.training.attempt import Attempt
from gaze.training.environment import Environment
from gaze.training.rows import holds_pixels
from gaze.training.verifiers.v0.base import RENAMED_TASK, BaseMultiTurnEnv

_ATTEMPT = "gaze_attempt"


class BoundEnv(BaseMultiTurnEnv):
    """An environment that makes each prompt as its rollout starts, since that needs the pixels."""

    def __init__(self, environment: Environment, name: str = "GazeEnv", **kwargs: Any) -> None:
        self.environment = environment
        rubric = vf.Rubric([gaze_reward, answered, tool_calls], [1.0, 0.0, 0.0])
        options = {"max_turns": environment.max_turns, "rubric": rubric, **kwargs}
        super().__init__(environment.cases, name=name, **options)

    def _build_prompt(self, case: Json) -> list[Json]:
        return [{"role": "user", "content": self._build_user_message(case)}]

    def _prepare_cases(self, cases: Sequence[Json]) -> tuple[list[list[Json]], list[Json]]:
        for number, case in enumerate(cases):
            if holds_pixels(case):
                raise InputError(f"Give the images of case {number} as paths: a data set is JSON.")
        return super()._prepare_cases(cases)

    async def setup_state(self, state: Any) -> Any:
        await super().setup_state(state)
        case = {"task" if k == RENAMED_TASK else k: v for k, v in state["info"].items()}
        with _failing_one_rollout():
            attempt = state[_ATTEMPT] = await self.environment.reset(case)
        state["prompt"] = normalize_messages(attempt.messages)
        state["tool_defs"] = [vf.Tool(**tool["function"]) for tool in attempt.tools]
        return state

    async def env_response(self, messages: Any, state: Any, **kwargs: Any) -> Any:
        await super().env_response(messages, state, **kwargs)
        attempt: Attempt = state[_ATTEMPT]
        seen, written = len(attempt.messages), normalize_messages(messages[-1:])[0]
        with _failing_one_rollout():
            feedback = await attempt.step({**written.model_dump(), **_ending(state)})
        if feedback.done:
            state["final_env_response"] = []
            return []
        # Servers refuse a history with a call that has no result, no id of its own or broken JSON.
        kept = normalize_messages([attempt.messages[seen]])[0]
        if _calls(kept) != _calls(written):
            messages[-1] = kept
        state["tool_uses"] += len(_calls(kept))
        return normalize_messages(feedback.messages)

    async def max_turns_reached(self, state: Any) -> bool:
        """Never stop here, or the last reply would go unread. The attempt counts its own turns."""
        return False

    @vf.cleanup
    async def _close_attempt(self, state: Any) -> None:
        """Leave only plain values, so that a batch of states holds no scans."""
        if attempt := state.pop(_ATTEMPT, None):
            attempt.abandon(state.get("error"))
            state["gaze"] = attempt.summary()

    @vf.teardown
    async def _close_environment(self) -> None:
        await self.environment.aclose()


def load_environment(benchmark: str | Path | Benchmark = "nova", **options: Any) -> BoundEnv:
    """Load a benchmark or a file of cases. The options are those of `Environment.of_benchmark`."""
    return BoundEnv(Environment.of_benchmark(benchmark, **options))


def gaze_reward(state: Any) -> float:
    return _outcome(state, "reward")


def answered(state: Any) -> float:
    return _outcome(state, "answered")


def tool_calls(state: Any) -> float:
    return _outcome(state, "tool_calls")


@contextmanager
def _failing_one_rollout() -> Iterator[None]:
    """Turn errors into `InfraError`, which fails one rollout. Any other kind ends the training."""
    try:
        yield
    except Exception as error:
        raise vf.InfraError(f"{type(error).__name__}: {error}") from error


def _outcome(state: Any, name: str) -> float:
    summary = state[_ATTEMPT].summary() if _ATTEMPT in state else state.get("gaze", {})
    return float(summary.get(name) or 0)


def _ending(state: Any) -> Json:
    """Return why the last reply stopped and the tokens it used, which its message does not say."""
    if not state.get("trajectory"):
        return {}
    response = state["trajectory"][-1]["response"]
    usage = response.usage and response.usage.model_dump()
    return {"finish_reason": response.message.finish_reason, "usage": usage}


def _calls(message: Any) -> list[tuple[str, str, str]]:
    return [(call.id, call.name, call.arguments) for call in message.tool_calls or ()]
