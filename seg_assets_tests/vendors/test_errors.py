"""Which of a driver's errors are worth another attempt."""

import socket
from importlib import import_module

import pytest
import sqlalchemy as sa

from seg_assets.core.errors import LoadError, RejectedError, TransientError
from seg_assets.sql.sqlalchemy_errors import explained
from seg_assets_tests.servers import HOST

REMARK = b"DB-Lib error message 20018, severity 14:\nGeneral SQL Server error: Check messages\n"
DENIED = b"The SELECT permission was denied on the object 't'."


def ours(error, wrapper=sa.exc.OperationalError):
    with pytest.raises(LoadError) as raised, explained():
        raise wrapper("SELECT 1", None, error)
    return raised.value


@pytest.mark.slow
@pytest.mark.parametrize(
    ("given", "kind"),
    [
        ((229, DENIED + REMARK), RejectedError),
        (((18456, b"Login failed for user 'u'." + REMARK),), RejectedError),
        ((8134, "Divide by zero error encountered."), RejectedError),
        ((1205, b"Transaction was deadlocked." + REMARK), TransientError),
        (((40613, b"Database is not currently available."),), TransientError),
    ],
)
def test_pymssqls_errors_are_told_apart_by_number(given, kind):
    error = ours(import_module("pymssql").OperationalError(*given))

    assert type(error) is kind
    assert "DB-Lib" not in str(error) and "b'" not in str(error)


@pytest.mark.slow
def test_a_sql_server_that_is_down_is_tried_again():
    with socket.socket() as closed:
        closed.bind((HOST, 0))
        engine = sa.create_engine(f"mssql+pymssql://u:p@{HOST}:{closed.getsockname()[1]}/db")
        with pytest.raises(TransientError, match="Unable to connect"), explained():
            engine.connect()


@pytest.mark.parametrize(
    ("state", "kind"),
    [("28000", RejectedError), ("IM002", RejectedError), ("08S01", TransientError)],
)
def test_odbc_errors_are_told_apart_by_state(state, kind):
    assert type(ours(Exception(state, "[ODBC Driver] ..."), sa.exc.InterfaceError)) is kind


@pytest.mark.parametrize("driver", ["pg8000", "psycopg2"])
def test_a_wrong_password_is_not_tried_again(postgres, driver):
    url = sa.make_url(postgres.url).set(drivername=f"postgresql+{driver}", password="wrong")
    with pytest.raises(RejectedError, match="authentication failed"), explained():
        sa.create_engine(url).connect()
