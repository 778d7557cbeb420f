"""Fine-tuning and GRPO share these LoRA weights, checkpoints and reports of progress."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from peft import LoraConfig, get_peft_model, load_peft_weights, set_peft_model_state_dict
from transformers import PrinterCallback, TrainerCallback, TrainerState, set_seed

from gaze.core.util.values import Json
from gaze.models.embedded.loading import Loaded
from gaze.training.trainer.recipe import Recipe, StageName, TrainingFolder, TrainingProgress


def with_lora(model: Loaded, recipe: Recipe) -> Any:
    """Add LoRA, in place, to each linear layer of the language model. All else is frozen."""
    layers = {e for e in model.network.get_decoder().modules() if isinstance(e, torch.nn.Linear)}
    layers.discard(model.network.get_output_embeddings())
    names = [name for name, module in model.network.named_modules() if module in layers]
    set_seed(recipe.seed)
    config = LoraConfig(r=recipe.lora_rank, lora_alpha=2 * recipe.lora_rank, target_modules=names)
    return get_peft_model(model.network, config)


@dataclass(frozen=True)
class Stage:
    name: StageName
    model: Loaded
    network: Any
    """The model as PEFT wraps it."""
    recipe: Recipe
    folder: TrainingFolder
    on_progress: Callable[[TrainingProgress], object]

    def arguments(self, steps: int, rate: float) -> Json:
        device = self.model.network.device.type
        return {
            "output_dir": str(self.folder.checkpoints(self.name)),
            "max_steps": steps,
            "learning_rate": rate,
            "lr_scheduler_type": "constant",  # A finished training can then be extended.
            "seed": self.recipe.seed,
            "save_steps": self.recipe.save_every,
            "save_total_limit": 2,
            "logging_steps": 1,
            "report_to": "none",
            "disable_tqdm": True,
            "log_level_replica": "passive",
            "remove_unused_columns": False,
            "dataloader_pin_memory": False,
            "use_cpu": device == "cpu",
            "bf16": False,  # Autocast would make training's numbers differ from sampling's.
            "activation_checkpointing": device == "cuda",
            "activation_checkpointing_kwargs": {"use_reentrant": False},
            # Processes make different numbers of forward passes, so none of those may synchronise.
            "ddp_broadcast_buffers": False,
            "ddp_find_unused_parameters": False,
        }

    def run(self, trainer: Any, reported: str) -> list[Json]:
        """Take the steps that no checkpoint holds yet, and return the log of every step."""
        step, checkpoint = self.folder.last_checkpoint(self.name)
        if checkpoint and step >= trainer.args.max_steps:
            set_peft_model_state_dict(self.network, load_peft_weights(str(checkpoint), "cpu"))
            state = TrainerState.load_from_json(checkpoint / "trainer_state.json")
            return steps_in(state)
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(_Reporter(self, reported))
        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
        return steps_in(trainer.state)


def steps_in(state: Any) -> list[Json]:
    return [entry for entry in state.log_history if "loss" in entry]


class _Reporter(TrainerCallback):
    def __init__(self, stage: Stage, reported: str) -> None:
        self._stage, self._reported = stage, reported

    def on_log(self, _args: Any, state: Any, _control: Any, logs: Json, **_: Any) -> None:
        if state.is_world_process_zero and "loss" in logs:
            steps, value = state.max_steps, logs[self._reported]
            progress = TrainingProgress(self._stage.name, state.global_step, steps, value)
            self._stage.on_progress(progress)

    def on_save(self, _args: Any, state: Any, _control: Any, **_: Any) -> None:
        if state.is_world_process_zero:
            self._stage.folder.mark_whole(self._stage.name, state.global_step)
