"""A small run to report on, with markup in a case's id and in the model's replies."""

import json
import re

from PIL import Image
from support import Call, Scripted, blob, text_in, turn_of

import gaze

ATTACK = "</script><script>alert(1)</script>\"'><img src=x onerror=alert(2)><!--"
TRUE_BOX = [60, 40, 120, 90]
CASES = [ATTACK, *(f"case {number}" for number in range(1, 12))]
DIAGNOSES = ["ependymoma"] * 2 + ["glioma"] * 10


def write_cases(folder):
    Image.fromarray(blob()).save(folder / "scan.png")
    same = {"image": "scan.png", "boxes": [TRUE_BOX]}
    lines = (
        json.dumps({"id": name, "history": f"Bed {bed}.", "diagnosis": DIAGNOSES[bed], **same})
        for bed, name in enumerate(CASES)
    )
    (folder / "cases.jsonl").write_text("\n".join(lines))
    return folder / "cases.jsonl"


def reader(wrong=(), mute=()):
    """Looks once, and is right about every case but those named."""

    def reply(request):
        bed = int(re.search(r"Bed (\d+)", text_in(request["messages"][1]))[1])
        if turn_of(request) == 0:
            return Call("invert")
        if bed in mute:
            return ATTACK
        name, box = (ATTACK, [200, 100, 250, 150]) if bed in wrong else (DIAGNOSES[bed], TRUE_BOX)
        finding = {"label": ATTACK, "box": box, "confidence": 0.9}
        return {"diagnoses": [name], "findings": [finding], "confidence": 0.8}

    return reply


def make_run(folder, name, temperature=0.0, **faults):
    model = Scripted(reader(**faults))
    options = {"adapter": model, "max_turns": 2, "temperature": temperature}
    gaze.evaluate_sync(write_cases(folder), folder / name, **options)
    return folder / name
