"""Cases with one bright lesion, and scripted policies that look for it."""

import json

from PIL import Image
from support import Call, blob, bright_box, pictures_in


def lesion_of(number):
    left, top = 60 + number % 50, 40 + number // 50 * 3
    return [left, top, left + 60, top + 50]


def write_lesions(folder, count=2, field="boxes"):
    rows = []
    for number in range(count):
        box = lesion_of(number)
        Image.fromarray(blob(box=box)).save(folder / f"{number}.png")
        truth = [box] if field == "boxes" else box
        rows.append({"id": f"case-{number}", "image": f"{number}.png", field: truth})
    (folder / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "cases.jsonl"


def seen_box(request):
    """The bright rectangle as it lies on the last picture."""
    pictures = pictures_in(request)
    return {"view": len(pictures) - 1, "box": bright_box(pictures[-1][1])}


def findings(*boxes):
    return {"findings": [{"label": "lesion", "box": box, "confidence": 0.9} for box in boxes]}


CROP = Call("crop", box=[0.1, 0.1, 0.7, 0.7])
LOOKS = (CROP, lambda request: findings(seen_box(request)))
MISSES = (CROP, findings({"view": 0, "box": [250, 150, 290, 190]}))


def right_only_on_the_first_case(request):
    return LOOKS[1](request) if pictures_in(request)[0][1][45, 60] > 125 else MISSES[1]
