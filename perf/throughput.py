"""Episodes a second against a server that takes a second a reply, and the event loop's delays."""

import asyncio
import tempfile
import time

import numpy as np
from episode import server
from episode.script import CALLS, copies_of
from episode.slices import SIZES, at_size, parser_with_image
from episode.with_gaze import make_processor

from gaze.core.util.process import configure_process

LATENCY, TICK, EPISODES_EACH = 1.0, 0.01, 3


async def watch(delays):
    while True:
        began = time.perf_counter()
        await asyncio.sleep(TICK)
        delays.append(time.perf_counter() - began - TICK)


async def measure(url, size, copies, traces):
    async def read_several():
        for _ in range(EPISODES_EACH):
            await processor.analyze(copies.pop())

    in_flight = len(copies) // EPISODES_EACH
    async with make_processor(url, traces) as processor:
        delays = []
        watcher, began = asyncio.create_task(watch(delays)), time.perf_counter()
        cpu = time.process_time()
        await asyncio.gather(*(read_several() for _ in range(in_flight)))
        seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
        watcher.cancel()
    ideal = EPISODES_EACH * (len(CALLS) + 1) * LATENCY
    middle, late, worst = np.percentile(delays, (50, 99, 100)) * 1000
    print(
        f"{size} px, {in_flight} in flight: {in_flight * EPISODES_EACH / seconds:.1f} "
        f"episodes/s, {ideal / seconds:.0%} of ideal; the loop was late by {middle:.1f} ms at the "
        f"median, {late:.0f} ms at the 99th percentile and {worst:.0f} ms at worst; "
        f"{1000 * cpu / in_flight / EPISODES_EACH:.0f} ms of CPU each, {cpu / seconds:.2f} cores"
    )


def main():
    parser = parser_with_image(__doc__)
    parser.add_argument("--in-flight", type=int, nargs="+", default=[25, 64, 256])
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    options = parser.parse_args()
    with server.running(LATENCY) as url, tempfile.TemporaryDirectory() as folder:
        for size in options.sizes:
            image = at_size(options.image, size, folder)
            for in_flight in options.in_flight:
                with copies_of(image, in_flight * EPISODES_EACH) as copies:
                    asyncio.run(measure(url, size, copies, folder))


if __name__ == "__main__":
    configure_process()
    main()
