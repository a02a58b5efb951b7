"""All that we use of PyMySQL beyond its documented API.

No other module touches the driver's internals. `seg_assets_tests/sql/test_pymysql_internals.py`
checks each use against a real server: run it before raising the cap in `pyproject.toml`.
"""

import io
import socket
from dataclasses import dataclass
from typing import Any

import pymysql


class ObservedConnection(pymysql.connections.Connection):
    """A connection that reports each statement that succeeds, whichever cursor has sent it."""

    def on_statement(self, sql: str | bytes) -> None:
        """Called after the server has accepted a statement. A subclass overrides this."""

    def query(self, sql: Any, unbuffered: bool = False) -> int:
        affected: int = super().query(sql, unbuffered)
        self.on_statement(sql)
        return affected


@dataclass(frozen=True)
class ResultColumn:
    """A column of a query's result, as the server describes it."""

    name: str
    type_code: int
    """One of `pymysql.constants.FIELD_TYPE`."""
    flags: int
    """Bits of `pymysql.constants.FLAG`."""
    length: int
    """Its greatest width. That of a decimal counts the sign and the point."""
    scale: int
    charset: int
    """The server's number for its character set and collation."""


def result_columns(cursor: Any) -> list[ResultColumn]:
    """The columns of a cursor's result. Its `description` lacks the sign and the character set."""
    return [
        ResultColumn(f.name, f.type_code, f.flags, f.length, f.scale, f.charsetnr)
        for f in cursor._result.fields
    ]


def handshake_id(connection: Any) -> int:
    """The id that a connection was given at login. Behind a pooler, the server knows another."""
    return int(connection.thread_id())


def socket_of(connection: Any) -> socket.socket:
    """A connection's socket, on which the driver sets `read_timeout` before it reads."""
    sock: socket.socket = connection._sock
    return sock


def replace_reader(connection: Any, reader: io.RawIOBase) -> None:
    """Have an idle connection read all further responses through `reader`.

    The driver's own reader cannot be used again after a timeout. An `OSError` from `reader`
    closes the connection, and is raised as error 2013 with its text.
    """
    connection._rfile.close()
    connection._rfile = io.BufferedReader(reader)
