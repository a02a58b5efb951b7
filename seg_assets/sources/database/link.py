"""How a worker reaches a database and reads from it.

Links and scans are plain data. They import neither pydantic nor SQLAlchemy, so a worker starts
quickly.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import pyarrow as pa

from seg_assets.core.errors import LoadError, RejectedError
from seg_assets.core.protocols import Emit, ProofReader
from seg_assets.core.quoting import hides_values, their_words
from seg_assets.net.slots import Slots
from seg_assets.net.waits import Waits


@dataclass(frozen=True)
class Statement:
    """A query to stream, and its columns' types.

    It selects the table's columns, then the label if it is `labelled`, then whatever the engine
    adds.
    """

    sql: str
    wire: pa.Schema
    """The types in which the table's columns arrive. They are converted to `schema`."""
    schema: pa.Schema
    labelled: bool
    """It reads several slices, so each row comes with the index of its slice."""
    salt: str = field(default="", repr=False)
    """The secret for proofs that are made from the values as they arrive."""


@dataclass(frozen=True)
class ProofQuery:
    """A scan's statement with the SQL of its parts, from which those of a patch are made."""

    rows: Statement
    """It ends in a WHERE clause."""
    label: str
    body: str
    """What follows FROM."""
    proof: str


def by_label(label: str, body: str, proof: str, aggregates: str) -> str:
    """A query for each label with some aggregates, which may use the column `proof`."""
    rows = f"(SELECT {label} AS label, {proof} AS proof FROM {body}) t"
    if label.isdigit():
        return f"SELECT {label}, {aggregates} FROM {rows}"
    return f"SELECT label, {aggregates} FROM {rows} GROUP BY label"


@contextmanager
def quoting_no_value(errors: tuple[type[LoadError], ...]) -> Iterator[None]:
    """For a statement that reads rows, where the server's words in these errors may quote one."""
    try:
        yield
    except errors as error:
        if not hides_values():
            raise
        code = _code_of(error.__context__)
        cause = f"the source failed on a read, with {f'the error {code}' if code else 'a cause'}"
        raise type(error)(their_words(error, cause)) from None


def _code_of(error: BaseException | None) -> object:
    """The code that the driver of PostgreSQL, SQLite or MySQL gives an error."""
    number = (
        next((part for part in error.args[:1] if isinstance(part, int)), None) if error else None
    )
    return getattr(error, "pgcode", None) or getattr(error, "sqlite_errorname", None) or number


@dataclass(frozen=True, kw_only=True)
class Link(ABC):
    """How to connect to one database and stream rows from it. It can be sent to a worker."""

    name: str
    max_parallel: int | None
    address: Any = field(repr=False)
    waits: Waits = field(default_factory=Waits)

    errors_of_rows: ClassVar[tuple[type[LoadError], ...]] = (RejectedError,)
    """The errors that a row's values may cause."""

    @abstractmethod
    def connect(self) -> Any:
        """Open a DBAPI connection, inside a transaction that only reads."""

    @abstractmethod
    def explained(self) -> AbstractContextManager[None]:
        """Turn the driver's errors into ours."""

    @abstractmethod
    def stream(self, connection: Any, statement: Statement, emit: Emit) -> None: ...

    def proof_reader(self, connection: Any, query: ProofQuery) -> ProofReader:
        """Only for an engine whose session says that it `lists_proofs`."""
        raise NotImplementedError

    @contextmanager
    def reading(self) -> Iterator[Any]:
        """Open a connection for a scan, once a `max_parallel` slot is free."""
        with self.explained(), closing(self.connect()) as connection, self.slot(connection):
            yield connection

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
    """One query that a worker runs on a connection of its own."""

    link: Link
    statement: Statement

    def run(self, emit: Emit) -> None:
        with quoting_no_value(self.link.errors_of_rows), self.link.reading() as connection:
            self.link.stream(connection, self.statement, emit)


@contextmanager
def open_proof_reader(
    link: Link, reading: Callable[[], AbstractContextManager[Any]], query: ProofQuery
) -> Iterator[ProofReader]:
    """`reading` lends the connection, which is the session's or else a new one."""
    with quoting_no_value(link.errors_of_rows), reading() as connection:
        yield link.proof_reader(connection, query)
