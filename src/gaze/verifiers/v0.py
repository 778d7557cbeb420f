"""Bind GAZE to verifiers 0.3, whose environments are `MultiTurnEnv`s."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gaze.core.errors import InputError, MissingExtraError, import_extra
from gaze.core.util.values import Json, dumps, json_text
from gaze.datasets.base import Benchmark
from gaze.datasets.tables import read_rows
from gaze.training.attempt import Attempt
from gaze.training.environment import Environment
from gaze.training.rows import holds_pixels

if TYPE_CHECKING:
    import verifiers as vf
elif not hasattr(vf := import_extra("verifiers", "verifiers"), "MultiTurnEnv"):
    raise MissingExtraError(
        "This verifiers has no MultiTurnEnv, which 0.4 removed. Install the 'verifiers' extra "
        "(pip install 'gaze-agent[verifiers]') for 0.3, or use the taskset `gaze-env`."
    )
datasets = import_extra("datasets", "verifiers")
normalize_messages = import_extra("verifiers.utils.message_utils", "verifiers").normalize_messages

_ATTEMPT = "gaze_attempt"
_RENAMED_TASK = "case_task"
"""`info` keeps a case's `task` under this key, because verifiers reserves the name `task`."""


class BaseMultiTurnEnv(vf.MultiTurnEnv):
    """A `MultiTurnEnv` with cases, a turn count and a log. Rewards come from a `rubric`."""

    def __init__(
        self,
        cases: Sequence[Mapping[str, Any]] | None = None,
        *,
        dataset_path: Path | str | None = None,
        max_turns: int = 10,
        name: str = "BaseGazeEnv",
        log_dir: Path | str | None = None,
        **kwargs: Any,
    ) -> None:
        if cases is None and dataset_path is None:
            raise InputError("Give the environment cases or a dataset_path.")
        self.name, self.log_dir = name, Path(log_dir) if log_dir else None
        if self.log_dir:
            self.log_dir.mkdir(parents=True, exist_ok=True)
        rows = read_rows(Path(str(dataset_path))) if cases is None else list(map(dict, cases))
        super().__init__(max_turns=max_turns, dataset=_table(*self._prepare_cases(rows)), **kwargs)

    def get_system_prompt(self) -> str:
        return "You are a careful assistant."

    def _build_user_message(self, case: Json) -> str | list[Json]:
        return str(case.get("question") or "")

    def _build_prompt(self, case: Json) -> list[Json]:
        return [
            {"role": "system", "content": self.get_system_prompt()},
            {"role": "user", "content": self._build_user_message(case)},
        ]

    def _prepare_cases(self, cases: Sequence[Json]) -> tuple[list[list[Json]], list[Json]]:
        infos = [{**case, "case_index": index} for index, case in enumerate(cases)]
        return list(map(self._build_prompt, cases)), infos

    async def setup_state(self, state: Any) -> Any:
        state["turn"] = state["tool_uses"] = 0
        return state

    async def env_response(self, messages: Any, state: Any, **kwargs: Any) -> Any:
        state["turn"] = state.get("turn", 0) + 1
        return []

    @vf.stop
    async def _turn_limit_reached(self, state: Any) -> bool:
        return bool(0 < self.max_turns <= state.get("turn", 0))

    @vf.cleanup
    async def _log_rollout(self, state: Any) -> None:
        if self.log_dir:
            fields = ("example_id", "stop_condition", "error", "completion")
            with (self.log_dir / "rollouts.jsonl").open("ab") as log:
                log.write(dumps({name: state.get(name) for name in fields}) + b"\n")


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
        case = {"task" if k == _RENAMED_TASK else k: v for k, v in state["info"].items()}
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


def _table(prompts: Sequence[list[Json]], infos: Sequence[Json]) -> Any:
    """Return a data set of JSON cells, since Arrow would force one shape and type on every row."""
    renamed = ({_RENAMED_TASK if k == "task" else k: v for k, v in i.items()} for i in infos)
    columns = {
        "id": list(range(len(infos))),
        "prompt": list(map(json_text, prompts)),
        "info": list(map(json_text, renamed)),
    }
    kinds = {"id": datasets.Value("int64"), "prompt": datasets.Json(), "info": datasets.Json()}
    return datasets.Dataset.from_dict(columns, datasets.Features(kinds))
