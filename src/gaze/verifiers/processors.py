"""Turn a processor into an environment for verifiers 0.3."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from gaze.agent.processor import AgenticProcessorBase, with_max_turns
from gaze.core.util.values import Json, json_text, thaw
from gaze.training.environment import Environment
from gaze.training.rewards.base import BaseRewardFunction
from gaze.training.rewards.completions import content_text, first_of
from gaze.training.rewards.text import ExactMatchReward
from gaze.training.rows import TRUTH_FIELDS, exclusions_of, images_of, without_truth

_SOURCES = ("cases", "dataset_path")


class VerifiableProcessorMixin(ABC):
    """Give a processor a reward, so that a policy can be trained on its task."""

    truth_fields: ClassVar[Sequence[str]] = TRUTH_FIELDS
    """These fields of a case are given to the reward and kept out of the prompts."""

    @abstractmethod
    def get_reward_function(self) -> BaseRewardFunction: ...

    @classmethod
    def as_verifiers_env(
        cls,
        *,
        max_turns: int = 10,
        cases: Sequence[Mapping[str, Any]] | None = None,
        dataset_path: Path | str | None = None,
        image_base_path: Path | str | None = None,
        **processor_kwargs: Any,
    ) -> type[Any]:
        """Return an environment class in which the policy takes the place of the model."""
        make: Callable[..., Any] = partial(cls, **processor_kwargs)

        def processor(turns: int) -> AgenticProcessorBase:
            made: AgenticProcessorBase = make()  # A subclass may not take `max_turns`.
            return with_max_turns(made, turns)

        data = {"cases": cases, "dataset_path": dataset_path, "image_base_path": image_base_path}
        return _environment_class(cls.__name__, processor, max_turns=max_turns, **data)


class GazeAdapter:
    """Let a verifiers program use a processor."""

    def __init__(self, processor: AgenticProcessorBase) -> None:
        self.processor = processor

    async def process_verifiers_messages(
        self, messages: Sequence[Any], info: Mapping[str, Any]
    ) -> Json:
        """Have the processor's own model answer the last user message, on the case's image."""
        asked = (each for each in reversed(messages) if first_of(each, "role") == "user")
        metadata = without_truth(info, self.processor)
        metadata["user_prompt"] = content_text(next(asked, None))
        images, excluded = images_of(info, Path.cwd()), exclusions_of(info)
        guard: Json = {"exclude": excluded} if excluded else {}  # An override may not take it.
        result = await self.processor.analyze(images, metadata, **guard)
        calls = [call for turn in result.turns for call in turn.tool_calls]
        return {
            "response": thaw(result.final_response),
            "messages": [{"role": "assistant", "content": json_text(result.final_response)}],
            "tool_calls": [thaw(vars(call)) for call in calls],
            "turns": result.num_turns,
            "is_complete": True,
        }

    def create_environment_class(
        self, base_class: type[Any] | None = None, **env_kwargs: Any
    ) -> type[Any]:
        """Return an environment class for this processor. The default reward is an exact match."""
        name, defaults = type(self.processor).__name__, {"max_turns": self.processor.max_turns}
        made = _environment_class(
            name, partial(with_max_turns, self.processor), **defaults | env_kwargs
        )
        if base_class is None or issubclass(made, base_class):
            return made
        return type(made.__name__, (made, base_class), {})


def _environment_class(
    title: str, processor_for: Callable[[int], AgenticProcessorBase], **defaults: Any
) -> type[Any]:
    from gaze.verifiers.v0 import BoundEnv

    class ProcessorEnv(BoundEnv):
        def __init__(
            self,
            env_cases: Sequence[Mapping[str, Any]] | None = None,
            env_dataset_path: Path | str | None = None,
            **env_kwargs: Any,
        ) -> None:
            options = {"name": f"{title}Env", **defaults, **env_kwargs}
            sources = [env_cases, env_dataset_path, *map(env_kwargs.get, _SOURCES)]
            sources += [options.pop(name, None) for name in _SOURCES]
            processor = processor_for(options.pop("max_turns"))
            environment = Environment.of_processor(
                processor,
                getattr(processor, "get_reward_function", ExactMatchReward)(),
                next((each for each in sources if each is not None), ()),
                image_base_path=options.pop("image_base_path", None),
                log_dir=options.pop("log_dir", None),
            )
            super().__init__(environment, **options)

    ProcessorEnv.__name__ = f"{title}Env"
    return ProcessorEnv
