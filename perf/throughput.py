"""Episodes a second against a server that takes a second a reply, and the event loop's delays."""

import asyncio
import tempfile
import time

import numpy as np
from episode import server
from episode.script import CALLS
from episode.slices import SIZES, at_size, parser_with_image
from episode.with_gaze import make_processor

from gaze._util.process import configure_process

LATENCY, TICK, EPISODES_EACH = 1.0, 0.01, 3


async def watch(delays):
    while True:
        began = time.perf_counter()
        await asyncio.sleep(TICK)
        delays.append(time.perf_counter() - began - TICK)


async def measure(url, image, in_flight, traces):
    async def read_several():
        for _ in range(EPISODES_EACH):
            await processor.analyze(image)

    async with make_processor(url, traces) as processor:
        delays = []
        watcher, began = asyncio.create_task(watch(delays)), time.perf_counter()
        await asyncio.gather(*(read_several() for _ in range(in_flight)))
        seconds = time.perf_counter() - began
        watcher.cancel()
    ideal = EPISODES_EACH * (len(CALLS) + 1) * LATENCY
    middle, late, worst = np.percentile(delays, (50, 99, 100)) * 1000
    print(
        f"{image.stem} px, {in_flight} in flight: {in_flight * EPISODES_EACH / seconds:.1f} "
        f"episodes/s, {ideal / seconds:.0%} of ideal; the loop was late by {middle:.1f} ms at the "
        f"median, {late:.0f} ms at the 99th percentile and {worst:.0f} ms at worst"
    )


def main():
    options = parser_with_image(__doc__).parse_args()
    with server.running(LATENCY) as url, tempfile.TemporaryDirectory() as folder:
        for size in SIZES:
            for in_flight in (64, 256):
                asyncio.run(measure(url, at_size(options.image, size, folder), in_flight, folder))


if __name__ == "__main__":
    configure_process()
    main()
