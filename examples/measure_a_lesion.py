"""Find lesions on a scan, size them in millimetres, and write a page that shows the reading.

python examples/measure_a_lesion.py SCAN MODEL
"""

import sys

from pydantic import BaseModel

import gaze


class Lesion(BaseModel):
    description: str
    box: gaze.Box


class Report(BaseModel):
    lesions: list[Lesion]


scan, model = sys.argv[1:]
result = gaze.analyze_sync(
    scan,
    model=model,
    system="You are a radiologist.",
    user="Box each lesion. Use segment_region to make the boxes tight.",
    schema=Report,
    trace_dir="traces",
)
for lesion, region in zip(result.final_response["lesions"], result.regions, strict=True):
    size = "{:.0f} x {:.0f} mm".format(*region.size_mm) if region.size_mm else "spacing unknown"
    print(f"{lesion['description']}: {size}")
print(gaze.write_report(result.trace.path, out="reading.html"))
