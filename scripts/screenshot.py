"""Make the README's picture: the page of a scripted episode on the demo's head CT."""

import json
import shutil
import tempfile
from importlib.resources import files
from pathlib import Path

from playwright.sync_api import sync_playwright

import gaze
from gaze.agent.processor import default_task

PICTURE = Path(__file__).resolve().parents[1] / "docs/images/episode.png"
SCAN = Path(str(files("pydicom") / "data/test_files/J2K_pixelrep_mismatch.dcm"))
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

CALLS = [
    ("The skull base is saturated. A bone window first.", "look", {"window": "bone"}),
    (
        "Now the posterior fossa. I will enlarge the brainstem and the cerebellum in a narrow "
        "window, and look for the fourth ventricle in the midline.",
        "look",
        {"box": [130, 190, 370, 430], "window": "posterior_fossa"},
    ),
    ("Its width, side to side.", "measure", {"point1": [0.40, 0.57], "point2": [0.62, 0.57]}),
]
ANSWER = {
    "caption": "Axial CT of the head, at the level of the pons and the petrous bones.",
    "diagnoses": ["None offered: this episode is scripted"],
    "findings": [
        {
            "label": "Fourth ventricle",
            "box": {"view": 0, "box": [224, 313, 281, 339]},
            "confidence": 0.8,
        }
    ],
    "confidence": 0.5,
}


class Script:
    supports_multipart_tool_content = False

    def __init__(self) -> None:
        self.calls = iter(CALLS)

    async def generate_chat(self, **_request: object) -> tuple:
        if (call := next(self.calls, None)) is None:
            return json.dumps(ANSWER), None, gaze.GenerationLog(0, 0, "stop")
        reasoning, name, arguments = call
        calls = [{"id": reasoning[:8], "name": name, "arguments": json.dumps(arguments)}]
        return "", calls, gaze.GenerationLog(0, 0, "tool_calls", reasoning)

    async def aclose(self) -> None:
        pass


def main() -> None:
    task = {"system": default_task.SYSTEM, "user": default_task.PROMPT, "toolset": "viewer"}
    result = gaze.analyze_sync(
        SCAN, **task, schema=default_task.SCHEMA, model="scripted", adapter=Script()
    )
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report = gaze.write_report(result.trace, out=Path(folder, "episode.html"))
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1440, "height": 1130})
        page.goto(f"{report.as_uri()}#step-3")
        page.screenshot(path=PICTURE)
    print(f"{PICTURE}: {PICTURE.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    main()
