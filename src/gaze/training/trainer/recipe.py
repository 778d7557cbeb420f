"""A training has a recipe of settings, and a folder from which it resumes with the same ones."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from gaze.core.errors import InputError
from gaze.core.util.atomic_write import DRAFT_NAME
from gaze.core.util.checked import check_fields
from gaze.core.util.files import read_json_object
from gaze.core.util.values import Json, dumps, loads
from gaze.runs.folder import differences

StageName: TypeAlias = Literal["fine-tuning", "grpo"]
SETTINGS = "training.json"
_WHOLE = "whole"
"""This empty file is written last, because a crash can leave a checkpoint half written."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    steps: int
    fine_tuning_steps: int | None
    group_size: int
    batch_size: int
    learning_rate: float
    fine_tuning_rate: float
    lora_rank: int
    temperature: float
    seed: int
    save_every: int

    def __post_init__(self) -> None:
        bounds = {"steps": {"ge": 0}, "group_size": {"ge": 2}, "seed": {"ge": 0, "le": 2**31 - 1}}
        check_fields(self, strict=True, **bounds)


@dataclass(frozen=True)
class TrainingProgress:
    stage: StageName
    step: int
    steps: int
    value: float
    """The step's loss in fine-tuning, and its mean reward in GRPO."""


@dataclass(frozen=True)
class TrainingFolder:
    path: Path

    @property
    def examples(self) -> Path:
        return self.path / "examples.jsonl"

    @property
    def plot(self) -> Path:
        return self.path / "reward.png"

    def traces(self, step: int) -> Path:
        return self.path / "traces" / f"step-{step:05}"

    def checkpoints(self, stage: StageName) -> Path:
        return self.path / "checkpoints" / stage

    def mark_whole(self, stage: StageName, step: int) -> None:
        (self.checkpoints(stage) / f"checkpoint-{step}" / _WHOLE).touch()

    def last_checkpoint(self, stage: StageName) -> tuple[int, Path | None]:
        found = (each.parent for each in self.checkpoints(stage).glob(f"checkpoint-*/{_WHOLE}"))
        return max(((int(each.name.split("-")[-1]), each) for each in found), default=(0, None))

    def check(self, settings: Json, steps: int) -> None:
        """Refuse a folder that holds anything but a training with these settings."""
        advice = "choose another --out."
        held = [self.path] if self.path.is_file() else list(self.path.glob("*"))
        if self.path / SETTINGS not in held:
            if any(not (each.match(".lock") or each.match(DRAFT_NAME)) for each in held):
                raise InputError(f"{self.path} holds other files and is not a training: {advice}")
            return
        done = self.last_checkpoint("grpo")[0]
        before, now = read_json_object(self.path / SETTINGS), loads(dumps(settings))
        if not done:
            before.pop("grpo", None)
        if (done or self.last_checkpoint("fine-tuning")[0]) and (how := differences(before, now)):
            raise InputError(
                f"{self.path} was trained with other settings: {'; '.join(how)}. "
                f"Use the same ones to resume it, or {advice}"
            )
        if done > steps:
            raise InputError(f"{self.path} is at step {done}. Raise --steps, or {advice}")
