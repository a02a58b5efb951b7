"""List the proofs of a MySQL scan's rows, and fetch rows by them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from seg_assets.core.protocols import Emit, Prefixes
from seg_assets.sources.database.link import Link, ProofQuery, by_label

_PREFIXES_AT_ONCE = 150_000  # keeps a statement under the 4 MB that older servers take
_LONGEST_LIST_BYTES = 2**30


@dataclass(frozen=True)
class MySQLProofReader:
    """The `ProofReader` for MySQL and MariaDB."""

    link: Link
    connection: Any
    query: ProofQuery

    def list_prefixes(self, bits: int) -> dict[int, Prefixes]:
        """The server cuts a list at its `max_allowed_packet`, and then that does not add up."""
        query, width = self.query, bits // 8
        prefix = f"UNHEX(LPAD(HEX(proof >> {64 - bits}), {2 * width}, '0'))"
        sql = by_label(query.label, query.body, query.proof, f"GROUP_CONCAT({prefix} SEPARATOR '')")
        [(usual,)] = self._rows("SELECT @@group_concat_max_len")
        self._rows(f"SET group_concat_max_len = {_LONGEST_LIST_BYTES}")
        try:
            lists = self._rows(sql)
        finally:
            if self.connection.open:  # the user's SQL may depend on it
                self._rows(f"SET group_concat_max_len = {usual}")
        return {
            int(label): np.frombuffer(data, f">u{width}", len(data) // width).astype(f"u{width}")
            for label, data in lists
            if data
        }

    def fetch(self, prefixes: Prefixes, emit: Emit) -> None:
        rows, shift = self.query.rows, 64 - 8 * prefixes.itemsize
        for at in range(0, len(prefixes), _PREFIXES_AT_ONCE):
            listed = ",".join(map(str, prefixes[at : at + _PREFIXES_AT_ONCE].tolist()))
            # With IS TRUE, MariaDB does not turn a long list into a join.
            sql = f"{rows.sql} AND ({self.query.proof} >> {shift} IN ({listed})) IS TRUE"
            self.link.stream(self.connection, replace(rows, sql=sql), emit)

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.link.rows(self.connection, sql)
