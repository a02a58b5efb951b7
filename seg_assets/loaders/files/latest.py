"""Where a table of files has a `primary_key`, keep the latest row of each.

That is the row of the file that arrived last and, within one run, has the latest time and then
the last name. Within one file it is the last row.
"""

from collections.abc import Collection, Sequence

import pyarrow as pa

from seg_assets.core.files import FILE_COLUMN
from seg_assets.lake.duck import FILE
from seg_assets.lake.records import Columns, SegmentRecord
from seg_assets.lake.rewriting import Rewriter, rewritten
from seg_assets.pipeline.deduplicate import key_columns
from seg_assets.sources.files.names import natural
from seg_assets.sql.dialect import DUCKDB


def keep_latest(
    rewriter: Rewriter,
    records: Sequence[SegmentRecord],
    columns: Columns,
    primary_key: Sequence[str],
    settled: Collection[str],
) -> list[SegmentRecord]:
    """The `settled` parts share no key among themselves."""
    quoted = [DUCKDB.quote(name) for name in key_columns(primary_key, columns)]
    key = ", ".join(quoted)
    files = [file for record in records for file in record.files]
    files.sort(key=lambda file: (file.arrived, file.modified, natural(file.name)))
    ranks = pa.table({"_name": [file.name for file in files], "_rank": range(len(files))})
    paths = [record.data_file.path for record in records]
    rewriter.connection.register("ranks", ranks)
    rewriter.show("every", columns, paths)
    rewriter.show("fresh", columns, (path for path in paths if path not in settled))
    rewriter.rows(
        f"CREATE TEMP TABLE repeated AS SELECT {key}, arg_max(_name, _rank) AS _winner, "
        f"list(DISTINCT {FILE}) AS _parts FROM every JOIN ranks ON _name = {FILE_COLUMN} "
        f"SEMI JOIN fresh USING ({key}) GROUP BY {key} HAVING count(*) > 1"
    )
    hit = {path for (path,) in rewriter.rows("SELECT DISTINCT unnest(_parts) FROM repeated")}
    latest = (
        f"SELECT {', '.join(DUCKDB.quote(name) for name, _ in columns)} "
        f"FROM (SELECT *, row_number() OVER () AS _n FROM kept) LEFT JOIN repeated USING ({key}) "
        f"WHERE _winner IS NULL OR _winner = {FILE_COLUMN} "
        f"QUALIFY _winner IS NULL OR _n = max(_n) OVER (PARTITION BY {key}) ORDER BY _n"
    )
    thinned = []
    for record in records:
        if (path := record.data_file.path) and rewriter.table.store.locate(path) in hit:
            rewriter.show("kept", columns, [path])
            left = rewriter.write(latest, columns)[0]
            record = rewritten(record, left) if left.rows < record.data_file.rows else record
        thinned.append(record)
    return thinned
