"""Every reward extends `BaseRewardFunction`, and `CombinedReward` adds several together."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from gaze.core.errors import InputError
from gaze.training.rewards.completions import EpisodeCompletion, as_text, extract_completion_text

_log = logging.getLogger(__name__)


class BaseRewardFunction(ABC):
    """Subclass this to score a completion, which is a string, a message or a list of messages."""

    def __getattr__(self, name: str) -> Any:
        """Supply `__name__`, by which a rubric names a reward. Unlike a property, it can be set."""
        return type(self).__name__ if name == "__name__" else self.__getattribute__(name)

    @abstractmethod
    def __call__(self, prompt: Any, completion: Any, info: Any) -> float:
        """Return the reward. `info` is the case, with its truth."""

    def _extract_prediction(self, completion: Any) -> str:
        """Return the completion's text or, in an environment, its `answer` field if it has one."""
        said = completion.result.final_response if isinstance(completion, EpisodeCompletion) else {}
        return as_text(said["answer"]) if "answer" in said else extract_completion_text(completion)

    def _warn(self, fault: str) -> None:
        """Warn once of what a case lacks, which would otherwise look like a failure to learn."""
        said = vars(self).setdefault("_warned", set())
        if fault not in said:
            said.add(fault)
            _log.warning("%s: %s", type(self).__name__, fault)


class CombinedReward(BaseRewardFunction):
    """A weighted sum of rewards. The weights, equal by default, must add up to 1."""

    def __init__(
        self,
        rewards: Sequence[BaseRewardFunction],
        weights: Sequence[float] | None = None,
        names: Sequence[str] | None = None,
    ) -> None:
        if not (count := len(rewards)):
            raise InputError("CombinedReward needs at least one reward.")
        self.rewards = list(rewards)
        self.weights = [1 / count] * count if weights is None else list(weights)
        self.names = list(names or (f"reward_{index}" for index in range(count)))
        for kind, given in (("weights", self.weights), ("names", self.names)):
            if len(given) != count:
                raise InputError(f"Got {len(given)} {kind} for {count} rewards.")
        if min(self.weights) < 0 or not math.isclose(sum(self.weights), 1, abs_tol=1e-6):
            raise InputError(f"The weights must be non-negative and sum to 1, not {weights}.")

    def __call__(self, prompt: Any, completion: Any, info: Any) -> float:
        values = (float(reward(prompt, completion, info)) for reward in self.rewards)
        terms = (w * v for w, v in zip(self.weights, values, strict=True) if math.isfinite(v))
        return min(1.0, max(0.0, math.fsum(terms)))
