"""How a worker reaches a database and reads from it.

Links and scans are plain data. They import neither pydantic nor SQLAlchemy, so a worker starts
quickly.
"""

import hashlib
import os
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from seg_assets.core.protocols import Emit

SLOT_POLL_SECONDS = 0.05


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

    @contextmanager
    def slot(self, connection: Any, pause: Callable[[float], None] = time.sleep) -> Iterator[None]:
        """Wait until fewer than `max_parallel` reads are under way, in any run."""
        if self.max_parallel is None:
            yield
            return
        while True:
            for number in range(self.max_parallel):
                with self._try_slot(connection, number) as taken:
                    if taken:
                        yield
                        return
            pause(SLOT_POLL_SECONDS)

    @contextmanager
    def _try_slot(self, connection: Any, number: int) -> Iterator[bool]:
        """By a file, for an engine with no locks of its own. That holds on one machine."""
        from filelock import FileLock, Timeout

        name = f"seg-assets-{self._slot_id(number, f'{os.getuid()} {self.address}')}.lock"
        try:
            held = FileLock(Path(tempfile.gettempdir(), name)).acquire(blocking=False)
        except Timeout:
            yield False
            return
        with held:
            yield True

    def _slot_id(self, number: int, scope: str = "") -> int:
        digest = hashlib.sha256(f"seg-assets {self.name} {scope} {number}".encode()).digest()
        return int.from_bytes(digest[:7])


@dataclass(frozen=True)
class DatabaseScan:
    link: Link
    statement: Statement

    def run(self, emit: Emit) -> None:
        link = self.link
        with link.explained(), closing(link.connect()) as connection, link.slot(connection):
            link.stream(connection, self.statement, emit)
