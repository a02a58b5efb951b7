"""Load rows into numbered tables, on several connections at once.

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

from seg_assets.destinations.columns import TargetColumn
from seg_assets.destinations.database import Database, TableName
from seg_assets.destinations.numbered import NumberedTables
from seg_assets.destinations.target import Target
from seg_assets.runtime.control import RunControl
from seg_assets.runtime.pool import Pool, allowed_workers
from seg_assets.schema.evolve import conformed


@dataclass(frozen=True)
class TableLoad:
    """A numbered table to create, the rows to fill it with, and the columns to index."""

    name: TableName
    tables: Callable[[], Iterable[pa.Table]]
    indexed: Sequence[TargetColumn] = ()


@contextmanager
def load_in_parallel(
    target: Target,
    numbered: NumberedTables,
    loads: Sequence[TableLoad],
    requested_workers: int | None,
    control: RunControl[Any],
) -> Iterator[Iterator[TableName]]:
    """Start the loads, and give an iterator that has each table's name once it is filled."""
    database, queue = target.database, _LoadQueue(target, numbered, loads, control)
    workers = min(
        allowed_workers(requested_workers, database.limit),
        database.writers or len(loads),
        len(loads),
    )
    with (
        Pool(max(workers, 1), control, lambda _: None) as pool,
        closing(queue.filled_tables()) as names,
    ):
        for _ in range(workers - 1):
            pool.submit(queue, here=True)
        yield names


class _LoadQueue:
    """The loads that wait for a thread. The drivers and Arrow do the work, so threads will do."""

    def __init__(
        self,
        target: Target,
        numbered: NumberedTables,
        loads: Sequence[TableLoad],
        control: RunControl[Any],
    ) -> None:
        self._target, self._numbered, self._control = target, numbered, control
        self._count, self._waiting = len(loads), deque(loads)
        self._done: SimpleQueue[TableName | BaseException] = SimpleQueue()

    def filled_tables(self) -> Generator[TableName, None, None]:
        """Yield each table once it is filled, and load one whenever none is ready."""
        with ExitStack() as stack:
            database = None
            for _ in range(self._count):
                if self._done.empty() and self._waiting:
                    database = database or stack.enter_context(self._connected())
                    self._load_next(database, lambda _: self._control.check())
                if isinstance(outcome := self._done.get(), BaseException):
                    raise outcome
                yield outcome

    def run(self, progress: Callable[[int], None]) -> None:
        """Load tables on a helper thread.

        If it gets no connection or no slot, the caller does without it.
        """

        def pause(seconds: float) -> None:
            self._control.sleep(seconds)
            progress(0)

        with self._connected() as database, database.slot(database.name, database.limit, pause):
            while self._waiting:
                progress(0)
                self._load_next(database, progress)

    @contextmanager
    def _connected(self) -> Iterator[Database]:
        with (
            closing(self._target.database.another()) as database,
            self._control.interrupted_by(database.interrupt),
        ):
            yield database

    def _load_next(self, database: Database, progress: Callable[[int], None]) -> None:
        with suppress(IndexError):  # another thread took the last
            load = self._waiting.popleft()
            try:
                self._load(database, load, progress)
                self._done.put(load.name)
            except BaseException as error:
                self._waiting.clear()
                self._done.put(error)

    def _load(self, database: Database, load: TableLoad, progress: Callable[[int], None]) -> None:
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
