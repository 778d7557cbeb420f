"""This module tells the user which settings did not reach the model."""

import logging
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

_log = logging.getLogger(__name__)


def unsent(model: str, asked: Mapping[str, Any], sent: Mapping[str, Any]) -> list[str]:
    """Return a warning for each setting that was left out or lowered."""
    notes = []
    for name, value in asked.items():
        if value is not None and (name not in sent or sent[name] == "none" != value):
            setting = "reasoning effort" if name == "effort" else name
            notes.append(f"The {setting} ({value}) was not sent to {model}, which takes none here.")
    if (limit := asked.get("max_tokens")) and sent.get("max_tokens", limit) < limit:
        notes.append(f"max_tokens ({limit}) was lowered to what {model} has room for.")
    return notes


@lru_cache(maxsize=256)
def warn_once(text: str) -> None:
    """Log a warning the first time only. Every reply's record has it, but one notice is enough."""
    _log.warning("%s", text)
