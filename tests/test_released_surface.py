"""Every name, parameter and flag of a release is still offered."""

import importlib
import json
from pathlib import Path

import pytest
from surface import MODULES, listed, promised, surface

RELEASES = sorted(Path(__file__).with_name("stored").glob("surface-*.json"))


def takes_the_same_calls(before, now):
    positional = [
        [name for name, kind, _ in side if "POSITIONAL" in kind] for side in (before, now)
    ]
    required = [{name for name, _, needed in side if needed} for side in (before, now)]
    named = {name for name, kind, _ in before if "VAR" not in kind}
    return (
        positional[1][: len(positional[0])] == positional[0]
        and required[1] <= required[0]
        and named <= {name for name, _, _ in now}
        and {kind for _, kind, _ in before if "VAR" in kind} <= {kind for _, kind, _ in now}
    )


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_what_a_release_offered_is_still_there(release):
    before, now = json.loads(release.read_text()), surface()
    assert before["names"].keys() - now["names"].keys() == set()
    changed = [
        name
        for name, parameters in before["names"].items()
        if parameters is not None and not takes_the_same_calls(parameters, now["names"][name])
    ]
    assert changed == []
    for command, flags in before["commands"].items():
        assert set(flags) <= set(now["commands"][command]), command


def test_a_name_is_exported_only_if_the_reference_was_chosen_to_list_it():
    exported = {f"{m}:{name}" for m in MODULES for name in importlib.import_module(m).__all__}
    assert exported == listed().keys()


def test_a_release_promises_no_internals():
    names = promised()["names"]
    assert "gaze:Case.blind" in names
    assert "gaze:Case.on_image" not in names
    assert "truth_id" not in [name for name, _, _ in names["gaze:Case.__init__"]]
