"""Read a data file back, in bounded memory."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from seg_assets.lake.store import Store

_BATCH_ROWS = 32_768
# Other tools compact a table into view types, which Arrow cannot filter.
_WITHOUT_VIEW = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}


def tables_in(
    store: Store, path: str | None, columns: list[str] | None = None
) -> Iterator[pa.Table]:
    if path is None:
        return
    with store.explained(), store.open(path) as file:
        for batch in pq.ParquetFile(file, pre_buffer=False).iter_batches(
            _BATCH_ROWS, None, columns
        ):
            plain = [own.with_type(_WITHOUT_VIEW.get(own.type, own.type)) for own in batch.schema]
            yield pa.Table.from_batches([batch.cast(pa.schema(plain))])
