"""Trains SmolVLM-256M on a made-up task that needs a tool, and scores it on unseen cases.

    python perf/training.py FOLDER

Each picture has a small digit near its middle. The model is first shown it 4 pixels high, so it
needs a zoom to be sure. Run the script again to resume: a stage that has finished is skipped.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from PIL import Image, ImageDraw, ImageFont

import gaze
from gaze.core.util.process import configure_process
from gaze.viewer.tools.catalogue import built_in_tools

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
DIGITS = ["2", "4", "5", "7"]
SIDE, SHOWN, TILE = 1024, 128, 256
ZOOM = SIDE // SHOWN
CASES = {"taught": 24, "practice": 16, "unseen": 32}
TOOLS = built_in_tools(gaze.ImageProcessingConfig(), search=False)
VIEWER = {
    "max_turns": 2,
    "max_encode_dimension": SHOWN,
    "disabled_tools": [tool.name for tool in TOOLS if tool.name != "zoom"],
}
RECIPE = {
    "fine_tuning_steps": 16,
    "fine_tuning_rate": 5e-4,
    "group_size": 4,
    "learning_rate": 1e-4,
    "save_every": 4,
}


class HiddenDigits(gaze.Benchmark):
    name = "hidden-digits"

    def load(self, data):
        for path in sorted(data.glob("*.png")):
            yield gaze.Case(path.stem, images=[str(path)], answer=digit_of(path))

    def task(self, case):
        schema = {
            "type": "object",
            "properties": {"answer": {"enum": DIGITS}},
            "required": ["answer"],
        }
        return gaze.CaseTask("", "Which digit is in the middle?", schema)


class Teacher:
    """Stands in for a strong model. It is told each case's truth, in order."""

    supports_multipart_tool_content = False

    def __init__(self, folder, profile):
        self.profile = profile
        self._replies = (
            reply for path in sorted(folder.glob("*.png")) for reply in self._episode(path)
        )

    def _episode(self, path):
        yield "", [{"id": "call_0", "name": "zoom", "arguments": json.dumps({"factor": ZOOM})}]
        yield json.dumps({"answer": digit_of(path)}), None

    async def generate_chat(self, messages, **_):
        return *next(self._replies), gaze.GenerationLog(0, 0, "stop")

    async def aclose(self):
        pass


def digit_of(path):
    return path.stem[-1]


def write_cases(folder, count, seed):
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(seed)
    for number, digit in enumerate(random.permutation(np.resize(DIGITS, count)).tolist()):
        picture = Image.new("L", (SIDE, SIDE), int(random.integers(30, 100)))
        place = (SIDE // 2 + random.integers(-20, 21, 2)).tolist()
        font = ImageFont.load_default(int(random.integers(42, 52)))
        ImageDraw.Draw(picture).text(place, digit, 255, font, anchor="mm")
        picture.save(folder / f"{seed}{number:03}-{digit}.png")


def write_model(folder):
    """The published weights, set to read a picture at 256 px instead of 512, for speed."""
    source = snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    shutil.copytree(source, folder, dirs_exist_ok=True)
    size = {"longest_edge": TILE}
    changes = {
        "preprocessor_config.json": {"size": size, "max_image_size": size},
        "processor_config.json": {"image_seq_len": 16},
    }
    for name, change in changes.items():
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | change))


def stages(folder, steps):
    base, trained = f"hf:{folder / 'base'}", folder / "trained"

    def evaluate(run, split="unseen", **model):
        gaze.evaluate_sync(
            HiddenDigits(), folder / run, data=folder / split, concurrency=1, **model, **VIEWER
        )

    def prepare():
        write_model(folder / "base")
        for seed, (split, count) in enumerate(CASES.items()):
            write_cases(folder / split, count, seed)
        teacher = Teacher(folder / "taught", gaze.HuggingFaceVLMAdapter(folder / "base").profile)
        evaluate("teacher", "taught", adapter=teacher)

    def train(steps):
        given = {"model": base, "from_run": folder / "teacher", "data": folder / "practice"}
        given |= {"steps": steps, "on_progress": print, **RECIPE, **VIEWER}
        try:
            gaze.train(HiddenDigits(), trained, **given)
        except gaze.GazeError as error:
            if "never varied" not in str(error):  # that is a result, and the model is saved
                raise
            print(error)

    return {
        "prepare": prepare,
        "fine-tune": lambda: train(0),
        "score-fine-tuned": lambda: evaluate("fine-tuned", model=f"hf:{trained}"),
        "score-blank": lambda: evaluate("blank", model=f"hf:{trained}", arm="blank-tools"),
        "grpo": lambda: train(steps),
        "score-grpo": lambda: evaluate("grpo", model=f"hf:{trained}"),
        "score-untrained": lambda: evaluate("untrained", model=base),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=12, help="of GRPO")
    parser.add_argument("--only", action="append", help="run just this stage; repeatable")
    arguments = parser.parse_args()
    configure_process()
    gaze.set_config(gaze.GazeConfig(image=gaze.ImageProcessingConfig(max_zoom_factor=ZOOM)))
    folder = arguments.folder.absolute()
    for name, stage in stages(folder, arguments.steps).items():
        if name not in (arguments.only or [name]):
            continue
        if not (record := folder / f"{name}.txt").exists():
            cpu, wall = time.process_time(), time.monotonic()
            stage()
            cpu, wall = time.process_time() - cpu, time.monotonic() - wall
            record.write_text(f"{name}: {cpu:.0f} s of CPU in {wall:.0f} s")
        print(record.read_text(), flush=True)
    if arguments.only:
        return
    for runs in (["untrained", "fine-tuned"], ["fine-tuned", "grpo"], ["fine-tuned", "blank"]):
        subprocess.run([sys.executable, "-m", "gaze", "compare", *runs], cwd=folder, check=True)


if __name__ == "__main__":
    main()
