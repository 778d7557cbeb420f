"""The models that GAZE names itself, and comparing the names that servers give."""

from __future__ import annotations

import re
from functools import lru_cache


class DefaultName(str):
    """A name that nobody chose. A server of the user's own may run any model under it."""


CURRENT = {
    "openai": "openai/gpt-6.1-terra",
    "anthropic": "anthropic/claude-sonnet-5-5",
    "gemini": "gemini/gemini-3.8-flash",
}
"""A model of each maker that is in service. The manual's examples use these."""
DEFAULT_MODEL: str = DefaultName(CURRENT["openai"])

_VERSION = re.compile(r"([-@](\d{4}-\d\d-\d\d|\d{8}|\d\d-\d\d|0\d{2,3}|latest)|\.gguf)+$")
_ROUTING = re.compile(r":(latest|free|nitro|floor|online|exacto)$")


def is_same_model(named: str, answered: str) -> bool:
    """A server may add or leave out a maker's prefix, a folder and a snapshot's date."""
    (first, wanted), (second, given) = _split(named), _split(answered)
    return first == second and (wanted == given or not wanted or not given)


@lru_cache(maxsize=256)
def _split(name: str) -> tuple[str, str]:
    """A model's bare name, and its snapshot if the name gives one."""
    name = _ROUTING.sub("", name.lower().removeprefix("hf:").rstrip("/").rpartition("/")[2])
    bare = _VERSION.sub("", name)
    return bare.replace(".", "-"), re.sub(r"\D", "", name[len(bare) :])
