"""How a model is trained, and what is reported as it is."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

from gaze.exceptions import InputError

StageName: TypeAlias = Literal["fine-tuning", "grpo"]

_LEAST = {
    "steps": 0,
    "fine_tuning_steps": 1,
    "group_size": 2,
    "batch_size": 1,
    "lora_rank": 1,
    "save_every": 1,
    "seed": 0,
}
_POSITIVE = ("learning_rate", "fine_tuning_rate", "temperature")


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
        for name, least in _LEAST.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and least <= value < 2**31):
                rule = f"a whole number from {least} to {2**31 - 1}"
                raise InputError(f"{name} must be {rule}, not {value!r}.")
        for name in _POSITIVE:
            if not 0 < (value := getattr(self, name)) < math.inf:
                raise InputError(f"To train, {name} must be finite and above 0, not {value!r}.")


@dataclass(frozen=True)
class TrainingProgress:
    stage: StageName
    step: int
    steps: int
    value: float
    """The step's loss in fine-tuning, and its mean reward in GRPO."""
