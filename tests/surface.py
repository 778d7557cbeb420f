"""The names, parameters and flags that this checkout offers, as plain data.

`python tests/surface.py > tests/stored/surface-VERSION.json` stores, for a release, those that its
manual promises.
"""

import dataclasses
import importlib
import inspect
import json
import tomllib
from pathlib import Path

import typer

from gaze import cli

MODULES = ("gaze", "gaze.utils", "gaze.verifiers")
SHOWN_IN_THE_MANUAL = (
    "gaze.evaluation.case:Case",
    "gaze.evaluation.case:Prediction",
    "gaze.evaluation.case:Row",
    "gaze.evaluation.metrics:case_scores",
    "gaze.evaluation.metrics:metrics_of",
    "gaze.processor.default_task:SCHEMA",
    "gaze.retrieval:Literature",
    "gaze.verifiers.medmarks:load_environment",
)
PUBLIC = tomllib.loads((Path(__file__).parents[1] / "scripts/public_api.toml").read_text())
HOOKS = ("_extract_prediction",)


def parameters(function):
    """Each as [name, kind, whether it is required]."""
    return [
        [each.name, each.kind.name, each.default is each.empty and "VAR" not in each.kind.name]
        for each in inspect.signature(function).parameters.values()
    ]


def describe(name, value):
    yield name, parameters(value) if inspect.isfunction(value) else None
    if inspect.isclass(value):
        fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        yield from ((f"{name}.{each.name}", None) for each in fields)
        ours = [kind for kind in value.__mro__ if kind.__module__.startswith("gaze")]
        for key in sorted({key for kind in ours for key in vars(kind)}):
            if not key.startswith("_") or key in ("__init__", *HOOKS):
                member = getattr(value, key)
                is_function = inspect.isfunction(member) or inspect.ismethod(member)
                yield f"{name}.{key}", parameters(member) if is_function else None


def names():
    listed = [f"{m}:{name}" for m in MODULES for name in importlib.import_module(m).__all__]
    for each in (*listed, *SHOWN_IN_THE_MANUAL):
        module, _, name = each.partition(":")
        yield from describe(each, getattr(importlib.import_module(module), name))


def flags(command):
    app = typer.Typer(add_completion=False)
    app.command()(importlib.import_module(f"gaze.cli.{command}").command)
    options = (flag for each in typer.main.get_command(app).params for flag in each.opts)
    return sorted(flag for flag in options if flag.startswith("-"))


def surface():
    return {"names": dict(names()), "commands": {name: flags(name) for name in cli.COMMANDS}}


def listed():
    """Return each name that the API reference lists, with its listed members."""
    found = {}
    for section in PUBLIC["sections"].values():
        for name, members in section.items():
            module, _, bare = f"gaze.{name}".rpartition(".")
            found.setdefault(f"{module}:{bare}", []).extend(members)
    return found


def promised():
    """Return the surface without the members and parameters that the reference leaves out."""
    offered = surface()
    kept = {*SHOWN_IN_THE_MANUAL}
    for name, members in listed().items():
        kept |= {name, *(f"{name}.{each}" for each in (*members, "__init__", *HOOKS))}
    offered["names"] = {name: each for name, each in offered["names"].items() if name in kept}
    for name, internal in PUBLIC["internal_parameters"].items():
        module, _, bare = f"gaze.{name}".rpartition(".")
        taken = offered["names"][key := f"{module}:{bare}.__init__"]
        offered["names"][key] = [each for each in taken if each[0] not in internal]
        if any(required for name, _, required in taken if name in internal):
            del offered["names"][key]
    return offered


if __name__ == "__main__":
    print(json.dumps(promised(), separators=(",", ":")))
