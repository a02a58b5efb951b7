"""Work on rows that are in the lake already, and may be in the source no more."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any
from zoneinfo import ZoneInfo

import duckdb
import pyarrow as pa

from seg_assets.core.errors import LoadError
from seg_assets.lake import duck
from seg_assets.lake.records import Columns, DataFile, SegmentRecord
from seg_assets.lake.router import Router
from seg_assets.lake.table import LakeTable, schema_of
from seg_assets.sql.convert import conform
from seg_assets.sql.predicates import ALWAYS, flag

_BATCH_ROWS = 16_384


class Rewriter:
    """Conditions are DuckDB's SQL on the view `kept`."""

    def __init__(self, table: LakeTable, connection: duckdb.DuckDBPyConnection) -> None:
        self.table = table
        self.connection = connection

    def show(self, name: str, columns: Columns, paths: Iterable[str | None]) -> None:
        """As a view, with the column `duck.FILE`."""
        found = filter(None, paths)
        duck.attach(self.connection, name, self.table, schema_of(columns), found, with_file=True)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql).fetchall()

    def regroup(
        self,
        paths: Iterable[str | None],
        columns: tuple[Columns, Columns],
        label: str = "0",
        labels: Sequence[int] = (0,),
        where: str = ALWAYS,
        *,
        write: bool = True,
    ) -> dict[int, DataFile]:
        """Write these files' rows anew by label, from the first columns to the second."""
        self.show("kept", columns[0], paths)
        sql = f"SELECT * EXCLUDE ({duck.FILE}), ({label})::bigint FROM kept WHERE {where}"
        return self.write(sql, columns[1], labels, keep=write)

    def write(
        self, sql: str, columns: Columns, labels: Sequence[int] = (0,), *, keep: bool = True
    ) -> dict[int, DataFile]:
        """A query's rows. With several labels, its last column has each row's."""
        schema = schema_of(columns)
        with Router(self.table.store if keep else None, schema, labels) as router:
            for batch in self.connection.sql(sql).to_arrow_reader(_BATCH_ROWS):
                own = batch.columns[-1].to_numpy() if len(labels) > 1 else None
                router.add(conform(pa.Table.from_batches([batch]), schema), own)
            return router.finish()

    def without(
        self, records: Sequence[SegmentRecord], columns: Columns, doomed: str
    ) -> list[SegmentRecord]:
        """The same segments, less the rows that match. Files with no such row stay as they are."""
        self.show("kept", columns, (record.data_file.path for record in records))
        hit = {
            file for (file,) in self.rows(f"SELECT DISTINCT {duck.FILE} FROM kept WHERE {doomed}")
        }
        rest = []
        for record in records:
            old = record.data_file
            if old.path and self.table.store.locate(old.path) in hit:
                left = self.regroup([old.path], (columns, columns), where=f"{flag(doomed)} = 0")
                record = rewritten(record, left[0])
            rest.append(record)
        return rest


def rewritten(record: SegmentRecord, data_file: DataFile) -> SegmentRecord:
    """The source no longer vouches for these rows, so a run that covers them reads them."""
    as_read = record.as_read or record.data_file.version
    return replace(record, data_file=data_file, fingerprint=None, stamp=None, as_read=as_read)


@contextmanager
def rewriting(table: LakeTable, zone: ZoneInfo) -> Iterator[Rewriter]:
    try:
        with closing(duck.connect(zone)) as connection:
            yield Rewriter(table, connection)
    except (duckdb.Error, OSError) as error:
        raise LoadError(f"cannot rewrite the rows that {table.name} keeps: {error}") from None
