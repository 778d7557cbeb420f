"""Two Ray nodes, one of which is killed during a run. test_workers.py starts this."""

import asyncio
import fcntl
import json
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

from oracles import better_with_tools, write_cases
from support import serve, spawn_gaze

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def bring_up_loopback_alone():
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", IFF_UP))


def evaluate(server, out, *more):
    model = ("--model", "m", "--base-url", server.url)
    return spawn_gaze("eval", "cases.jsonl", "--out", out, *model, "--json", *more)


def lose_a_node_midway(cluster, node):
    waiting, both_busy, hung_up, killed = [], Event(), Event(), Event()

    async def model(request):
        if len(server.requests) > 10 and not killed.is_set():
            waiting.append(request)
            if len(waiting) == 4:  # two for each worker
                both_busy.set()
            try:
                await asyncio.to_thread(killed.wait)
            except asyncio.CancelledError:
                hung_up.set()
                raise
        return better_with_tools(request)

    with serve(model) as server, ThreadPoolExecutor() as pool:
        run = pool.submit(evaluate, server, "cluster", "--ray", cluster.address, "--concurrency", 4)
        try:
            assert both_busy.wait(200), run.result().stderr
            cluster.remove_node(node, allow_graceful=False)
            assert hung_up.wait(100)  # a worker outlives its node by a moment
        finally:
            killed.set()
        assert run.result().returncode == 0, run.result().stderr
        return {"cluster": json.loads(run.result().stdout), "requests": len(server.requests)}


def main():
    bring_up_loopback_alone()
    from ray.cluster_utils import Cluster

    write_cases(Path.cwd(), 24)
    small = {"num_cpus": 1, "object_store_memory": 100 * 2**20}
    cluster = Cluster(initialize_head=True, head_node_args={**small, "include_dashboard": False})
    try:
        found = lose_a_node_midway(cluster, cluster.add_node(**small))
        with serve(better_with_tools) as server:
            found["local"] = json.loads(evaluate(server, "local").stdout)
            gpus = ("--ray", cluster.address, "--gpus-per-worker", 2)
            found["without_gpus"] = evaluate(server, "none", *gpus).stderr
            found["without_a_cluster"] = evaluate(server, "none", "--ray", "127.0.0.1:9").stderr
            found["without_an_address"] = evaluate(server, "none", "--ray", "local").stderr
    finally:
        cluster.shutdown()
    Path("found.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main()
