"""Copy rows that are in the lake into a segment that is being rewritten."""

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from seg_assets.lake.reader import tables_in
from seg_assets.lake.records import DataFile
from seg_assets.lake.store import Store
from seg_assets.schema.evolve import conformed


def carried_rows(
    store: Store,
    data_file: DataFile,
    schema: pa.Schema,
    only: tuple[str, Sequence[str]] | None = None,
    conform: Callable[[pa.Table, pa.Schema], pa.Table] = conformed,
) -> Iterator[pa.Table]:
    """A data file's rows in this schema. `only` is a column, and its values in the rows to copy."""
    for table in tables_in(store, data_file.path):
        if only:
            table = table.filter(pc.is_in(table[only[0]], pa.array(only[1])))
        yield conform(table, schema)
