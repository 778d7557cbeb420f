"""The profile of a model that runs in this process, which is known before it is loaded."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from gaze._util.files import read_json_object
from gaze.exceptions import InputError
from gaze.geometry import BoxFormat
from gaze.models.profiles import Profile, profile_for

TRAINED_WITH = "gaze_profile"
"""The key of config.json under which `gaze train` leaves the `PICTURE_FIELDS` that it used."""
PICTURE_FIELDS = ("box_format", "size_multiple", "square_pictures")

_WRITES_XYWH = re.compile(r"smolvlm|smollm|idefics3", re.IGNORECASE)


def embedded_profile(model_name: str) -> Profile:
    """A folder may have any name, so what its files say of its family counts too."""
    base = str(_field(model_name, "adapter_config.json", "base_model_name_or_path") or model_name)
    names = f"{base} {_field(base, 'config.json', 'model_type')}"
    family = profile_for(names)
    profile = Profile(
        name="embedded",
        box_format=BoxFormat.XYWH_PX if _WRITES_XYWH.search(names) else family.box_format,
        size_multiple=family.size_multiple,
        square_pictures=family.square_pictures,
    )
    match _field(base, "config.json", TRAINED_WITH):
        case dict(trained):
            return replace(profile, **{k: v for k, v in trained.items() if k in PICTURE_FIELDS})
    return profile


def _field(folder: str, file: str, name: str) -> Any:
    with suppress(InputError, OSError):  # an id on the hub, or a fault that loading will name
        return read_json_object(Path(folder).expanduser() / file).get(name) or ""
    return ""
