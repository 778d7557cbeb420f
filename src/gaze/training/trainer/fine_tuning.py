"""Supervised fine-tuning on a run's good episodes."""

from __future__ import annotations

import math
from typing import Any

import torch
from accelerate import PartialState
from transformers import Trainer, TrainingArguments

from gaze._util.values import Json
from gaze.models.embedded.loading import Loaded
from gaze.training.trainer.examples import Examples
from gaze.training.trainer.likelihood import log_probabilities
from gaze.training.trainer.stage import Stage


def fine_tune(stage: Stage) -> Json:
    recipe, examples = stage.recipe, Examples(stage.folder.examples, stage.model)
    one_pass = math.ceil(len(examples) / (recipe.batch_size * PartialState().num_processes))
    arguments = stage.arguments(recipe.fine_tuning_steps or one_pass, recipe.fine_tuning_rate)
    trainer = _ExampleTrainer(
        stage.model,
        model=stage.network,
        args=TrainingArguments(**arguments, per_device_train_batch_size=recipe.batch_size),
        train_dataset=examples,
        data_collator=lambda episodes: {"episodes": episodes},
    )
    log = stage.run(trainer, "loss")
    return {"episodes": len(examples), "steps": len(log), "losses": [each["loss"] for each in log]}


class _ExampleTrainer(Trainer):
    def __init__(self, loaded: Loaded, **options: Any) -> None:
        super().__init__(**options)
        self._loaded = loaded

    def compute_loss(self, model: Any, inputs: Json, *_: Any, **__: Any) -> Any:
        return -torch.cat(log_probabilities(model, self._loaded, inputs["episodes"])).mean()
