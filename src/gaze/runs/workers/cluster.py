"""Run workers as the actors of a Ray cluster."""

from __future__ import annotations

import logging
import os
import socket
from contextlib import suppress
from typing import Any, Self
from urllib.parse import urlsplit

from gaze.core.errors import InputError, import_extra
from gaze.core.util.values import shorten
from gaze.runs.workers.messages import WorkerLostError, WorkerMessage
from gaze.runs.workers.worker import Worker


class Cluster:
    """A connection to a running cluster. One that the caller has made already is left open."""

    def __init__(self, address: str, gpus_per_worker: float) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        self._address, self._gpus = address, gpus_per_worker
        self._ray = import_extra("ray", "ray")
        self._borrowed = self._ray.is_initialized()

    def __enter__(self) -> Self:
        if not self._borrowed:
            try:
                _check_reachable(self._address)
                self._ray.init(self._address, logging_level=logging.ERROR, log_to_driver=False)
            except (OSError, ValueError, RuntimeError) as error:
                raise InputError(f"Cannot join Ray at {self._address}: {error}") from None
        return self

    def __exit__(self, *_exception: object) -> None:
        if not self._borrowed:
            self._ray.shutdown()

    def capacity(self) -> int:
        """Return how many workers fit, each with a CPU and its GPUs on one machine."""
        machines = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        needs = {"CPU": 1.0} | ({"GPU": self._gpus} if self._gpus else {})
        fit = sum(min(int(has.get(kind, 0) / n) for kind, n in needs.items()) for has in machines)
        if not fit:
            wanted = " and ".join(f"{count:g} {kind}" for kind, count in needs.items())
            raise InputError(f"No machine of the Ray cluster has {wanted} for a worker.")
        return fit

    async def connect(self) -> ActorLink:
        options = {"num_cpus": 1, "num_gpus": self._gpus, "scheduling_strategy": "SPREAD"}
        return ActorLink(self._ray, self._ray.remote(**options)(Worker).remote())


class ActorLink:
    def __init__(self, ray: Any, actor: Any) -> None:
        self._ray, self._actor = ray, actor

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
