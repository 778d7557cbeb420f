"""The models that GAZE names itself, and comparing the names that servers give."""

from __future__ import annotations

import re
from datetime import date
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
FORMER_DEFAULT = "openai/gpt-4o"

_SHUTDOWNS = {
    # The makers' own dates, by bare name. Platforms such as Azure keep their own.
    "2024-12-06": "gpt-4-vision-preview",
    "2025-07-21": "claude-3-sonnet",
    "2025-10-28": "claude-3-5-sonnet",
    "2026-01-05": "claude-3-opus",
    "2026-02-17": "chatgpt-4o",
    "2026-02-19": "claude-3-5-haiku claude-3-7-sonnet",
    "2026-04-20": "claude-3-haiku",
    "2026-06-01": "gemini-2-0-flash",
    "2026-06-15": "claude-opus-4 claude-opus-4-0 claude-sonnet-4 claude-sonnet-4-0",
    "2026-07-23": "gpt-5-chat gpt-5-1-chat",
    "2026-08-05": "claude-opus-4-1",
    "2026-08-10": "gpt-5-2-chat gpt-5-3-chat",
    "2026-10-23": "gpt-3-5-turbo gpt-4 gpt-4-turbo gpt-4-1-nano o1 o1-pro o3-mini o4-mini",
    "2026-11-30": "claude-sonnet-4-5",
    "2026-12-01": "gemini-2-5-pro gemini-2-5-flash",
    "2026-12-11": "gpt-5 gpt-5-mini gpt-5-nano gpt-5-pro o3 o3-pro",
    "2027-01-14": "gpt-4o gpt-4o-mini gpt-4-1 gpt-4-1-mini",
    "2027-01-22": "claude-opus-4-5",
    "2027-04-01": "gpt-5-1 gpt-5-4-nano",
}
_LAST_DAYS = {name: day for day, names in _SHUTDOWNS.items() for name in names.split()}

_VERSION = re.compile(r"([-@](\d{4}-\d\d-\d\d|\d{8}|\d\d-\d\d|0\d{2,3}|latest)|\.gguf)+$")
_ROUTING = re.compile(r":(latest|free|nitro|floor|online|exacto)$")


def retirement_of(model_name: str) -> str | None:
    """What to tell the user of a model that its maker has shut down, or is about to."""
    bare = _split(model_name)[0]
    if (day := _LAST_DAYS.get(bare)) is None:
        return None
    maker = {"claude": "anthropic", "gemini": "gemini"}.get(bare.partition("-")[0], "openai")
    verb = "was" if day <= date.today().isoformat() else "will be"
    return f"{model_name} {verb} retired on {day}. Name one in service, such as {CURRENT[maker]}."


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
