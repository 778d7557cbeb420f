"""Fine-tune a model on a run's good episodes."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from transformers import Trainer, TrainingArguments

from gaze.core.errors import InputError
from gaze.core.util.parsing import object_spans, split_thoughts
from gaze.core.util.values import Json, loads
from gaze.models.embedded.adapter import prompt_of
from gaze.models.embedded.loading import Loaded
from gaze.models.envelope import envelope_messages
from gaze.models.messages import text_of
from gaze.training.trainer.likelihood import log_probabilities
from gaze.training.trainer.policy import Exchange, Target
from gaze.training.trainer.stage import Stage


def fine_tune(stage: Stage) -> Json:
    recipe, examples = stage.recipe, _Examples(stage.folder.examples, stage.model)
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


class _Examples:
    """The episodes of a chat export. They hold pictures, so each is read only when it is used."""

    def __init__(self, path: Path, model: Loaded) -> None:
        self._path, self._model = path, model
        with path.open("rb") as file:
            self._starts = list(accumulate(map(len, file), initial=0))

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, index: int) -> list[Exchange]:
        with self._path.open("rb") as file:
            file.seek(self._starts[index])
            example = loads(file.readline())
        if not (exchanges := list(self._exchanges(example["messages"], example.get("tools")))):
            raise InputError(
                f"No turn of the episode {example['id']} fits in the {self._model.context} tokens "
                f"that {self._model.name} can read."
            )
        return exchanges

    def _exchanges(self, messages: list[Json], tools: list[Json] | None) -> Iterator[Exchange]:
        """Yield the turns to teach. Rejected replies and failed calls are only read as context."""
        model = self._model
        end = getattr(model.processor, "tokenizer", model.processor).eos_token_id
        for at, message in enumerate(messages):
            if message["role"] == "assistant" and message.get("weight", 1):
                prompt = prompt_of(model, messages[:at], tools)
                reply = [*model.vocabulary.guide.tokenize_str(_written(message, tools)), end]
                if model.context and prompt["input_ids"].shape[1] + len(reply) > model.context:
                    return
                yield Exchange(prompt, reply, [Target(place) for place in range(len(reply))])


def _written(message: Json, tools: Sequence[Json] | None) -> str:
    """Return a reply as an embedded model writes it: one call or JSON object, with no prose."""
    text = split_thoughts(text_of(message))[1].strip()
    if calls := message.get("tool_calls"):
        bare = {"role": "assistant", "tool_calls": calls[:1]}
    else:
        objects = list(object_spans(text))
        bare = {"role": "assistant", "content": objects[-1][0] if objects else text}
    return text_of(envelope_messages([bare], tools)[-1])
