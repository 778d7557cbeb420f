"""Read the completions and cases that a reward is given."""

from collections.abc import Mapping
from typing import Any

from gaze.agent.result import AgenticResult
from gaze.core.geometry import Size
from gaze.core.util.values import Json, json_text


class EpisodeCompletion(list[Json]):
    """The completion of an episode that ended with a valid answer.

    Any reward sees one assistant message that holds the answer, with its boxes in source pixels.
    GAZE's rewards also read `result`, to learn which parts are boxes. They read `image_size` from
    here, because a case's field of that name may mean something else.
    """

    def __init__(self, result: AgenticResult, image_size: Size | None) -> None:
        super().__init__([{"role": "assistant", "content": json_text(result.final_response)}])
        self.result, self.image_size = result, image_size


def extract_completion_text(completion: Any) -> str:
    """Return a string as it is, or else the text of the last assistant message."""
    if _field(completion, "role"):
        return content_text(completion)
    if isinstance(completion, list | tuple) and any(_field(each, "role") for each in completion):
        spoken = (each for each in reversed(completion) if _field(each, "role") == "assistant")
        return content_text(next(spoken, None))
    return str(completion) if completion else ""


def content_text(message: Any) -> str:
    content = _field(message, "content")
    if isinstance(content, list | tuple):
        texts = (part if isinstance(part, str) else _field(part, "text") for part in content)
        return "\n".join(text for text in texts if isinstance(text, str))
    return as_text(content)


def as_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json_text(value)


def first_of(info: Any, *names: str) -> Any:
    """Return the first of these fields that is not `None`, which is how a table fills its gaps."""
    return next((value for name in names if (value := _field(info, name)) is not None), None)


def _field(holder: Any, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
