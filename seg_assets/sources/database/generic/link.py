"""Stream rows through SQLAlchemy."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from seg_assets.core.errors import RejectedError, TransientError
from seg_assets.core.protocols import Emit
from seg_assets.sources.database.link import Link, Statement
from seg_assets.sources.database.object_rows import chunks, decode

# SQLAlchemy logs a traceback when it cannot close the cursor of a refused statement.
logging.getLogger("sqlalchemy.pool").addHandler(logging.NullHandler())


@dataclass(frozen=True, kw_only=True)
class GenericLink(Link):
    def connect(self) -> Any:
        engine = sa.create_engine(self.address, poolclass=sa.NullPool)
        # Without parameters, `%` and `:` in a value mean nothing to the driver.
        return engine.connect().execution_options(no_parameters=True)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DBAPIError as error:
            lost = error.connection_invalidated or isinstance(error, sa.exc.InterfaceError)
            transient = lost or isinstance(error, sa.exc.OperationalError)
            raise (TransientError if transient else RejectedError)(_message(error)) from None
        except (sa.exc.PendingRollbackError, ConnectionError) as error:
            raise TransientError(str(error)) from None

    def rows(self, connection: Any, sql: str, limit: int | None = None) -> list[tuple[Any, ...]]:
        if limit is None:
            return [tuple(row) for row in connection.exec_driver_sql(sql)]
        with self.cursor(connection, sql) as result:
            return [tuple(row) for row in result.fetchmany(limit)]

    def stream(self, connection: Any, statement: Statement, emit: Emit) -> None:
        with self.cursor(connection, statement.sql) as result:
            for rows in chunks(result):
                emit(decode(rows, statement))

    def cursor(self, connection: Any, sql: str) -> closing[Any]:
        return closing(connection.exec_driver_sql(sql, execution_options={"stream_results": True}))


def _message(error: sa.exc.DBAPIError) -> str:
    match getattr(error.orig, "args", ()):
        case [{"M": text}]:  # pg8000 gives the fields of the server's answer
            return str(text)
        case _:
            return str(error.orig)
