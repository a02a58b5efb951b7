"""Keep the proofs of an account's rows, so that the next read can fetch only those that changed.

An account's rows move between data files, and change their order and types there. So each proof is
stored after the hash of its row, by which it is found again. If the lake's rows no longer have just
those hashes, the account is read whole.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from seg_assets.core.errors import LoadError
from seg_assets.lake.digest import Words, row_hashes
from seg_assets.lake.proofs import WORD, positions_of
from seg_assets.lake.reader import tables_in
from seg_assets.lake.records import DataFile
from seg_assets.lake.store import Store
from seg_assets.lake.writer import UNREADABLE
from seg_assets.sql.convert import conform


def paired(table: pa.Table, proofs: Words) -> Words:
    """What is stored for these rows: the hash of each, and then its proof."""
    return np.column_stack([row_hashes(table), proofs]).ravel()


@dataclass(frozen=True)
class MemberRows:
    """The rows that the lake has of one member."""

    store: Store
    data_files: Sequence[DataFile]
    column: str
    """The column that names each row's member."""
    name: str
    proofs_path: str

    def tables(self, schema: pa.Schema) -> Iterator[pa.Table]:
        """Its rows, in the columns and types of its source."""
        import pyarrow.compute as pc  # late: it slows every start

        for data_file in self.data_files:
            spelling = {name.lower(): name for name, _ in data_file.columns}
            names = [spelling[name.lower()] for name in schema.names]
            for table in tables_in(self.store, data_file.path):
                yield conform(
                    table.filter(pc.field(self.column) == self.name).select(names), schema
                )

    def proofs(self, schema: pa.Schema) -> Words | None:
        """The proof of each row of `tables`, or None if they are not known."""
        try:
            pairs = np.frombuffer(self.store.read(self.proofs_path) or b"", WORD).reshape(-1, 2)
            hashes = np.concatenate([row_hashes(table) for table in self.tables(schema)])
        except (LoadError, *UNREADABLE):
            return None
        positions = positions_of(hashes, pairs[:, 0])
        return None if positions is None else pairs[positions, 1]
