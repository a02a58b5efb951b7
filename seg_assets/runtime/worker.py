"""A process that runs the jobs on its standard input, and ends as soon as that closes.

Both ends of the pipe are here. A plain subprocess works where `multiprocessing` does not, as in
a Celery worker.
"""

import gc
import os
import pickle
import queue
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from seg_assets.core import secrets
from seg_assets.core.errors import LoadError, SegAssetsError, TransientError
from seg_assets.core.imports import keep_pandas_out
from seg_assets.core.quoting import hides_values, hiding_values

T_co = TypeVar("T_co", covariant=True)


class Runnable(Protocol[T_co]):
    """A job that a pool can run. It is plain data, so that it can be sent to a worker."""

    def run(self, progress: Callable[[int], None]) -> T_co: ...


class Worker:
    """The parent's end of one worker process, which runs one job at a time."""

    def __init__(self) -> None:
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            # Or else glibc gives each block of rows back to the system, and asks for it again.
            "MALLOC_MMAP_THRESHOLD_": str(16 * 2**20),
            "MALLOC_TRIM_THRESHOLD_": str(32 * 2**20),
        }
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,  # Ctrl-C is for the parent, which ends the workers
        )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def run(self, job: Runnable[T_co], progress: Callable[[int], None]) -> T_co:
        process = self._process
        assert process.stdin and process.stdout
        try:
            pickle.dump((job, secrets.known(), hides_values()), process.stdin)
            process.stdin.flush()
            while isinstance(answer := pickle.load(process.stdout), int):
                progress(answer)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise TransientError(
                f"a worker process ended with status {process.wait()}. If it ran out of memory, "
                "lower `max_parallel` or --workers."
            ) from None
        if isinstance(answer, SegAssetsError):
            raise answer
        return answer  # type: ignore[no-any-return]

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        with suppress(BrokenPipeError), self._process:
            pass


def _serve() -> None:
    keep_pandas_out()
    gc.set_threshold(50_000, 20)  # rows as Python objects would keep the collector busy
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a driver prints must not get into the answers
    jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                jobs.put(pickle.load(sys.stdin.buffer))
        except EOFError:
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)

    def answer(value: object) -> None:
        try:
            pickle.dump(value, answers)
            answers.flush()
        except BrokenPipeError:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        job, known, hides = jobs.get()
        for secret in known - secrets.known():
            secrets.remember(secret)
        try:
            with hiding_values(hides):
                answer(job.run(answer))
        except SegAssetsError as error:
            answer(error)
        except Exception as error:
            answer(LoadError("unexpected " + "".join(traceback.format_exception(error))))


if __name__ == "__main__":
    _serve()
