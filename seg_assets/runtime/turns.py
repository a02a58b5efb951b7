"""Run tasks side by side, in their order, on a limited number of workers.

A task takes one worker. One that turns out to be large waits until no other large one runs, and
may then borrow the workers that no task wants. So neither workers nor memory multiply, and small
tasks go on meanwhile. This module does not know what a task does.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from seg_assets.runtime.control import RunControl

T = TypeVar("T")

_MOST_WAITING = 16
"""The most large tasks that wait for another to end. Each keeps its thread."""
_ORDER_SECONDS = 2
"""How long a result is held back, so that it can follow those of earlier tasks."""
_TICK_SECONDS = 0.25


@dataclass(frozen=True)
class Task:
    """A named piece of work, and what it may run beside."""

    name: str
    limit: int
    """The most workers that may be busy while it runs. With 1 it runs alone, as it sees fit."""
    after: Collection[str] = ()
    """The earlier tasks that have to end first."""


class Turn:
    """A task's claim on the workers. This one is for a task that runs alone."""

    def enlarge(self) -> None:
        """Wait until no other large task runs."""

    def workers(self, wanted: int, busy: int) -> int:
        """How many workers a large task may use from now on. It keeps those that are `busy`."""
        return wanted


class Turns(Generic[T]):
    """Gives each task its turn. An exception in one stops the run, and is raised by `results`."""

    def __init__(
        self, tasks: Iterable[Task], work: Callable[[str, Turn], T], control: RunControl[Any]
    ) -> None:
        self._queue, self._work, self._control = deque(tasks), work, control
        self._changed = threading.Condition()
        self._running: dict[str, Task] = {}
        self._held: dict[str, int] = {}
        """The workers of each running task, unless it waits to be the large one."""
        self._large: str | None = None
        self._unreported: dict[str, tuple[T, float] | None] = {}
        """In the tasks' order. For one that has ended, its result and when that is due."""
        self._error: BaseException | None = None

    def results(self) -> Generator[T, None, None]:
        """Run the tasks. Results come in their order, except that a slow task is passed."""
        try:
            while self._queue or self._unreported:
                yield from self._step()
        finally:
            # An interrupt has no effect between two statements, so it is repeated.
            while self._running:
                self._control.stop()
                with self._changed:
                    self._changed.wait_for(lambda: not self._running, _TICK_SECONDS)

    def _step(self) -> Iterator[T]:
        with self._changed:
            if self._error:
                raise self._error
            self._control.check()
            while self._next_is_ready() and self._spare(self._queue[0]) > 0:
                self._start(self._queue.popleft())
            due, is_idle = self._due(), not self._running
            if not (due or is_idle):
                self._changed.wait(_TICK_SECONDS)
        yield from due
        if is_idle and self._queue:
            yield self._work(self._queue.popleft().name, Turn())

    def _next_is_ready(self) -> bool:
        """Whether the next task lacks nothing but a worker, to run beside the others."""
        if not self._queue or (task := self._queue[0]).limit == 1:
            return False
        waiting = len(self._running) - len(self._held)
        if waiting and (self._large is None or waiting >= _MOST_WAITING):
            return False
        return self._running.keys().isdisjoint(task.after)

    def _spare(self, task: Task) -> int:
        limit = min(other.limit for other in (task, *self._running.values()))
        return limit - sum(self._held.values())

    def _start(self, task: Task) -> None:
        name = task.name
        threading.Thread(target=self._run, args=[name], name=name, daemon=True).start()
        self._running[name], self._held[name], self._unreported[name] = task, 1, None

    def _run(self, name: str) -> None:
        ended, failure = None, None
        try:
            ended = self._work(name, _SharedTurn(self, name)), time.monotonic() + _ORDER_SECONDS
        except BaseException as error:
            failure = error
        with self._changed:
            self._unreported[name], self._error = ended, self._error or failure
            self._held.pop(name, None)
            del self._running[name]
            if self._large == name:
                self._large = None
            self._changed.notify_all()

    def _due(self) -> list[T]:
        due, now, is_first = [], time.monotonic(), True
        for name, ended in list(self._unreported.items()):
            if ended is None:
                is_first = False
            elif is_first or ended[1] <= now:
                due.append(ended[0])
                del self._unreported[name]
        return due

    def enlarge(self, name: str) -> None:
        with self._changed:
            if self._large not in (None, name):
                del self._held[name]
                self._changed.notify_all()
                while self._large or self._spare(self._running[name]) < 1:
                    self._changed.wait(_TICK_SECONDS)
                    self._control.check()
                self._held[name] = 1
            self._large = name

    def lend(self, name: str, wanted: int, busy: int) -> int:
        with self._changed:
            held = self._held[name]
            spare = self._spare(self._running[name])
            allowed = 1 if self._next_is_ready() else min(wanted, held + spare)
            self._held[name] = max(allowed, busy)
            if self._held[name] < held:
                self._changed.notify_all()
            return allowed


@dataclass(frozen=True)
class _SharedTurn(Turn):
    turns: Turns[Any]
    name: str

    def enlarge(self) -> None:
        self.turns.enlarge(self.name)

    def workers(self, wanted: int, busy: int) -> int:
        return self.turns.lend(self.name, wanted, busy)
