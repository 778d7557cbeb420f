"""As a library GAZE leaves the process alone. Its own processes are configured for speed."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from dicoms import write_dicom

AS_A_LIBRARY = """
import csv, os, warnings
import aiohttp.web, cv2, pydicom, scipy.special  # these filter their own warnings

def settings():
    return cv2.getNumThreads(), list(warnings.filters), csv.field_size_limit(), dict(os.environ)

cv2.setNumThreads(3)
before = settings()

import gaze
from gaze.datasets import find_benchmark
from gaze.cli import main
from support import DONE, Call, Scripted

for name in gaze.__all__:
    getattr(gaze, name)
result = gaze.analyze_sync("scan.dcm", adapter=Scripted(Call("zoom", factor=2), DONE))
assert result.tool_call_count == 1
summary = gaze.score("cases.csv", predictions="predictions.csv")
assert summary["metrics"]["accuracy"]["value"] == 1, summary
benchmark, file = find_benchmark("cases.csv")
assert len(benchmark.load(file)[0].question) == 200_000
assert settings() == before
"""


def run(program, folder):
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENCV")}
    env["PYTHONPATH"] += os.pathsep + str(Path(__file__).parent)
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_importing_analysing_and_scoring_change_no_setting(tmp_path):
    write_dicom(tmp_path / "scan.dcm", np.arange(4096, dtype=np.uint16).reshape(64, 64))
    (tmp_path / "cases.csv").write_text(f"id,question,answer\n1,{'x' * 200_000},yes\n")
    (tmp_path / "predictions.csv").write_text("id,answer\n1,yes\n")
    run(AS_A_LIBRARY, tmp_path)


def test_the_command_and_its_workers_give_opencv_one_thread(tmp_path):
    command = "import gaze.cli, sys; sys.argv[1:] = ['--version']\nwith suppress(SystemExit): "
    for start in (command + "gaze.cli.main()", "from gaze.runs.workers.worker import *; Worker()"):
        program = f"from contextlib import suppress\n{start}\nimport cv2\n"
        assert run(program + "print(cv2.getNumThreads())", tmp_path).split()[-1] == "1"
