"""Run workers as the actors of a Ray cluster."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self
from urllib.parse import urlsplit

from gaze.core.errors import InputError, import_extra
from gaze.core.util.values import shorten
from gaze.runs.workers.worker import Worker, WorkerLostError, WorkerMessage


@contextmanager
def joined(address: str) -> Iterator[Any]:
    """Yield Ray, connected to a running cluster. A connection that the caller made is left open."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray = import_extra("ray", "ray")
    with ExitStack() as connection:
        if not ray.is_initialized():
            try:
                _check_reachable(address)
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            except (OSError, ValueError, RuntimeError) as error:
                raise InputError(f"Cannot join Ray at {address}: {error}") from None
            connection.callback(ray.shutdown)
        yield ray


def capacity_of(ray: Any, gpus: float) -> int:
    """Return how many workers fit, each with a CPU and its GPUs on one machine."""
    machines = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    needs = {"CPU": 1.0} | ({"GPU": gpus} if gpus else {})
    fit = sum(min(int(has.get(kind, 0) / n) for kind, n in needs.items()) for has in machines)
    if not fit:
        wanted = " and ".join(f"{count:g} {kind}" for kind, count in needs.items())
        raise InputError(f"No machine of the Ray cluster has {wanted} for a worker.")
    return fit


class ActorLink:
    def __init__(self, ray: Any, actor: Any) -> None:
        self._ray, self._actor = ray, actor

    @classmethod
    async def open(cls, ray: Any, gpus: float) -> Self:
        options = {"num_cpus": 1, "num_gpus": gpus, "scheduling_strategy": "SPREAD"}
        return cls(ray, ray.remote(**options)(Worker).remote())

    def send(self, message: WorkerMessage) -> None:
        self._actor.put.remote(message)

    async def receive(self) -> list[WorkerMessage]:
        try:
            return list(await self._actor.take.remote())
        except self._ray.exceptions.RayError as error:
            raise WorkerLostError(f"Ray lost a worker: {shorten(str(error), 600)}") from None

    async def aclose(self) -> None:
        with suppress(self._ray.exceptions.RayError):
            self._ray.kill(self._actor)


def _check_reachable(address: str) -> None:
    """Fail at once where Ray would retry for minutes or, given "local", start a cluster."""
    if address == "auto":
        return
    url = urlsplit(address if "://" in address else f"//{address}")
    if not (url.hostname and url.port):
        raise ValueError("an address is HOST:PORT, ray://HOST:PORT or auto.")
    socket.create_connection((url.hostname, url.port), timeout=10).close()
