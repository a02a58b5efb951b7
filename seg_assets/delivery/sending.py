"""Load a shipment into numbered tables, side by side.

The caller holds one of the connection's slots, and loads too whenever no table is ready for it. So
it can merge the first tables while the last are loaded, and never waits for a second slot.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

import pyarrow as pa

from seg_assets.destinations.columns import Column
from seg_assets.destinations.database import Database, Name
from seg_assets.destinations.numbered import Numbered
from seg_assets.destinations.target import Target
from seg_assets.runtime.control import RunControl
from seg_assets.runtime.pool import Pool, allowed_workers
from seg_assets.schema.evolve import conformed


@dataclass(frozen=True)
class Load:
    name: Name
    tables: Callable[[], Iterable[pa.Table]]
    indexed: Sequence[Column] = ()


@contextmanager
def sending(
    target: Target,
    numbered: Numbered,
    loads: Sequence[Load],
    asked: int | None,
    control: RunControl[Any],
) -> Iterator[Iterator[Name]]:
    """Gives each table once it is filled."""
    database, work = target.database, _Work(target, numbered, loads, control)
    workers = min(
        allowed_workers(asked, database.limit), database.writers or len(loads), len(loads)
    )
    with Pool(max(workers, 1), control, lambda _: None) as pool, closing(work.arrivals()) as names:
        for _ in range(workers - 1):
            pool.submit(work, here=True)
        yield names


class _Work:
    """The drivers and Arrow do the work, so threads will do."""

    def __init__(
        self, target: Target, numbered: Numbered, loads: Sequence[Load], control: RunControl[Any]
    ) -> None:
        self._target, self._numbered, self._control = target, numbered, control
        self._count, self._open = len(loads), deque(loads)
        self._done: SimpleQueue[Name | BaseException] = SimpleQueue()

    def arrivals(self) -> Generator[Name, None, None]:
        with ExitStack() as stack:
            own = None
            for _ in range(self._count):
                if self._done.empty() and self._open:
                    own = own or stack.enter_context(self._connected())
                    self._load_next(own, lambda _: self._control.check())
                if isinstance(outcome := self._done.get(), BaseException):
                    raise outcome
                yield outcome

    def run(self, progress: Callable[[int], None]) -> None:
        """A helper. If it gets no connection or no slot, the caller does without it."""

        def pause(seconds: float) -> None:
            self._control.sleep(seconds)
            progress(0)

        with self._connected() as database, database.slot(database.name, database.limit, pause):
            while self._open:
                progress(0)
                self._load_next(database, progress)

    @contextmanager
    def _connected(self) -> Iterator[Database]:
        with (
            closing(self._target.database.another()) as database,
            self._control.braking(database.interrupt),
        ):
            yield database

    def _load_next(self, database: Database, progress: Callable[[int], None]) -> None:
        with suppress(IndexError):  # another thread took the last
            load = self._open.popleft()
            try:
                self._load(database, load, progress)
                self._done.put(load.name)
            except BaseException as error:
                self._open.clear()
                self._done.put(error)

    def _load(self, database: Database, load: Load, progress: Callable[[int], None]) -> None:
        columns = self._target.columns
        schema = pa.schema(column.source for column in columns)

        def fitted(table: pa.Table) -> pa.Table:
            progress(0)
            return self._target.fitted(conformed(table, schema))

        with database.transaction():
            self._numbered.create(database, load.name, columns)
            database.load(load.name, columns, map(fitted, load.tables()))
            if load.indexed:
                database.index(load.name, load.indexed)
