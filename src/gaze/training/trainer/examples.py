"""A run's good episodes, as the turns that the model in training would have had in them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from gaze._util.parsing import object_spans, split_thoughts
from gaze._util.values import Json, loads
from gaze.exceptions import InputError
from gaze.messages import text_of
from gaze.models.embedded.adapter import prompt_of
from gaze.models.embedded.loading import Loaded
from gaze.models.envelope import envelope_messages
from gaze.training.trainer.policy import Exchange, Target


class Examples:
    """The lines of a chat export. They hold their pictures, so each is read when it is used."""

    def __init__(self, path: Path, model: Loaded) -> None:
        self._path, self._model = path, model
        self._starts = [0]
        with path.open("rb") as file:
            for line in file:
                self._starts.append(self._starts[-1] + len(line))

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
        """A rejected reply or a failed call is read by later turns, but not taught."""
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
    """As an embedded model writes: one call or one JSON object, with no prose around it."""
    text = split_thoughts(text_of(message))[1].strip()
    if calls := message.get("tool_calls"):
        bare = {"role": "assistant", "tool_calls": calls[:1]}
    else:
        objects = list(object_spans(text))
        bare = {"role": "assistant", "content": objects[-1][0] if objects else text}
    return text_of(envelope_messages([bare], tools)[-1])
