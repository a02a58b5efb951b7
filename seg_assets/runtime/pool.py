"""Run jobs side by side: in worker processes, which start when they are first needed, or here."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from typing import Any, Self, TypeVar

from seg_assets.runtime.control import RunControl, Stopped
from seg_assets.runtime.worker import Runnable, Worker

T = TypeVar("T")

DEFAULT_WORKERS = 4


def allowed_workers(asked: int | None, limit: int | None) -> int:
    """The workers that were asked for, or else the default, within `max_parallel`."""
    workers = asked or limit or min(os.cpu_count() or 1, DEFAULT_WORKERS)
    return min(workers, limit or workers)


class Pool:
    """Runs up to `size` jobs at once, in threads or worker processes. Leaving it ends them."""

    def __init__(
        self, size: int, control: RunControl[Any], progress: Callable[[int], None]
    ) -> None:
        self.size = size
        self._control, self._report = control, progress
        self._threads = ThreadPoolExecutor(size)
        self._local = threading.local()
        self._workers: list[Worker] = []
        self._ended = threading.Event()
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._stack.enter_context(self._control.interrupted_by(self._end))
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            self._end()
            self._threads.shutdown(cancel_futures=True)
            for worker in self._workers:
                worker.close()

    def submit(self, job: Runnable[T], *, here: bool, delay: float = 0) -> Future[T]:
        """`here` runs the job in this process, and `delay` is the wait before a retry."""
        return self._threads.submit(copy_context().run, self._run, job, here, delay)

    def run_here(self, job: Runnable[T], delay: float = 0) -> Future[T]:
        """Run a job in the caller's thread, which spares a thread if there is no other job."""
        future: Future[T] = Future()
        try:
            future.set_result(self._run(job, True, delay))
        except Exception as error:
            future.set_exception(error)
        return future

    def _run(self, job: Runnable[T], here: bool, delay: float) -> T:
        if self._ended.wait(delay):
            raise Stopped
        if here:
            return job.run(self._progress)
        worker = getattr(self._local, "worker", None)
        if worker is None or not worker.alive:
            worker = self._local.worker = Worker()
            self._workers.append(worker)
        self._progress(0)
        return worker.run(job, self._progress)

    def _progress(self, rows: int) -> None:
        if self._ended.is_set():
            raise Stopped
        if rows:
            self._report(rows)

    def _end(self) -> None:
        self._ended.set()
        for worker in list(self._workers):
            worker.kill()
