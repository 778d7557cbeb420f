"""This module finds the profile of a model that runs in this process, without loading it."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from gaze.core.errors import InputError
from gaze.core.geometry import BoxFormat
from gaze.core.util.data_files import read_data
from gaze.core.util.files import read_json_object
from gaze.models.profiles import Profile, profile_for

FAMILIES = read_data(__file__, "families.toml")
TRAINED_WITH = "gaze_profile"
"""`gaze train` leaves the `PICTURE_FIELDS` that it used under this key of config.json."""
PICTURE_FIELDS = ("box_format", "size_multiple", "square_pictures")


def embedded_profile(model_name: str) -> Profile:
    """Return a model's profile. A folder may have any name, so its files are consulted too."""
    base = str(_field(model_name, "adapter_config.json", "base_model_name_or_path") or model_name)
    names = f"{base} {_field(base, 'config.json', 'model_type')}"
    family = profile_for(names)
    fields = {name: getattr(family, name) for name in PICTURE_FIELDS}
    if re.search(FAMILIES["writes_xywh"], names, re.IGNORECASE):
        fields["box_format"] = BoxFormat.XYWH_PX
    if isinstance(trained := _field(base, "config.json", TRAINED_WITH), dict):
        fields |= {name: trained[name] for name in PICTURE_FIELDS if name in trained}
    return Profile(name="embedded", **fields)


def _field(folder: str, file: str, name: str) -> Any:
    with suppress(InputError, OSError):  # a hub id has no files, and loading reports bad ones
        return read_json_object(Path(folder).expanduser() / file).get(name) or ""
    return ""
