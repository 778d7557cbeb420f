"""Scripted models that know the truth. They prove the scoring, not any model's skill."""

import json

import numpy as np
from PIL import Image
from support import Call, blob, pictures_in, text_in, tool_names, turn_of


def report(diagnosis, view, box):
    finding = {"label": "lesion", "box": {"view": view, "box": box}, "confidence": 0.9}
    return {"diagnoses": [diagnosis], "findings": [finding], "confidence": 0.9}


class BrainOracle:
    """Recognises a brain_mri slice, zooms, crops, and boxes the tumour on the crop."""

    def __init__(self, folder):
        self.cases = [
            json.loads(line) for line in (folder / "cases.jsonl").read_text().splitlines()
        ]
        pixels = (Image.open(folder / case["image"]).convert("L") for case in self.cases)
        self.thumbnails = np.array([np.asarray(each)[::8, ::8] for each in pixels], float)

    def case_in(self, request):
        scan = pictures_in({"messages": request["messages"][:2]})[0][1]
        return self.cases[np.abs(self.thumbnails - scan[::8, ::8]).sum(axis=(1, 2)).argmin()]

    def __call__(self, request):
        case = self.case_in(request)
        x1, y1, x2, y2 = case["boxes"][0]
        crop = np.clip([x1 - 30, y1 - 20, x2 + 10, y2 + 40], 0, 512)
        if turn_of(request) == 0:
            return [Call("zoom", factor=2), Call("crop", box=(2 * crop).tolist())]
        height, width = pictures_in(request)[-1][1].shape
        scale = np.tile([width, height] / (crop[2:] - crop[:2]), 2)
        box = (case["boxes"][0] - np.tile(crop[:2], 2)) * scale
        return report(case["diagnosis"], 2, box.round().tolist())


def write_cases(folder, count=12):
    """Made-up cases, whose history holds their number. The first two have a rare diagnosis."""
    Image.fromarray(blob()).save(folder / "scan.png")
    rows = [
        {
            "id": f"c{number}",
            "image": "scan.png",
            "history": f"patient number {number}.",
            "boxes": [[60, 40, 120, 90]],
            "diagnosis": diagnosis_of(number),
        }
        for number in range(count)
    ]
    (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder / "cases.jsonl"


def diagnosis_of(number):
    return "chordoma" if number < 2 else "glioma"


def number_in(request):
    return int(text_in(request["messages"][1]).partition("patient number ")[2].partition(".")[0])


def better_with_tools(request):
    """Right on every case when it has tools; without them, right on every third."""
    number, has_tools = number_in(request), bool(tool_names(request)) or turn_of(request) > 0
    if has_tools and turn_of(request) == 0:
        return Call("invert")
    if has_tools or number % 3 == 0:
        return report(diagnosis_of(number), 0, [60, 40, 120, 90])
    return report("abscess", 0, [200, 120, 260, 180])
