"""Turn the errors that come through SQLAlchemy into ours, and tell which are worth a retry."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from seg_assets.core.errors import LoadError, RejectedError, TransientError
from seg_assets.core.quoting import their_words

# Packages that drivers are built on, and whose errors they do not wrap.
_TRANSPORTS = ("thrift", "thriftpy2", "requests")
_CLIENTS = ("google",)
# Classes of SQLSTATE: not supported, bad data, login, no such database, syntax or rights, a
# statement past a limit, and no ODBC driver.
_PERMANENT_STATES = ("0A", "22", "28", "3D", "42", "54", "IM")
# libpq and HiveServer2 give no code for a login that they refuse.
_BAD_LOGIN = re.compile(r"password authentication failed|Error validating the login")
# pymssql raises OperationalError for all but nine of the server's errors, so its numbers decide.
_DB_LIB_ERRORS = range(20_000, 21_000)  # the client's own: the network, and timeouts
_SQL_SERVER_TRANSIENT = {
    *(0, 64, 233, 596, 997, 10053, 10054, 10060),  # the connection or the session has ended
    *(601, 1204, 1205, 1222, 3960, 3961),  # other transactions were in the way
    *(701, 8645, 8651, 10928, 10929, 17809, 40501, 49918, 49919, 49920),  # the server is busy
    *(921, 922, 976, 983, 4221, 6005, 17142, 18401),  # it is starting, stopping or recovering
    *(40143, 40197, 40540, 40613, 42108, 42109),  # Azure is moving or waking the database
}


@contextmanager
def explained(translate: Callable[[Any], LoadError] | None = None) -> Iterator[None]:
    """Raise the block's driver errors as `LoadError` or one of its subclasses.

    For an engine whose error codes we know, `translate` takes the driver's error and decides.
    """
    try:
        yield
    except sa.exc.DBAPIError as error:
        if translate:
            raise translate(error.orig) from None
        raise (TransientError if _is_transient(error) else RejectedError)(_message(error)) from None
    except (sa.exc.PendingRollbackError, ConnectionError) as error:
        raise TransientError(str(error)) from None
    except Exception as error:
        package = type(error).__module__.partition(".")[0]
        if package in _TRANSPORTS + _CLIENTS:
            transient = package in _TRANSPORTS and not _BAD_LOGIN.search(str(error))
            raise (TransientError if transient else LoadError)(their_words(error)) from None
        raise


def _is_transient(error: sa.exc.DBAPIError) -> bool:
    """Whether a retry may help.

    The error's class is not enough: drivers raise those for a failed connection also for a wrong
    password or a missing privilege.
    """
    if error.connection_invalidated:
        return True
    if number_and_text := _from_pymssql(error.orig):
        number, _ = number_and_text
        return number in _SQL_SERVER_TRANSIENT or number in _DB_LIB_ERRORS
    if _sql_state(error.orig).startswith(_PERMANENT_STATES) or _BAD_LOGIN.search(str(error.orig)):
        return False
    return isinstance(error, sa.exc.InterfaceError | sa.exc.OperationalError)


def _sql_state(error: Any) -> str:
    match getattr(error, "args", ()):
        case [{"C": state}]:  # pg8000
            return str(state)
        case [str(state), str()] if len(state) == 5:  # pyodbc
            return state
        case _:
            return str(getattr(error, "sqlstate", None) or getattr(error, "pgcode", None) or "")


def _from_pymssql(error: Any) -> tuple[int, str] | None:
    """The number and text of a pymssql error. A connection error nests them in a tuple."""
    if type(error).__module__.startswith("pymssql"):
        match error.args:
            case [int(number), text] | [[int(number), text]]:
                return number, text.decode(errors="replace") if isinstance(text, bytes) else text
    return None


def _message(error: sa.exc.DBAPIError) -> str:
    if number_and_text := _from_pymssql(error.orig):
        number, text = number_and_text
        # The client library appends remarks of its own to what the server said.
        text = text.partition("DB-Lib error message")[0] or text
        return f"{' '.join(text.split()).rstrip('.')} (error {number})"
    match getattr(error.orig, "args", ()):
        case [{"M": text}]:  # pg8000 gives the fields of the server's answer
            return str(text)
        case _:
            return str(error.orig)
