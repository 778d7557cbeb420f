"""This module names the suggested models, and compares the names that servers give."""

import re
from functools import lru_cache


class DefaultName(str):
    """This marks a name that the user did not choose. Their server may run any model under it."""


CURRENT = {
    "openai": "openai/gpt-6.1-terra",
    "anthropic": "anthropic/claude-sonnet-5-5",
    "gemini": "gemini/gemini-3.8-flash",
}
"""GAZE suggests one model of each maker. The manual's examples use these."""
DEFAULT_MODEL: str = DefaultName(CURRENT["openai"])

_VERSION = re.compile(r"([-@](\d{4}-\d\d-\d\d|\d{8}|\d\d-\d\d|0\d{2,3}|latest)|\.gguf)+$")
_ROUTING = re.compile(r":(latest|free|nitro|floor|online|exacto)$")


def is_same_model(named: str, answered: str) -> bool:
    """Compare two names. A server may add or leave out a prefix, a folder or a snapshot's date."""
    (first, wanted), (second, given) = _split(named), _split(answered)
    return first == second and (wanted == given or not wanted or not given)


@lru_cache(maxsize=256)
def _split(name: str) -> tuple[str, str]:
    """Return a model's bare name, and its snapshot if the name gives one."""
    name = _ROUTING.sub("", name.lower().removeprefix("hf:").rstrip("/").rpartition("/")[2])
    bare = _VERSION.sub("", name)
    return bare.replace(".", "-"), re.sub(r"\D", "", name[len(bare) :])
