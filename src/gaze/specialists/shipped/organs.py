"""This runs TotalSegmentator, which outlines the organs of a CT.

It runs as a program of its own, because it changes the environment and torch's threads, and starts
processes. That program gets a settings file of its own too, in which usage statistics are off.
"""

import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from nibabel.nifti1 import Nifti1Image

from gaze.core.errors import InputError, ToolExecutionError, import_extra
from gaze.core.util.values import dumps
from gaze.specialists.protocol import Opinion, Slices
from gaze.specialists.shipped.common import as_nifti, from_nifti, masks_in

_MODES = {"fast": ["--fast"], "fastest": ["--fastest"], "full": []}
_SETTINGS = {
    "send_usage_stats": False,
    "prediction_counter": 0,
    "statistics_disclaimer_shown": True,
}


class TotalSegmentator:
    """Outline the organs, bones, muscles and vessels of a CT, and give their volumes. An organ
    that the scan cuts off has only a part of its volume."""

    name, reads = "totalsegmentator", "CT"

    def __init__(self, mode: str = "fast") -> None:
        if mode not in _MODES:
            raise InputError(f"TotalSegmentator's mode is {' or '.join(_MODES)}, not {mode!r}.")
        library = import_extra("totalsegmentator.python_api", "totalsegmentator")
        task = library.get_task_config("total", mode == "fast", mode == "fastest", quiet=True)
        for number in np.atleast_1d(task["task_id"]).tolist():
            library.download_pretrained_weights(number)
        self._weights = import_extra("totalsegmentator.config", self.name).get_weights_dir()
        self._names, self._flags = library.class_map["total"], _MODES[mode]
        self.revision = f"{version('TotalSegmentator')}-{mode}"

    def run(self, stack: Slices) -> Opinion:
        if not stack.grid.in_patient or stack.shape[0] == 1:
            return Opinion(declined="it needs a volume whose file says how it lies in the patient")
        with TemporaryDirectory() as folder:
            scan, organs = Path(folder, "scan.nii"), Path(folder, "organs.nii")
            as_nifti(stack).to_filename(scan)
            Path(folder, "config.json").write_bytes(dumps(_SETTINGS))
            places = {"TOTALSEG_HOME_DIR": folder, "TOTALSEG_WEIGHTS_PATH": str(self._weights)}
            program = [sys.executable, "-m", "totalsegmentator.bin.TotalSegmentator"]
            flags = ["-i", str(scan), "-o", str(organs), "--ml", "--quiet", *self._flags]
            done = subprocess.run(program + flags, env=os.environ | places, capture_output=True)
            if done.returncode:
                said = done.stderr.decode(errors="replace").strip()[-300:]
                raise ToolExecutionError(f"TotalSegmentator ended with {done.returncode}: {said}")
            numbers = np.asarray(Nifti1Image.from_filename(organs, mmap=False).dataobj, np.uint8)
        return Opinion(anatomy=masks_in(from_nifti(numbers, stack), self._names, stack))
