"""The models that GAZE names itself, and comparing the names that servers give."""

from __future__ import annotations

import re

_VERSION = re.compile(r"([-@](\d{4}-\d\d-\d\d|\d{8}|\d\d-\d\d|0\d{2,3}|latest)|\.gguf)+$")
_ROUTING = re.compile(r":(latest|free|nitro|floor|online|exacto)$")


def is_same_model(named: str, answered: str) -> bool:
    """A server may add or leave out a maker's prefix, a folder and a snapshot's date."""
    (first, wanted), (second, given) = _split(named), _split(answered)
    return first == second and (wanted == given or not wanted or not given)


def _split(name: str) -> tuple[str, str]:
    """A model's bare name, and its snapshot if the name gives one."""
    name = _ROUTING.sub("", name.lower().rpartition("/")[2])
    bare = _VERSION.sub("", name)
    return bare.replace(".", "-"), re.sub(r"\D", "", name[len(bare) :])
