"""The one episode that every harness plays, and the loop that times it.

A client is started with a server's URL and an image. For each number on its standard input it
plays that many episodes, and prints the CPU milliseconds that one took, over all its threads.
"""

import asyncio
import shutil
import sys
import tempfile
import time
from contextlib import contextmanager

CALLS = [
    ("zoom", {"factor": 2.0}),
    ("crop", {"box": [0.25, 0.25, 0.75, 0.75]}),
    ("window_level", {"center": 110, "width": 200}),
    ("adjust_contrast", {"factor": 1.5}),
    ("detect_edges", {"method": "sobel"}),
    ("adaptive_equalize", {}),
    ("symmetry_diff", {}),
    ("threshold", {"lower": 30, "upper": 220}),
    ("denoise", {"sigma": 1.0}),
    ("get_intensity_stats", {}),
    ("reset", {}),
    ("annotate_region", {"box": [0.3, 0.3, 0.6, 0.6]}),
]
TURNS = len(CALLS) + 2
SYSTEM, USER = "You are a radiologist.", "Report this slice."
ANSWER = {"finding": "A mass.", "confidence": 0.8, "continue": False}
SCHEMA = {
    "type": "object",
    "properties": {
        "finding": {"type": "string"},
        "confidence": {"type": "number"},
        "continue": {"type": "boolean"},
    },
    "required": ["finding", "confidence", "continue"],
    "additionalProperties": False,
}


@contextmanager
def copies_of(image, count):
    with tempfile.TemporaryDirectory() as folder:
        yield [str(shutil.copy(image, f"{folder}/{n}.png")) for n in range(count)]


def time_rounds(play):
    """`await play(images)` returns the finding of an episode on each.

    Every episode has a copy of the image to itself, so that no cache spares it the decoding.
    """
    with asyncio.Runner() as runner:
        for count in map(int, sys.stdin):
            with copies_of(sys.argv[2], count) as images:
                began = time.process_time()
                findings = runner.run(play(images))
                spent = time.process_time() - began
            assert findings == [ANSWER["finding"]] * count, findings
            print("ms", 1000 * spent / count, flush=True)
