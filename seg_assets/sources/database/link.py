"""How a worker reaches a database and reads from it.

Links and scans are plain data. They import neither pydantic nor SQLAlchemy, so a worker starts
quickly.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa

from seg_assets.core.protocols import Emit
from seg_assets.net.slots import Slots
from seg_assets.net.waits import Waits


@dataclass(frozen=True)
class Statement:
    """A query whose columns are the table's, then the label, then what the engine adds."""

    sql: str
    wire: pa.Schema
    """The table's columns as they arrive."""
    schema: pa.Schema
    labelled: bool


@dataclass(frozen=True, kw_only=True)
class Link(ABC):
    name: str
    max_parallel: int | None
    address: Any = field(repr=False)
    waits: Waits = field(default_factory=Waits)

    @abstractmethod
    def connect(self) -> Any:
        """A DBAPI connection inside a transaction that only reads."""

    @abstractmethod
    def explained(self) -> AbstractContextManager[None]:
        """Turn the driver's errors into ours."""

    @abstractmethod
    def stream(self, connection: Any, statement: Statement, emit: Emit) -> None: ...

    def rows(self, connection: Any, sql: str, limit: int | None = None) -> list[tuple[Any, ...]]:
        with closing(connection.cursor()) as cursor:
            cursor.execute(sql)
            if cursor.description is None:
                return []
            return list(cursor.fetchall() if limit is None else cursor.fetchmany(limit))

    def slot(
        self, connection: Any, pause: Callable[[float], None] = time.sleep
    ) -> AbstractContextManager[None]:
        """Wait until fewer than `max_parallel` reads are under way, in any run."""
        return self._slots().taken(pause, partial(self.rows, connection))

    def _slots(self) -> Slots:
        return Slots(self.name, self.max_parallel, str(self.address), patience=self.waits.longest)


@dataclass(frozen=True)
class DatabaseScan:
    link: Link
    statement: Statement

    def run(self, emit: Emit) -> None:
        link = self.link
        with link.explained(), closing(link.connect()) as connection, link.slot(connection):
            link.stream(connection, self.statement, emit)
