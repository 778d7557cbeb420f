"""Running one case of a benchmark."""

from __future__ import annotations

import copy
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gaze._util.values import Json
from gaze.agent.driver import drive
from gaze.agent.rollout import Rollout
from gaze.agent.task import Task
from gaze.benchmarks.base import Benchmark, CaseTask
from gaze.config import GazeConfig, config_context
from gaze.evaluation.case import Case
from gaze.exceptions import AgenticProcessingError, FatalAPIError, InputError, ModelSetupError
from gaze.imaging.inputs import ImageInput
from gaze.processor import AgenticProcessorBase
from gaze.runs.arms import ARMS
from gaze.tools.registry import ToolRegistry
from gaze.tools.tool import Tool
from gaze.tools.typed import tool_from_function
from gaze.trace import Recorder
from gaze.trace.recorder import Sink
from gaze.types import Usage


@dataclass(frozen=True)
class Plan:
    """All that a worker needs to run any case of a run."""

    benchmark: Benchmark
    arm: str
    options: Json
    """Keywords of `AgenticProcessorBase`."""
    config: GazeConfig


class CaseProcessor(AgenticProcessorBase):
    """Holds the model and the searches for a whole run. Each case gets a copy with its task."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._arm = plan, ARMS[plan.arm]
        fixed: Json = {"use_tools": self._arm.tools, "use_web_search": self._arm.search}
        fixed |= {"max_turns": 1} if self._arm.free_text else {}
        with config_context(plan.config):
            super().__init__(**{**plan.options, **fixed})
        self._task = CaseTask("", "", None)

    async def run(self, case: Case, repeat: int, to: Path | Sink) -> Json:
        """A case's outcome, whatever it is. Raises only if no other case could run either."""
        adapter = self._model()  # made before the copy, so that all copies share it
        mine = self._for(case, repeat)
        try:
            rollout = await mine._begin_case(case, repeat, to)
        except (InputError, FileNotFoundError) as error:
            return record_failure(case, repeat, "bad_input", str(error), to)
        try:
            with suppress(AgenticProcessingError):
                await drive(rollout, adapter, mine._run_config())
        except (FatalAPIError, ModelSetupError, ImportError, OSError):
            raise
        except Exception:  # the trace names it, and the case is tried again on resuming
            if not rollout.recorder.sealed:
                raise
        return rollout.recorder.trace.outcome or {}

    async def begin(self, case: Case, repeat: int = 0, path: Path | None = None) -> Rollout:
        return await self._for(case, repeat)._begin_case(case, repeat, path)

    def get_system_prompt(self, images: list[ImageInput], metadata: Json) -> str:
        return self._task.system

    def get_user_message(self, images: list[ImageInput], metadata: Json) -> str:
        return self._task.user

    def get_response_schema(self) -> Any:
        return self._task.schema

    def validate_response(self, response: Json) -> bool:
        return True

    def _for(self, case: Case, repeat: int) -> CaseProcessor:
        mine = copy.copy(self)
        mine._task = self._plan.benchmark.task(case.blind())
        mine.seed = None if self.seed is None else self.seed + repeat
        return mine

    async def _begin_case(self, case: Case, repeat: int, to: Path | Sink | None) -> Rollout:
        paths = list(map(Path.resolve, map(Path, case.images)))
        named = {"id": case.id, "repeat": repeat, "arm": self._plan.arm}
        return await self._begin(paths, None, None, case.exclude, to, case=named)

    def _create_tool_registry(self, images: list[ImageInput]) -> ToolRegistry:
        registry = super()._create_tool_registry(images) or ToolRegistry()
        for tool in self._task.tools:
            made = tool if isinstance(tool, Tool) else tool_from_function(tool, self._config.image)
            registry.register(made)
        return registry

    def _adapt(self, task: Task) -> Task:
        return replace(task, free_text=self._arm.free_text, withhold=self._arm.withhold)


def record_failure(case: Case, repeat: int, cause: str, error: str, to: Path | Sink) -> Json:
    """Write the trace of a case that never reached the model, and return its outcome."""
    recorder = Recorder(to)
    recorder.start(case={"id": case.id, "repeat": repeat}, images=[])
    recorder.finish(status="failed", cause=cause, error=error, turns=0, tools=[], usage=Usage())
    return recorder.trace.outcome or {}
