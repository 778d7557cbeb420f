"""Run workers as child processes, which exchange pickles with the driver over standard streams."""

import asyncio
import os
import pickle
import sys
import threading
import traceback
from contextlib import suppress
from typing import BinaryIO, Self

import cloudpickle

from gaze.runs.workers.worker import Worker, WorkerLostError, WorkerMessage

_LENGTH_BYTES = 8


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
            start_new_session=True,  # Only the driver should receive Ctrl-C.
            limit=2**22,
        )
        return cls(process)

    def send(self, message: WorkerMessage) -> None:
        if not self._writer.is_closing():
            self._writer.write(_framed(message))

    async def receive(self) -> list[WorkerMessage]:
        try:
            size = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
            return list(pickle.loads(await self._reader.readexactly(size)))
        except asyncio.IncompleteReadError:
            status = await self._process.wait()
            raise WorkerLostError(f"A worker process ended with status {status}.") from None

    async def aclose(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.communicate(b"")


def serve() -> None:
    """Run as a worker. Redirect the standard streams, so that a print cannot spoil a message."""
    source, output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    asyncio.run(_serve(source, output))


async def _serve(source: BinaryIO, output: BinaryIO) -> None:
    worker, loop = Worker(), asyncio.get_running_loop()

    def listen() -> None:
        try:
            while True:
                message = pickle.loads(source.read(int.from_bytes(source.read(_LENGTH_BYTES))))
                asyncio.run_coroutine_threadsafe(worker.put(message), loop)
        except (EOFError, pickle.UnpicklingError):
            os._exit(0)  # The driver has gone, so nothing here is worth finishing.
        except BaseException:
            traceback.print_exc()
            os._exit(1)  # The driver would wait for ever on a worker that no longer listens.

    threading.Thread(target=listen, daemon=True).start()
    try:
        while True:
            output.write(_framed(await worker.take()))
            output.flush()
    except BrokenPipeError:
        os._exit(0)


def _framed(value: object) -> bytes:
    data: bytes = cloudpickle.dumps(value)
    return len(data).to_bytes(_LENGTH_BYTES) + data
