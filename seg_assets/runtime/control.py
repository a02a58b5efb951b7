"""Do the work in a thread of its own, so that the caller can show events and stop it at once.

A database driver may not return until its statement ends, and would hold back Ctrl-C.
"""

import queue
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_PATIENCE_SECONDS = 10
_INTERRUPTS_A_SECOND = 4


class Stopped(BaseException):
    """Raised in the working thread once the caller has stopped the run."""


class RunControl(Generic[T]):
    """The link between a run's thread and its caller: events go out, and a stop comes in."""

    def __init__(self) -> None:
        self.events: queue.SimpleQueue[tuple[T] | BaseException | None] = queue.SimpleQueue()
        self._stopped = threading.Event()
        self._interrupts: list[Callable[[], None]] = []

    def emit(self, event: T) -> None:
        self.check()
        self.events.put((event,))

    def check(self) -> None:
        """Raise `Stopped` if the run was stopped."""
        self.sleep(0)

    def sleep(self, seconds: float) -> None:
        if self._stopped.wait(seconds):
            raise Stopped

    @contextmanager
    def interrupted_by(self, interrupt: Callable[[], None]) -> Iterator[None]:
        """Have `stop` call this, to end whatever the block waits for."""
        self._interrupts.append(interrupt)
        try:
            self.check()
            yield
        finally:
            self._interrupts.remove(interrupt)

    def stop(self) -> None:
        self._stopped.set()
        for interrupt in list(self._interrupts):
            interrupt()


def in_background(work: Callable[[RunControl[T]], Any]) -> Generator[T, None, None]:
    control: RunControl[T] = RunControl()

    def run() -> None:
        try:
            work(control)
            control.events.put(None)
        except BaseException as error:
            control.events.put(error)

    thread = threading.Thread(target=run, name="seg-assets", daemon=True)
    thread.start()
    try:
        while (item := control.events.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item[0]
    finally:
        # An interrupt has no effect between two statements, so it is repeated until the work ends.
        for _ in range(_PATIENCE_SECONDS * _INTERRUPTS_A_SECOND):
            control.stop()
            thread.join(1 / _INTERRUPTS_A_SECOND)
            if not thread.is_alive():
                break
