"""Trains SmolVLM-256M on a made-up task that needs a tool, and scores it on unseen cases.

    python perf/training.py FOLDER

Each picture has a ring in one of its quarters, and in the ring a digit made of fine stripes. At the
size that the model is first shown, the stripes average to the background. So it must zoom in on
the ring to read the digit. Run it again to resume: a stage that has finished is skipped.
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
from gaze._util.process import configure_process
from gaze.tools.catalogue import built_in_tools

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
DIGITS = ["2", "4", "5", "7"]
SIDE, SHOWN = 1024, 256
SHRINK = SIDE // SHOWN
CASES = {"taught": 32, "practice": 32, "unseen": 32}
TOOLS = built_in_tools(gaze.ImageProcessingConfig(), search=False)
VIEWER = {
    "max_turns": 2,
    "max_encode_dimension": SHOWN,
    "disabled_tools": [tool.name for tool in TOOLS if tool.name != "zoom"],
}
RECIPE = {
    "fine_tuning_steps": 24,
    "fine_tuning_rate": 1e-3,
    "group_size": 4,
    "learning_rate": 2e-4,
    "save_every": 4,
}


class HiddenDigits(gaze.Benchmark):
    name = "hidden-digits"

    def load(self, data):
        for path in sorted(data.glob("*.png")):
            yield gaze.Case(path.stem, images=[str(path)], answer=truth_of(path)[0])

    def task(self, case):
        schema = {
            "type": "object",
            "properties": {"answer": {"enum": DIGITS}},
            "required": ["answer"],
        }
        return gaze.CaseTask("", "Which digit is in the ring?", schema)


class Teacher:
    """Stands in for a strong model. It is told each case's truth, in order."""

    supports_multipart_tool_content = False

    def __init__(self, folder, profile):
        self.profile = profile
        self._replies = (
            reply for path in sorted(folder.glob("*.png")) for reply in self._episode(path)
        )

    def _episode(self, path):
        digit, centre = truth_of(path)
        arguments = json.dumps({"factor": SHRINK, "center": centre})
        yield "", [{"id": "call_0", "name": "zoom", "arguments": arguments}]
        yield json.dumps({"answer": digit}), None

    async def generate_chat(self, messages, **_):
        return *next(self._replies), gaze.GenerationLog(0, 0, "stop")

    async def aclose(self):
        pass


def truth_of(path):
    """The digit, and the middle of its quarter on the first view."""
    _, digit, x, y = path.stem.split("-")
    return digit, [int(x), int(y)]


def write_cases(folder, count, seed):
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(seed)
    kinds = [(digit, x, y) for x in (64, 192) for y in (64, 192) for digit in DIGITS]
    for number, kind in enumerate(random.permutation(np.arange(count) % len(kinds))):
        digit, *quarter = kinds[kind]
        x, y = (quarter + random.integers(-8, 9, 2)).tolist()
        ground = int(random.integers(90, 130))
        small, mark = Image.new("L", (SHOWN, SHOWN), ground), Image.new("1", (SHOWN, SHOWN))
        ImageDraw.Draw(small).circle((x, y), 40, outline=255, width=4)
        font = ImageFont.load_default(int(random.integers(44, 54)))
        ImageDraw.Draw(mark).text((x, y), digit, 1, font, anchor="mm", stroke_width=1)
        block = np.ones((SHRINK, SHRINK), int)
        stripes = np.resize([-85, 85, 85, -85], SIDE)
        pixels = np.kron(small, block) + np.kron(mark, block) * stripes
        name = f"{seed}{number:03}-{digit}-{quarter[0]}-{quarter[1]}.png"
        Image.fromarray(pixels.astype(np.uint8)).save(folder / name)


def write_model(folder):
    """The published weights, set to read a picture at 256 px, which costs a fifth of 512."""
    source = snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    shutil.copytree(source, folder, dirs_exist_ok=True)
    size = {"longest_edge": SHOWN}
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
        gaze.train(
            HiddenDigits(), trained, steps=steps, on_progress=print, **given, **RECIPE, **VIEWER
        )

    return {
        "prepare": prepare,
        "fine-tune": lambda: train(0),
        "score-fine-tuned": lambda: evaluate("fine-tuned", model=f"hf:{trained}"),
        "grpo": lambda: train(steps),
        "score-grpo": lambda: evaluate("grpo", model=f"hf:{trained}"),
        "score-untrained": lambda: evaluate("untrained", model=base),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=20, help="of GRPO")
    parser.add_argument("--only", action="append", help="run just this stage; repeatable")
    arguments = parser.parse_args()
    configure_process()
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
    for runs in (["untrained", "fine-tuned", "grpo"], ["fine-tuned", "grpo"]):
        subprocess.run([sys.executable, "-m", "gaze", "compare", *runs], cwd=folder, check=True)


if __name__ == "__main__":
    main()
