"""Connect to PostgreSQL, notice a server that falls silent, and classify its errors."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import psycopg2
from psycopg2 import extensions

from seg_assets.core.errors import (
    CrowdedOutError,
    LoadError,
    RejectedError,
    StartOverError,
    TimedOutError,
    TransientError,
)
from seg_assets.net.waits import Waits, Watchdog

if TYPE_CHECKING:
    from sqlalchemy import URL

DEFAULTS = {
    "application_name": "seg-assets",
    "connect_timeout": "15",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "6",
}
# These fix the text of values, whatever the settings of the server, the role and the client.
SETTINGS = {
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "bytea_output": "hex",
    "extra_float_digits": "3",
    "standard_conforming_strings": "on",
    "idle_in_transaction_session_timeout": "0",
    "synchronize_seqscans": "off",
    # So that the server frees the slots and the snapshot of a machine that has vanished.
    **{f"tcp_{name}": value for name, value in DEFAULTS.items() if name.startswith("keepalives")},
    "jit": "off",  # compiling a label of many branches takes longer than the scan
}
_TRANSIENT_CLASSES = ("08", "40", "53", "57", "58")
_CROWDED = (
    "too many clients",
    "too many connections",
    "connection slots are reserved",
    "no more connections allowed",  # PgBouncer's
)
_TRANSACTION_TIMEOUT_SINCE = 170_000
_POOL_WAIT_SECONDS = 1
_FULL_POOL_ADVICE = (
    "If you connect through a pooler such as PgBouncer, its pool may be full: raise its pool_size"
)
_REFUSED = ("authentication failed", "does not exist", "no password", "pg_hba.conf", "invalid ")
_SERVER = "extract(epoch FROM pg_postmaster_start_time())::text"
_IDENTITY = f"SELECT pg_backend_pid(), {_SERVER}, extract(epoch FROM now())::text"
_OUR_BACKEND = (
    f"FROM pg_stat_activity WHERE pid = %s AND {_SERVER} = %s "
    "AND extract(epoch FROM backend_start) <= %s"
)
# A backend that has only just finished counts as working, since its response is on the way.
_IS_WORKING = (
    "state NOT LIKE 'idle%%' AND wait_event_type IS DISTINCT FROM 'Client' "
    "OR state_change > clock_timestamp() - %s * interval '1 second'"
)


def connect(
    address: dict[str, Any], waits: Waits, *, decode_sql_ascii: bool = False
) -> "WatchedConnection":
    """A connection on which no statement waits for a server that has fallen silent.

    Its text is UTF-8. A SQL_ASCII database converts nothing, so with `decode_sql_ascii` the
    connection to one has the address's `client_encoding`.
    """
    connection = _open(address, waits, decode_sql_ascii=decode_sql_ascii)
    try:
        # If this is refused, or a pooler is in between, our backend cannot be looked up later.
        with suppress(
            psycopg2.ProgrammingError, psycopg2.NotSupportedError, psycopg2.InternalError
        ):
            [identity] = connection.rows(_IDENTITY)
            if identity[0] == connection.get_backend_pid():
                connection.identity = identity
    except BaseException as error:
        connection.close()
        if isinstance(error, psycopg2.Error):
            # A pooler lets a client log in, and has its first statement wait for a server.
            cause = message_of(error).rstrip(".")
            raise psycopg2.OperationalError(f"{cause}. {_FULL_POOL_ADVICE}") from None
        raise
    connection.address, connection.autocommit = address, False
    return connection


def connect_if_pool_has_room(
    address: dict[str, Any], waits: Waits, *, decode_sql_ascii: bool = False
) -> "WatchedConnection":
    """Connect through a pooler and begin a transaction, or fail if it is full."""
    connection = None
    try:
        connection = _open(address, waits, decode_sql_ascii=decode_sql_ascii)
        usual_watchdog, short_waits = (
            connection.watchdog,
            replace(waits, timeout=_POOL_WAIT_SECONDS),
        )
        connection.watchdog = Watchdog(connection.fileno(), short_waits, lambda: False)
        connection.cursor().execute("BEGIN")
    except psycopg2.Error:
        if connection:
            connection.close()
        raise CrowdedOutError("the pooler has no connection to spare") from None
    connection.address, connection.watchdog = address, usual_watchdog
    return connection


def settings_for(connection: "WatchedConnection") -> dict[str, str]:
    """The settings for our transactions, without those that this server's version lacks."""
    has_limit = connection.server_version >= _TRANSACTION_TIMEOUT_SINCE
    return SETTINGS | ({"transaction_timeout": "0"} if has_limit else {})


def _open(
    address: dict[str, Any], waits: Waits, *, decode_sql_ascii: bool = False
) -> "WatchedConnection":
    options: dict[str, Any] = DEFAULTS | {"connect_timeout": waits.to_connect} | address
    options |= {"connection_factory": WatchedConnection, "cursor_factory": _WatchedCursor}
    in_utf8: dict[str, Any] = options | {"client_encoding": "UTF8"}
    connection = psycopg2.connect(**in_utf8)
    if (
        decode_sql_ascii
        and connection.get_parameter_status("server_encoding") == "SQL_ASCII"
        and address.get("client_encoding", "UTF8").upper() not in ("UTF8", "SQL_ASCII", "AUTO")
    ):
        connection.close()
        connection = psycopg2.connect(**options)
    assert isinstance(connection, WatchedConnection)
    connection.autocommit, connection.waits = True, waits
    connection.watchdog = Watchdog(connection.fileno(), waits, connection.is_working)
    return connection


class WatchedConnection(extensions.connection):
    """A connection whose watchdog cuts it off when the server stops responding."""

    watchdog: Watchdog
    waits: Waits
    address: dict[str, Any] | None = None
    """Where to open a second connection. None while only quick queries run, which need no check."""
    identity: tuple[Any, ...] | None = None
    """What finds our backend in `pg_stat_activity`. None behind a pooler."""

    def commit(self) -> None:
        with self.watched():
            super().commit()

    def rollback(self) -> None:
        with self.watched():
            super().rollback()

    def cancel(self) -> None:
        # The driver's request has no time limit, so it goes only to a server that answers.
        try:
            if self.address is not None:
                _open(self.address, self.waits).close()
        except psycopg2.Error as error:
            if type(translated(error)) is TransientError:
                self.identity = None
                return self.watchdog.fire()
        super().cancel()

    def rows(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        with self.cursor() as cursor:
            cursor.execute(sql, values)
            return cursor.fetchall()

    @contextmanager
    def watched(self) -> Iterator[None]:
        try:
            with self.watchdog.waiting():
                yield
        except psycopg2.Error:
            if not self.watchdog.fired:
                raise
            self._end_backend()
            raise psycopg2.OperationalError(self.waits.complaint) from None

    def is_working(self) -> bool | None:
        """Whether the server is running our statement. None if it cannot tell."""
        if self.address is None:
            return False
        try:
            with closing(_open(self.address, self.waits)) as other:
                if not self.identity or other.rows(_IDENTITY)[0][1] != self.identity[1]:
                    return None  # a balancer may have chosen another replica
                states = other.rows(
                    f"SELECT {_IS_WORKING} {_OUR_BACKEND}", self.waits.timeout / 2, *self.identity
                )
        except psycopg2.Error as error:
            return False if type(translated(error)) is TransientError else None
        return states[0][0] if states else False

    def _end_backend(self) -> None:
        """End our backend, which might otherwise keep its transaction and its locks."""
        identity, self.identity = self.identity, None
        if self.address is not None and identity:
            with suppress(psycopg2.Error), closing(_open(self.address, self.waits)) as other:
                other.rows(f"SELECT pg_terminate_backend(pid) {_OUR_BACKEND}", *identity)


class _WatchedCursor(extensions.cursor):
    connection: WatchedConnection

    def execute(self, *arguments: Any, **options: Any) -> None:
        with self.connection.watched():
            super().execute(*arguments, **options)

    def copy_expert(self, *arguments: Any, **options: Any) -> None:
        with self.connection.watched():
            super().copy_expert(*arguments, **options)


def address_of(url: "URL") -> dict[str, Any]:
    """The arguments of `psycopg2.connect` for a URL."""
    address = url.translate_connect_args(username="user", database="dbname")
    return address | {option: ",".join(values) for option, values in url.normalized_query.items()}


def message_of(error: psycopg2.Error) -> str:
    """An error's message and hint, on one line."""
    if not error.diag.message_primary:
        return " ".join(str(error).split())
    return ". ".join(filter(None, (error.diag.message_primary, error.diag.message_hint)))


def translated(error: psycopg2.Error) -> LoadError:
    """Our error for one of psycopg2's. Its class says whether and how to retry."""
    text, code = message_of(error), error.pgcode
    if code == "55P03" or any(phrase in text for phrase in _CROWDED):
        return CrowdedOutError(text)
    if code == "57014":
        return TimedOutError(text)
    if code == "72000":
        return StartOverError(text)
    if code:
        return TransientError(text) if code[:2] in _TRANSIENT_CLASSES else RejectedError(text)
    return LoadError(text) if any(phrase in text for phrase in _REFUSED) else TransientError(text)
