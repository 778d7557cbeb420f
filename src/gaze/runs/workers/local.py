"""Workers as child processes, which trade pickles with the driver over their standard streams."""

import asyncio
import os
import pickle
import sys
import threading
import traceback
from contextlib import suppress
from typing import BinaryIO, Self

import cloudpickle

from gaze.runs.workers.messages import WorkerLostError, WorkerMessage
from gaze.runs.workers.worker import Worker

_HEADER = 8


class ProcessLink:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self._process, self._writer, self._reader = process, process.stdin, process.stdout

    @classmethod
    async def open(cls, workers: int) -> Self:
        threads = str(max(1, (os.cpu_count() or 1) // workers))
        search_path = os.pathsep.join(folder or "." for folder in sys.path)
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-c", f"import {__name__} as local; local.serve()"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env={"OMP_NUM_THREADS": threads, **os.environ, "PYTHONPATH": search_path},
            start_new_session=True,  # Ctrl-C is for the driver to act on
            limit=2**22,
        )
        return cls(process)

    def send(self, message: WorkerMessage) -> None:
        if not self._writer.is_closing():
            self._writer.write(_framed(message))

    async def receive(self) -> list[WorkerMessage]:
        try:
            size = int.from_bytes(await self._reader.readexactly(_HEADER))
            return list(pickle.loads(await self._reader.readexactly(size)))
        except asyncio.IncompleteReadError:
            status = await self._process.wait()
            raise WorkerLostError(f"A worker process ended with status {status}.") from None

    async def aclose(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.communicate(b"")


def serve() -> None:
    """Be a worker. Whatever else reads or prints must not touch the driver's streams."""
    source, output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    asyncio.run(_serve(source, output))


async def _serve(source: BinaryIO, output: BinaryIO) -> None:
    worker, loop = Worker(), asyncio.get_running_loop()

    def listen() -> None:
        try:
            while True:
                message = pickle.loads(source.read(int.from_bytes(source.read(_HEADER))))
                asyncio.run_coroutine_threadsafe(worker.put(message), loop)
        except (EOFError, pickle.UnpicklingError):
            os._exit(0)  # the driver has gone, and nothing here is worth finishing
        except BaseException:
            traceback.print_exc()
            os._exit(1)  # the driver would wait for ever on a worker that no longer hears it

    threading.Thread(target=listen, daemon=True).start()
    try:
        while True:
            output.write(_framed(await worker.take()))
            output.flush()
    except BrokenPipeError:
        os._exit(0)


def _framed(value: object) -> bytes:
    data: bytes = cloudpickle.dumps(value)
    return len(data).to_bytes(_HEADER) + data
