"""Take the base model through fine-tuning and GRPO. Importing this loads the heavy libraries."""

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState

from gaze.core.util.quiet import download_bars_only, quiet
from gaze.core.util.values import Json
from gaze.models.embedded.family import PICTURE_FIELDS, TRAINED_WITH
from gaze.models.messages import ChatRequest
from gaze.training.environment import Environment
from gaze.training.trainer.fine_tuning import fine_tune
from gaze.training.trainer.grpo import reinforce
from gaze.training.trainer.policy import Policy
from gaze.training.trainer.recipe import Recipe, StageName, TrainingFolder, TrainingProgress
from gaze.training.trainer.stage import Stage, with_lora


def run_stages(
    policy: Policy,
    environment: Environment,
    first: ChatRequest,
    recipe: Recipe,
    folder: TrainingFolder,
    on_progress: Callable[[TrainingProgress], object],
) -> Json:
    processes = PartialState(cpu=not torch.accelerator.is_available())
    model = policy.load(processes.device.type, first)
    processes.wait_for_everyone()  # The first process has now written the examples.
    with quiet(), download_bars_only(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "You are using 'rollout_func'|`broadcast_buffers` is")
        network = with_lora(model, recipe)

        def stage(name: StageName) -> Stage:
            return Stage(name, model, network, recipe, folder, on_progress)

        summary = {
            "fine_tuning": fine_tune(stage("fine-tuning")) if folder.examples.exists() else None,
            "grpo": reinforce(stage("grpo"), policy, environment) if recipe.steps else None,
        }
        if processes.is_main_process:
            kept = {name: getattr(policy.profile, name) for name in PICTURE_FIELDS}
            model.network.config.update({TRAINED_WITH: kept})
            _save(network, model.processor, folder.path)
    processes.wait_for_everyone()
    return summary


def _save(network: Any, processor: Any, out: Path) -> None:
    """Save the LoRA weights alone, and also the whole model with them merged in."""
    network.save_pretrained(out / "lora", save_embedding_layers=False)
    with tempfile.TemporaryDirectory(dir=out, prefix=".saving-") as draft:
        network.merge_and_unload().save_pretrained(draft)
        processor.save_pretrained(draft)
        # A folder is taken for a model once it has a config.json, so that comes last.
        for file in sorted(Path(draft).iterdir(), key=lambda each: each.name == "config.json"):
            file.replace(out / file.name)
