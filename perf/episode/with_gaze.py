"""One program for GAZE and for gaze-vlm. Only GAZE can write a trace, and here it does."""

import sys
import tempfile
from inspect import signature
from pathlib import Path

import gaze
from episode.script import SCHEMA, SYSTEM, TURNS, USER, time_rounds

try:
    from gaze.core.util.process import configure_process
except ModuleNotFoundError:  # gaze-vlm has no such settings, and 0.1.0 makes them on import

    def configure_process():
        pass


def make_processor(url, traces, **server):
    traced = "trace_dir" in signature(gaze.AgenticProcessorBase).parameters
    wrapped = {"name": "report", "strict": True, "schema": SCHEMA}
    return gaze.SimpleProcessor(
        system_prompt=SYSTEM,
        user_message=USER,
        response_schema={"type": "json_schema", "json_schema": wrapped},
        max_turns=TURNS,
        adapter=gaze.OpenAIAdapter("scripted", base_url=url if traced else None, **server),
        **{"trace_dir": traces} if traced else {},
    )


async def play(images):
    results = [await processor.analyze(Path(image)) for image in images]
    assert all(each.success for turn in results[0].turns for each in turn.tool_results)
    return [result.final_response["finding"] for result in results]


if __name__ == "__main__":
    configure_process()
    with tempfile.TemporaryDirectory() as folder:
        api = {"api": sys.argv[3]} if sys.argv[3:] else {}
        processor = make_processor(sys.argv[1], folder, **api)
        time_rounds(play)
