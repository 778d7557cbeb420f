"""This module chooses a reply's tokens one at a time, within its grammar and its budget."""

import codecs
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaze.core.errors import ModelError, import_extra

_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"')
_DECIMALS = re.compile(r"\d\.(\d+)\Z")


class Vocabulary:
    """This holds what the grammar engine and the writer need to know of a tokenizer."""

    def __init__(self, tokenizer: Any, size: int, ends: list[int]) -> None:
        size = max(size, len(tokenizer))
        self.guide = import_extra("llguidance.hf", "local").from_tokenizer(tokenizer, size, ends)
        self.ends = frozenset(ends)
        added = tokenizer.added_tokens_decoder.items()
        controls = {index: token.content for index, token in added if token.special}
        spellings = (re.escape(each) for each in controls.values() if len(each) > 1)
        self.control_text = re.compile("|".join(spellings) or r"(?!)")
        self.pieces: list[bytes] = [
            b"" if index in controls else self.guide.decode_bytes([index]) for index in range(size)
        ]
        self.digits = np.array([piece[:1].isdigit() for piece in self.pieces])
        self.zeros = np.array([not piece.strip(b"0") for piece in self.pieces])


@dataclass(frozen=True)
class Choice:
    logits: NDArray[np.float32]
    allowed: NDArray[np.bool_]


@dataclass(frozen=True)
class Sampling:
    """This says how one reply is drawn, and holds the callbacks that stream or cancel it."""

    max_tokens: int
    temperature: float
    seed: int | None
    stop: threading.Event
    on_text: Callable[[str], object] | None = None
    on_token: Callable[[int, Choice | None], object] | None = None
    """This is called with each token, and with its choice unless the grammar forced it."""


class Writer:
    """A writer builds one reply from the logits that it is given. It never calls the network."""

    def __init__(
        self, vocabulary: Vocabulary, grammar: str | None, sampling: Sampling, max_decimals: int
    ) -> None:
        self.text = ""
        self.count = 0
        self.complete = False
        self.max_tokens = sampling.max_tokens
        self._vocabulary = vocabulary
        self._sampling = sampling
        self._max_decimals = max_decimals
        self._random = np.random.default_rng(sampling.seed and sampling.seed % 2**64)
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._matcher = None
        if grammar is not None:
            matcher = import_extra("llguidance", "local").LLMatcher
            self._matcher = matcher(vocabulary.guide, grammar, log_level=0)

    @property
    def done(self) -> bool:
        spent = self.count >= self.max_tokens
        return self.complete or spent or self._sampling.stop.is_set()

    def choose(self, logits: NDArray[np.float32]) -> int:
        """Write the next token."""
        scores = logits.astype(np.float64)
        if np.isnan(scores).any():
            raise ModelError("The model's output is not a number. Try torch_dtype='float32'.")
        if self._sampling.temperature > 0:
            # The largest score under Gumbel noise is a draw from the softmax.
            scores += self._sampling.temperature * self._random.gumbel(size=scores.size)
        allowed = np.ones(scores.size, bool)
        if self._matcher is not None:
            allowed = self._allowed(self._matcher)[: scores.size]
        candidates = np.flatnonzero(allowed)
        token = int(candidates[scores[candidates].argmax()])
        self._write(token, Choice(logits, allowed))
        return token

    def forced(self) -> list[int]:
        """Write the tokens that the grammar leaves no choice about. They need no logits."""
        written = []
        for token in self._matcher.compute_ff_tokens() if self._matcher else ():
            if not self.done:
                self._write(token)
                written.append(token)
        return written

    def _allowed(self, matcher: Any) -> NDArray[np.bool_]:
        allowed: NDArray[np.bool_] = np.frombuffer(matcher.compute_logit_bias(), np.uint8) > 0
        self._check(matcher)
        # A schema cannot limit decimals, so they are limited here. If the number cannot end yet,
        # such as 0.00 when it must exceed 0, the model is at least kept from adding zeros.
        decimals = _DECIMALS.search(self.text[-400:])
        long = decimals is not None and len(decimals[1]) >= self._max_decimals
        if long and '"' not in _STRING.sub("", self.text):
            for barred in (self._vocabulary.digits, self._vocabulary.zeros):
                rest: NDArray[np.bool_] = allowed & ~barred
                if rest.any():
                    return rest
        return allowed

    def _write(self, token: int, choice: Choice | None = None) -> None:
        self.count += 1
        if self._sampling.on_token:
            self._sampling.on_token(token, choice)
        if token in self._vocabulary.ends:
            self.complete = True
            return
        if self._matcher is not None:
            self._matcher.consume_token(token)
            self._check(self._matcher)
            self.complete = self._matcher.is_stopped()
        text = self._decoder.decode(self._vocabulary.pieces[token])
        if text := text if self.text else text.lstrip():
            self.text += text
            if self._sampling.on_text:
                self._sampling.on_text(text)

    @staticmethod
    def _check(matcher: Any) -> None:
        if matcher.is_error():
            reason = matcher.get_error().splitlines()[0]
            raise ModelError(f"The reply could not be held to its schema: {reason}")
