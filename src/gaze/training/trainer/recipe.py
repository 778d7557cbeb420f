"""A `Recipe` holds a training's settings, and `TrainingProgress` reports one of its steps."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from gaze.core.util.checked import check_fields

StageName: TypeAlias = Literal["fine-tuning", "grpo"]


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
