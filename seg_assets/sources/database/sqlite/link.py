"""Read from a SQLite file, which is never written to or created."""

import marshal
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import repeat
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from seg_assets.core.errors import CrowdedOutError, LoadError, RejectedError
from seg_assets.core.protocols import Emit
from seg_assets.sources.database.link import Link, Statement
from seg_assets.sources.database.object_rows import Row, chunks, decode

_VALUES_ONLY = 2  # later versions of marshal also record which objects are shared


@dataclass(frozen=True, kw_only=True)
class SQLiteLink(Link):
    patience: float = 30

    def open(self) -> sqlite3.Connection:
        return sqlite3.connect(
            f"{self.address.as_uri()}?mode=ro",
            uri=True,
            timeout=self.patience,
            isolation_level=None,
            check_same_thread=False,
        )

    def connect(self) -> Any:
        connection = self.open()
        connection.execute("BEGIN")
        connection.execute("SELECT count(*) FROM sqlite_master")  # the snapshot starts with a read
        return connection

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorname", "")
            if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
                raise CrowdedOutError(str(error)) from None
            if "decode to UTF-8" in str(error):
                raise RejectedError(
                    f"{str(error).split(' with text')[0]}. Repair the value, or select "
                    "CAST(column AS BLOB) in a `query`."
                ) from None
            rejected = code in ("", "SQLITE_ERROR")
            raise (RejectedError if rejected else LoadError)(str(error)) from None

    def stream(self, connection: Any, statement: Statement, emit: Emit) -> None:
        with closing(connection.execute(statement.sql)) as cursor:
            for rows in chunks(cursor):
                emit(replace(decode(rows, statement), proofs=proofs(rows, statement.labelled)))


def proofs(rows: Sequence[Row], labelled: bool) -> NDArray[np.uint64]:
    """A hash of each row's values and their types."""
    values = map(itemgetter(slice(-1)), rows) if labelled else rows
    hashes = map(xxh3_64_intdigest, map(marshal.dumps, values, repeat(_VALUES_ONLY)))
    return np.fromiter(hashes, np.uint64, len(rows))
