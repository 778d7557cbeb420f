"""A task that is not medical, with a tool of its own: find the broken track on a drawn board.

python examples/inspect_a_circuit_board.py MODEL
"""

import sys

from PIL import Image, ImageDraw
from pydantic import BaseModel

import gaze
from gaze.utils import compute_iou

BREAK = (1310, 592, 1326, 608)


class Fault(BaseModel):
    net: str
    box: gaze.Box


def net_name(track: int) -> str:
    """Look up the signal that a track carries.

    Args:
        track: Its position, counting from 1 at the top.
    """
    return ["VCC", "CLK", "DATA", "RESET", "GND"][track - 1]


board = Image.new("RGB", (2000, 1200), "darkgreen")
pen = ImageDraw.Draw(board)
for y in range(200, 1200, 200):
    pen.line((100, y, 1900, y), "goldenrod", width=16)
pen.rectangle(BREAK, "darkgreen")

result = gaze.analyze_sync(
    board,
    model=sys.argv[1],
    system="You inspect circuit boards.",
    user="One track is broken. Zoom in, box the break, and name its net.",
    schema=Fault,
    tools=[net_name],
)
fault = result.final_response
print(f"{fault['net']} at {fault['box']}, with an IoU of {compute_iou(fault['box'], BREAK):.2f}")
