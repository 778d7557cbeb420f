"""The environment needs no RL library. It steps the same `Rollout` as inference and replay."""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cached_property, partial
from operator import index
from pathlib import Path
from typing import Any, Self, SupportsIndex

from gaze.agent.processor import AgenticProcessorBase, assignment_of, harness_of, with_max_turns
from gaze.agent.rollout import Rollout
from gaze.agent.trace.recorder import new_path_in
from gaze.core.errors import InputError
from gaze.core.util.values import Json, thaw
from gaze.datasets import find_benchmark
from gaze.datasets.base import Benchmark
from gaze.datasets.synonyms import GivenSynonyms
from gaze.datasets.tables import read_rows
from gaze.runs.arms import choose_arm
from gaze.runs.plan import make_plan
from gaze.runs.selection import select
from gaze.scoring.case import Case
from gaze.training.attempt import Attempt, Reward
from gaze.training.rewards.benchmark import BenchmarkReward
from gaze.training.rows import exclusions_of, images_of, without_truth


class Environment:
    """Cases with a task and a reward. Make one with `of_benchmark` or `of_processor`.

    Attempts share no state, so any number can run at once. No image is read before `reset`.
    """

    def __init__(
        self,
        processor: AgenticProcessorBase,
        load: Callable[[], list[Json]],
        begin: Callable[[Json, Path | None], Awaitable[Rollout]],
        reward: Reward,
        log_dir: Path | str | None,
    ) -> None:
        self._processor, self._load, self._begin = processor, load, begin
        self.reward = reward
        self.log_dir = Path(log_dir) if log_dir else processor.trace_dir
        self.max_turns = processor.max_turns

    @classmethod
    def of_benchmark(
        cls,
        benchmark: str | Path | Benchmark,
        data: Path | str | None = None,
        *,
        benchmark_options: Mapping[str, Any] | None = None,
        reward: Reward | None = None,
        metrics: Mapping[str, float] | Sequence[str] | None = None,
        synonyms: GivenSynonyms | None = None,
        model: str = "policy",
        arm: str | None = None,
        max_samples: int | None = None,
        log_dir: Path | str | None = None,
        **processor_options: Any,
    ) -> Self:
        """Make an environment from whatever `gaze eval` takes, with the same prompts and scorers.

        `model` is never called: its name only chooses its family's box convention.
        """
        folder = Path(data) if data else None
        chosen, source = find_benchmark(benchmark, folder, **benchmark_options or {})
        options = {"model_name": model, **processor_options}
        plan, processor = make_plan(chosen, choose_arm(arm, options), options, for_policy=True)

        def load() -> list[Json]:
            cases = select(chosen.load(source), max_samples, processor.seed or 0)
            if plan.harness.setup.disabled_tools:
                plan.check_tasks(cases)
            return [thaw(case.to_json()) for case in cases]

        def begin(case: Json, path: Path | None) -> Awaitable[Rollout]:
            return plan.begin(Case.from_json(case), 0, path)

        reward = reward or BenchmarkReward(chosen, metrics, synonyms=synonyms)
        return cls(processor, load, begin, reward, log_dir)

    @classmethod
    def of_processor(
        cls,
        processor: AgenticProcessorBase,
        reward: Reward,
        cases: Sequence[Mapping[str, Any]] | Path | str = (),
        *,
        image_base_path: Path | str | None = None,
        log_dir: Path | str | None = None,
    ) -> Self:
        """Make an environment from your own task. Its prompts get each case without its truth.

        `cases` may be a JSON Lines file. Images are sought beside it, then in the working folder.
        """
        folders = [Path(image_base_path or "").absolute()]
        if isinstance(cases, str | os.PathLike):
            load = partial(read_rows, file := Path(cases).expanduser().absolute())
            folders = folders if image_base_path else [file.parent, *folders]
        else:
            load = partial(thaw, list(cases))
        processor = with_max_turns(processor, None)  # The copy is safe from later changes.
        harness = harness_of(processor, for_policy=True)

        def begin(case: Json, path: Path | None) -> Awaitable[Rollout]:
            images, metadata = images_of(case, *folders), without_truth(case, processor)
            assignment = assignment_of(processor, images, metadata, None, exclusions_of(case))
            return harness.begin(assignment, path)

        return cls(processor, load, begin, reward, log_dir)

    @cached_property
    def cases(self) -> list[Json]:
        """Return the cases with their truth, as plain JSON values."""
        return self._load()

    async def reset(self, case: Mapping[str, Any] | int) -> Attempt:
        """Begin an attempt at a case, or at the one with this index."""
        if not isinstance(case, Mapping):
            if not (isinstance(case, SupportsIndex) and 0 <= index(case) < len(self.cases)):
                raise InputError(f"There is no case {case!r}: there are {len(self.cases)}.")
            case = self.cases[case]
        own = thaw(case)
        rollout = await self._begin(own, self.log_dir and new_path_in(self.log_dir))
        return Attempt(rollout, own, self.reward)

    async def aclose(self) -> None:
        await self._processor.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.aclose()
