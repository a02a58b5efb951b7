"""Compute the proofs of SQLite's rows, list those of a scan, and fetch rows by them.

SQLite has no hash function, so every row passes through Python.
"""

import marshal
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from hashlib import blake2b
from itertools import repeat
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from seg_assets.core.protocols import Emit, Prefixes
from seg_assets.sources.database.link import Link, ProofQuery
from seg_assets.sources.database.object_rows import Row, chunks

_VALUES_ONLY = 2  # later versions of marshal also record which objects are shared


def proofs(rows: Sequence[Row], labelled: bool, salt: str) -> NDArray[np.uint64]:
    """A hash of each row's values and their types."""
    values = map(itemgetter(slice(-1)), rows) if labelled else rows
    packed = map(marshal.dumps, values, repeat(_VALUES_ONLY))
    if key := salt.encode():
        digests = b"".join([blake2b(key + row, digest_size=8).digest() for row in packed])
        return np.frombuffer(digests, ">u8").astype(np.uint64)
    return np.fromiter(map(xxh3_64_intdigest, packed), np.uint64, len(rows))


class SQLiteProofReader:
    """The `ProofReader` for SQLite. It finds a row again by its position in the listing's scan."""

    def __init__(self, link: Link, connection: sqlite3.Connection, query: ProofQuery) -> None:
        self._link, self._connection, self._query = link, connection, query
        self._listed: Prefixes = np.empty(0, np.uint64)

    def list_prefixes(self, bits: int) -> dict[int, Prefixes]:
        statement, kind = self._query.rows, f"u{bits // 8}"
        prefixes, labels = [np.empty(0, kind)], [np.empty(0, np.int32)]
        with closing(self._connection.execute(statement.sql)) as cursor:
            for rows in chunks(cursor):
                hashes = proofs(rows, statement.labelled, statement.salt)
                prefixes.append((hashes >> np.uint64(64 - bits)).astype(kind))
                if statement.labelled:
                    labels.append(np.array([row[-1] for row in rows], np.int32))
        self._listed = np.concatenate(prefixes)
        if not statement.labelled:
            return {int(self._query.label): self._listed}
        order = np.argsort(row_labels := np.concatenate(labels), kind="stable")
        distinct, starts = np.unique(row_labels[order], return_index=True)
        return dict(zip(distinct.tolist(), np.split(self._listed[order], starts[1:]), strict=False))

    def fetch(self, prefixes: Prefixes, emit: Emit) -> None:
        # SQLite asks once for each row, in the order of the scan. Were that ever not so, the rows
        # would not add up to the fingerprint.
        is_wanted = iter(np.isin(self._listed, prefixes).tobytes())
        self._connection.create_function("seg_assets_is_wanted", 0, is_wanted.__next__)
        rows = self._query.rows
        # The subquery's LIMIT keeps the condition from being moved into it.
        sql = f"SELECT * FROM ({rows.sql} LIMIT -1) WHERE seg_assets_is_wanted()"
        self._link.stream(self._connection, replace(rows, sql=sql), emit)
