"""This is where `vf-eval gaze-env` finds GAZE's environments, in either version of verifiers.

It is a separate package because verifiers 0.4 allows no dots in a taskset's name.
"""

from importlib import import_module

_HOMES = {
    "GazeHarness": "gaze.verifiers.v1",
    "GazeTaskset": "gaze.verifiers.v1",
    "load_environment": "gaze.verifiers",
}

__all__ = ["GazeHarness", "GazeTaskset"]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
