"""Connect to MySQL or MariaDB, notice a server that falls silent, and classify its errors."""

import io
import time
from collections import Counter
from contextlib import closing, suppress
from typing import Any, ClassVar

import pymysql

from seg_assets.core.errors import (
    CrowdedOutError,
    LoadError,
    RejectedError,
    StartOverError,
    TimedOutError,
    TransientError,
)
from seg_assets.net.waits import Waits
from seg_assets.sql.pymysql_internals import (
    ObservedConnection,
    handshake_id,
    replace_reader,
    socket_of,
)

_CROWDED = (1040, 1203, 1205, 1226)
_TRANSIENT = (0, 1053, 1158, 1159, 1160, 1161, 1213, 1317, 1927, 2003, 2006, 2013, 2055, 4031)
_REFUSED = (1044, 1045, 1049, 1130, 1698)
_TIMED_OUT = (1969, 3024)
_TABLE_CHANGED = 1412
_IDENTITY = "SELECT CONNECTION_ID(), @@hostname, @@port"
_ON_THE_NETWORK = ("to net", "from net", "to client", "from client", "reading file")


class AlterCountingConnection(ObservedConnection):
    """A connection that counts this process's ALTER TABLE statements on its server.

    A source on the same server as a destination can then tell them from those of others.
    """

    server: tuple[Any, ...] = ()
    _alters: ClassVar[Counter[tuple[Any, ...]]] = Counter()

    @property
    def alters_by_this_process(self) -> int:
        return self._alters[self.server]

    def on_statement(self, sql: str | bytes) -> None:
        if isinstance(sql, str) and sql.startswith("ALTER TABLE"):
            self._alters[self.server] += 1


def connect(address: dict[str, Any], waits: Waits) -> Any:
    """A connection on which no statement waits for a server that has fallen silent."""
    connection = _open(address, waits)
    [identity] = _query(connection, _IDENTITY)
    connection.server = identity[1:]
    # The driver has a time limit for a read, and no way to read on after it.
    replace_reader(connection, _WatchedReader(connection, address, waits, identity))
    return connection


def _open(address: dict[str, Any], waits: Waits) -> Any:
    limits = {"read_timeout": waits.timeout, "write_timeout": waits.timeout}
    options: dict[str, Any] = {"connect_timeout": waits.to_connect} | limits | address
    return AlterCountingConnection(**options)


def _query(connection: Any, sql: str) -> list[tuple[Any, ...]]:
    with closing(connection.cursor()) as cursor:
        cursor.execute(sql)
        return list(cursor.fetchall())


class _WatchedReader(io.RawIOBase):
    """Reads responses, and after a timeout asks the server whether it is still working."""

    def __init__(
        self, connection: Any, address: dict[str, Any], waits: Waits, identity: tuple[Any, ...]
    ) -> None:
        self._socket = socket_of(connection)
        self._address, self._waits = address, waits
        self._id, self._server = identity[0], identity[1:]
        self._pooled = self._id != handshake_id(connection)
        self._opened = time.monotonic()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        since = time.monotonic()
        while True:
            with suppress(TimeoutError):
                return self._socket.recv_into(buffer)
            if self._waits.is_over(time.monotonic() - since, self._is_working):
                break
        with suppress(TimeoutError):  # the statement may have ended during the check
            return self._socket.recv_into(buffer)
        # The server may never learn that we left, and would keep its transaction and its locks.
        with suppress(pymysql.Error), closing(_open(self._address, self._waits)) as other:
            if self._process_list_rows(other):
                _query(other, f"KILL {self._id}")
        raise TimeoutError(self._waits.complaint)

    def _is_working(self) -> bool | None:
        """Whether the server is running our statement. None if it cannot tell."""
        try:
            with closing(_open(self._address, self._waits)) as other:
                rows = self._process_list_rows(other)
        except pymysql.Error as error:
            return False if type(translated(error)) is TransientError else None
        if rows is None:
            return None
        return any(
            command != "Sleep" and not (state or "").lower().endswith(_ON_THE_NETWORK)
            for command, state in rows
        )

    def _process_list_rows(self, other: Any) -> list[tuple[Any, ...]] | None:
        """The command and state of our connection, as `other` sees them.

        None behind a pooler, or if a balancer chose another replica.
        """
        [(_, *server)] = _query(other, _IDENTITY)
        if self._pooled or tuple(server) != self._server:
            return None
        [(_, uptime)] = _query(other, "SHOW GLOBAL STATUS LIKE 'Uptime'")
        if int(uptime) + 1 < time.monotonic() - self._opened:
            return []  # the server has restarted, and another connection may have our id
        listed = "SELECT command, state FROM information_schema.processlist"
        return _query(other, f"{listed} WHERE id = {self._id}")


def translated(error: pymysql.Error) -> LoadError:
    """Our error for one of PyMySQL's. Its class says whether and how to retry."""
    code, text = error.args[0], str(error.args[-1]) or "the connection was lost"
    if code in _CROWDED:
        return CrowdedOutError(text)
    if code in _TIMED_OUT:
        return TimedOutError(text)
    if code == _TABLE_CHANGED:
        return StartOverError(text)
    if code in _TRANSIENT or isinstance(error, pymysql.InterfaceError):
        return TransientError(text)
    return LoadError(text) if code in _REFUSED else RejectedError(text)
