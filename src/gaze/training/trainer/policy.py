"""The policy is the model in training. It writes as `--model hf:NAME` does, with its grammar."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaze.core.errors import ContextOverflowError
from gaze.core.util.quiet import quiet
from gaze.models.embedded.adapter import EmbeddedAdapter, prompt_of
from gaze.models.embedded.loading import Loaded, load_unshared
from gaze.models.embedded.writer import Choice, Sampling
from gaze.models.messages import ChatReply, ChatRequest
from gaze.training.attempt import Attempt


@dataclass(frozen=True)
class Target:
    """A token of a reply that the loss covers."""

    at: int
    allowed: NDArray[np.uint8] | None = None
    """One bit for each token says whether it could have been drawn. `None` allows them all."""
    sampled: float = 0.0
    """The token's log-probability when it was drawn."""


@dataclass(frozen=True)
class Exchange:
    """One turn: all that the model read, and the tokens that it wrote."""

    prompt: Any
    reply: Sequence[int]
    targets: Sequence[Target]

    @property
    def target_tokens(self) -> list[int]:
        return [self.reply[target.at] for target in self.targets]


class Policy(EmbeddedAdapter):
    def __init__(self, name: str, temperature: float, max_tokens: int, **options: Any) -> None:
        super().__init__(name, **options)
        self._temperature, self._max_tokens = temperature, max_tokens

    def load(self, device: str, first: ChatRequest) -> Loaded:
        """Load the model, and refuse it if it cannot take the first request."""
        self._model = load_unshared(replace(self._source, device=device))
        return self._load_for(first)

    async def play(self, attempt: Attempt, seeds: np.random.Generator) -> list[Exchange]:
        """Step an attempt to its end. One that outgrows the model's context earns nothing."""
        exchanges: list[Exchange] = []
        try:
            while not attempt.done:
                reply, exchange = self._write(attempt, int(seeds.integers(2**63)))
                exchanges.append(exchange)
                await attempt.step(reply)
        except BaseException as error:
            attempt.abandon(error)
            if not (isinstance(error, ContextOverflowError) and exchanges):
                raise
        return exchanges

    def _write(self, attempt: Attempt, seed: int) -> tuple[ChatReply, Exchange]:
        assert self._model
        request, tokens, targets = attempt.request, list[int](), list[Target]()

        def note(token: int, choice: Choice | None) -> None:
            if choice and choice.allowed.sum() > 1:
                scores = choice.logits.astype(np.float64) / self._temperature
                sampled = scores[token] - np.logaddexp.reduce(scores[choice.allowed])
                targets.append(Target(len(tokens), np.packbits(choice.allowed), float(sampled)))
            tokens.append(token)

        stop = threading.Event()
        sampling = Sampling(self._max_tokens, self._temperature, seed, stop, on_token=note)
        text, calls, log = self._run(request, sampling)
        with quiet():
            prompt = prompt_of(self._model, request.messages, request.tools)
        return ChatReply(text, calls or (), log), Exchange(prompt, tokens, targets)
