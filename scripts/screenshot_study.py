"""Make the picture in docs/studies.md: a scripted episode on a made-up BraTS folder."""

import json
import shutil
import tempfile
from pathlib import Path

import nibabel
import numpy as np
from playwright.sync_api import sync_playwright
from scipy import ndimage
from screenshot import PICTURE, QUIET

import gaze

SEQUENCES = {
    "flair": (1.0, 0.3, 2.0),
    "t1": (1.3, 0.3, 0.8),
    "t1ce": (1.3, 0.3, 1.1),
    "t2": (0.8, 2.4, 1.9),
}
"""How bright white matter, fluid and the lesion are, with the cortex at 1.15."""
BOX = [0.56, 0.33, 0.75, 0.56]


def write_study(folder: Path) -> None:
    random = np.random.default_rng(0)
    x, y, z = np.ogrid[-120:120, -120:120, -77:78]
    folds = ndimage.gaussian_filter(random.normal(size=(240, 240, 155)), 3) * 35
    head = np.sqrt((x / 70) ** 2 + (y / 88) ** 2 + (z / 66) ** 2)
    fluid = ((abs(x) - 9) / 6) ** 2 + (y / 30) ** 2 + ((z - 6) / 11) ** 2 < 1
    lesion = (
        np.sqrt(((x - 37) / 19) ** 2 + ((y + 14) / 24) ** 2 + ((z - 8) / 18) ** 2) + folds / 9 < 1
    )
    volumes = {"seg": lesion * 2}
    for name, (white, water, bright) in SEQUENCES.items():
        tissues = [head > 1, lesion, fluid | ((head > 0.85) & (folds > 1)), head + folds / 9 > 0.8]
        values = ndimage.gaussian_filter(np.select(tissues, [0, bright, water, 1.15], white), 1)
        volumes[name] = (head < 1) * (300 * values + random.normal(0, 12, values.shape)).clip(1)
    folder.mkdir(parents=True)
    for name, values in volumes.items():
        image = nibabel.Nifti1Image(values.astype(np.int16), np.diag([-1, -1, 1, 1]))
        nibabel.save(image, folder / f"{folder.name}_{name}.nii")


class Script:
    supports_multipart_tool_content, model_name = False, "scripted"

    def __init__(self) -> None:
        self.calls = iter([("look", {"slice": 85}), ("segment_volume", {"box": BOX})])

    async def generate_chat(self, **_request: object) -> tuple:
        log = gaze.GenerationLog(0, 0, "stop")
        if call := next(self.calls, None):
            return "", [{"id": call[0], "name": call[0], "arguments": call[1]}], log
        box = {"view": len(SEQUENCES), "box": [512 * edge for edge in BOX]}
        finding = {"label": "Tumour", "box": box, "first_slice": 67, "last_slice": 103}
        return json.dumps({"findings": [finding | {"outline": 1, "confidence": 0.9}]}), None, log

    async def aclose(self) -> None:
        pass


def main() -> None:
    picture = PICTURE.with_name("study.png")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        write_study(Path(folder, "BraTS/BraTS_made_up"))
        gaze.evaluate_sync(
            Path(folder, "BraTS"), Path(folder, "run"), adapter=Script(), arm="viewer"
        )
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.goto(next(Path(folder).glob("run/report-pages/*")).as_uri())
        page.screenshot(path=picture)
    print(f"{picture}: {picture.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    main()
