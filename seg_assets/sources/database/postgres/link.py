"""Join a PostgreSQL snapshot, and read by COPY."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psycopg2

from seg_assets.core.errors import (
    CrowdedOutError,
    LoadError,
    RejectedError,
    StartOverError,
    TimedOutError,
    TransientError,
)
from seg_assets.core.protocols import Emit
from seg_assets.sources.database.csv_rows import CHUNK_BYTES, CsvDecoder
from seg_assets.sources.database.link import Link, Statement
from seg_assets.sql.dialect import POSTGRES

_DEFAULTS = {
    "application_name": "seg-assets",
    "connect_timeout": "15",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "6",
}
# Values are to be spelled alike whatever the server, the role and the client are set to.
_SETTINGS = {
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "bytea_output": "hex",
    "extra_float_digits": "3",
    "standard_conforming_strings": "on",
    "idle_in_transaction_session_timeout": "0",
    "synchronize_seqscans": "off",
    "jit": "off",  # compiling a label of many branches takes longer than the scan
}
_TRANSIENT_CLASSES = ("08", "40", "53", "57", "58")
_CROWDED = ("too many clients", "too many connections", "connection slots are reserved")
_REFUSED = ("authentication failed", "does not exist", "no password", "pg_hba.conf", "invalid ")


@dataclass(frozen=True, kw_only=True)
class PostgresLink(Link):
    zone: str
    snapshot: str | None = None

    def connect(self) -> Any:
        connection = psycopg2.connect(**_DEFAULTS | self.address | {"client_encoding": "UTF8"})
        connection.autocommit = True
        settings = _SETTINGS | {"TimeZone": self.zone}
        statements = ["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"]
        if self.snapshot:
            statements.append(f"SET TRANSACTION SNAPSHOT {POSTGRES.text(self.snapshot)}")
            # Whoever waits for the holder's lock would keep this connection waiting for ever.
            settings["lock_timeout"] = "1s"
        statements += [f"SET LOCAL {k} = {POSTGRES.text(v)}" for k, v in settings.items()]
        try:
            self.rows(connection, "; ".join(statements))
            self._have_server_watch(connection)
        except psycopg2.Error as error:
            connection.close()
            if self.snapshot:
                # The holder is gone, which its next statement shows, or this is another replica.
                raise CrowdedOutError(_message(error)) from None
            raise
        return connection

    def _have_server_watch(self, connection: Any) -> None:
        """Or else a statement that sends nothing outlives its worker. Not every server can."""
        setting = "SET LOCAL client_connection_check_interval = '500ms'"
        try:
            self.rows(connection, f"SAVEPOINT watch; {setting}; RELEASE watch")
        except psycopg2.DatabaseError:
            self.rows(connection, "ROLLBACK TO watch; RELEASE watch")

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg2.Error as error:
            raise _ours(error) from None

    def stream(self, connection: Any, statement: Statement, emit: Emit) -> None:
        decoder = CsvDecoder(statement, tabs=True)
        sink = _Sink(lambda chunk: emit(decoder.decode(chunk)))
        # The driver writes row by row, and this buffer passes on whole writes, with no Python.
        with io.BufferedWriter(sink, CHUNK_BYTES) as buffer:
            try:
                connection.cursor().copy_expert(f"COPY ({statement.sql}) TO STDOUT", buffer)
                buffer.flush()
            finally:
                sink.take = None

    @contextmanager
    def _try_slot(self, connection: Any, number: int) -> Iterator[bool]:
        lock = self._slot_id(number)
        [(taken,)] = self.rows(connection, f"SELECT pg_try_advisory_lock({lock})")
        try:
            yield taken
        finally:
            if taken:
                with suppress(psycopg2.Error):  # then it goes with the connection
                    self.rows(connection, f"SELECT pg_advisory_unlock({lock})")


class _Sink(io.RawIOBase):
    def __init__(self, take: Callable[[memoryview], None]) -> None:
        self.take: Callable[[memoryview], None] | None = take

    def writable(self) -> bool:
        return True

    def write(self, chunk: Any) -> int:
        if self.take:
            self.take(chunk)
        return len(chunk)


def _message(error: psycopg2.Error) -> str:
    if not error.diag.message_primary:
        return " ".join(str(error).split())
    return ". ".join(filter(None, (error.diag.message_primary, error.diag.message_hint)))


def _ours(error: psycopg2.Error) -> LoadError:
    text, code = _message(error), error.pgcode
    if code == "55P03" or any(words in text for words in _CROWDED):
        return CrowdedOutError(text)
    if code == "57014":
        return TimedOutError(text)
    if code == "72000":
        return StartOverError(text)
    if code:
        return TransientError(text) if code[:2] in _TRANSIENT_CLASSES else RejectedError(text)
    return LoadError(text) if any(words in text for words in _REFUSED) else TransientError(text)
