"""The time to write the report of a made-up run of NOVA's size, and to open it in Chromium."""

import json
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from playwright.sync_api import sync_playwright

import gaze
from gaze.core.util.process import configure_process

CASES = 906
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
CALLS = [("zoom", {"factor": 2}), ("adaptive_equalize", {}), ("invert", {})]


class Script:
    """Three tool calls, then an answer that is right half the time."""

    supports_multipart_tool_content = False

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)

    async def generate_chat(self, messages: list[dict], **_request: object) -> tuple:
        turn = sum(message["role"] == "assistant" for message in messages)
        log = gaze.GenerationLog(1000, 100, "stop", "Some reasoning. " * 30)
        if turn < len(CALLS):
            name, arguments = CALLS[turn]
            return "", [{"id": f"call_{turn}", "name": name, "arguments": arguments}], log
        box = {"view": 0, "box": [100, 100, int(self.random.integers(110, 300)), 200]}
        answer = {
            "diagnoses": [str(self.random.choice(["glioma", "abscess"]))],
            "findings": [{"label": "mass", "box": box, "confidence": 0.8}],
            "confidence": 0.5,
        }
        return json.dumps(answer), None, log

    async def aclose(self) -> None:
        pass


def evaluate(folder: Path) -> None:
    noise = np.random.default_rng(0).integers(0, 256, (128, 128), np.uint8)
    cv2.imwrite(str(folder / "scan.png"), cv2.resize(noise, (480, 480)))
    rows = (f'{n},scan.png,"[[100, 100, 200, 200]]",glioma\n' for n in range(CASES))
    (folder / "cases.csv").write_text("id,image,boxes,diagnosis\n" + "".join(rows))
    for seed, name in enumerate("ab"):
        gaze.evaluate_sync(folder / "cases.csv", folder / name, adapter=Script(seed))


def write(folder: Path) -> None:
    write_report = gaze.write_report
    for title, runs in ("a run", "a"), ("the same again", "a"), ("two runs", "ab"):
        began = time.perf_counter()
        write_report(*(folder / run for run in runs), out=folder / f"{runs}.html")
        print(f"write {title}: {time.perf_counter() - began:.1f} s")
    unit = 1 if sys.platform == "darwin" else 1024
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6:.0f} MB")
    for name in "a/traces", "a-pages":
        print(f"{name}: {sum(p.stat().st_size for p in (folder / name).iterdir()) / 1e6:.0f} MB")


def visit(folder: Path) -> None:
    """From the request for a page to its first frame after loading, in a new tab each time."""
    pages = folder / "a.html", folder / "ab.html", next((folder / "a-pages").iterdir())
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        for title, path in zip(("a run", "two runs", "an episode"), pages, strict=True):
            times = []
            for _ in range(5):
                tab, began = browser.new_page(), time.perf_counter()
                tab.goto(path.as_uri())
                tab.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
                times.append(time.perf_counter() - began)
                tab.close()
            middle, size = statistics.median(times), path.stat().st_size / 1000
            print(
                f"open {title} ({size:.0f} kB): {middle:.2f} s median, {max(times):.2f} s at worst"
            )


if __name__ == "__main__":
    configure_process()
    steps = {step.__name__: step for step in (evaluate, write, visit)}
    if sys.argv[1:]:
        steps[sys.argv[1]](Path(sys.argv[2]))
    else:  # each step has a process of its own, so that its peak memory is its own
        with tempfile.TemporaryDirectory() as folder:
            for step in steps:
                subprocess.run([sys.executable, __file__, step, folder], check=True)
