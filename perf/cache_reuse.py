"""A 6-turn episode of the embedded model on the demo's CT, with and without its attention cache."""

import time
from importlib.resources import files

import gaze
from gaze.agent.processor import default_task
from gaze.core.util.process import configure_process

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
SCAN = str(files("pydicom") / "data/test_files/J2K_pixelrep_mismatch.dcm")


def episode(adapter, turns):
    began = time.perf_counter()
    limits = {"max_turns": turns, "min_tool_calls": turns - 1}
    trace = gaze.analyze_sync(SCAN, schema=default_task.SCHEMA, adapter=adapter, **limits).trace
    replies = [
        (each["text"], [c["arguments"] for c in each["calls"]]) for each in trace.of_type("reply")
    ]
    return time.perf_counter() - began, len(trace.views), replies


if __name__ == "__main__":
    configure_process()
    afresh = gaze.HuggingFaceVLMAdapter(MODEL, reuse_cache=False)
    episode(afresh, 1)  # loads the weights, which both adapters share
    slow, _, expected = episode(afresh, 6)
    fast, pictures, replies = episode(gaze.HuggingFaceVLMAdapter(MODEL), 6)
    print(
        f"{len(replies)} turns, {pictures} pictures: {fast:.0f} s with reuse, {slow:.0f} s without"
    )
    print("The replies are the same." if replies == expected else "The replies differ.")
