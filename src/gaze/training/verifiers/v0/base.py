"""Users extend `BaseMultiTurnEnv` to write an environment turn by turn."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import datasets
import verifiers as vf

from gaze.core.errors import InputError
from gaze.core.util.values import Json, dumps, json_text
from gaze.datasets.tables import read_rows

RENAMED_TASK = "case_task"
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


def _table(prompts: Sequence[list[Json]], infos: Sequence[Json]) -> Any:
    """Return a data set of JSON cells, since Arrow would force one shape and type on every row."""
    renamed = ({RENAMED_TASK if k == "task" else k: v for k, v in i.items()} for i in infos)
    columns = {
        "id": list(range(len(infos))),
        "prompt": list(map(json_text, prompts)),
        "info": list(map(json_text, renamed)),
    }
    kinds = {"id": datasets.Value("int64"), "prompt": datasets.Json(), "info": datasets.Json()}
    return datasets.Dataset.from_dict(columns, datasets.Features(kinds))
