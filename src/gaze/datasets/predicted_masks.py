"""This module reads a folder of predicted masks, in which each file is named after its case."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from gaze.core.errors import InputError
from gaze.scoring.case import Case
from gaze.scoring.prediction import Prediction

_log = logging.getLogger(__name__)

_SUFFIX = re.compile(r"(\.seg)?\.(nii(\.gz)?|nrrd|nhdr|mha|mhd|png|tiff?|dcm)$", re.IGNORECASE)
_ENDING = re.compile(r"[-_](seg|mask|msk|pred|prediction)$", re.IGNORECASE)


def read_mask_folder(folder: Path, cases: Sequence[Case]) -> dict[str, Prediction]:
    known, found, strays = {case.id for case in cases}, dict[str, Path](), []
    for path in sorted(each for each in folder.glob("[!.]*") if _SUFFIX.search(each.name)):
        stem = _SUFFIX.sub("", path.name)
        # `gaze export` percent-encodes the characters that a file's name cannot hold.
        name = next((n for n in (stem, unquote(stem)) if n in known), _ENDING.sub("", stem))
        if name not in known:
            strays.append(path.name)
        elif found.setdefault(name, path) != path:
            raise InputError(f"{folder} has two masks for {name}: {found[name].name}, {path.name}.")
    if not found:
        raise InputError(f"{folder} has no mask named after a case, such as {cases[0].id}.nii.gz.")
    if strays:
        message = "%s: left out %d file(s) that are not named after a case. The first is %s."
        _log.warning(message, folder, len(strays), strays[0])
    return {name: Prediction(raw={}, mask=str(path.absolute())) for name, path in found.items()}
