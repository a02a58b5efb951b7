"""Where a table has a `primary_key`, keep the latest row of each.

The row from the later snapshot wins and, within one snapshot, the one in the later segment.
"""

from collections.abc import Collection, Sequence

import pyarrow as pa

from seg_assets.core.errors import ConfigError, blaming, match_name
from seg_assets.lake.duck import FILE
from seg_assets.lake.records import Columns, Member, SegmentRecord
from seg_assets.lake.rewriting import Rewriter
from seg_assets.sql.dialect import DUCKDB


def keep_latest(
    rewriter: Rewriter,
    records: Sequence[SegmentRecord],
    columns: Columns,
    primary_key: Sequence[str],
    settled: Collection[str],
    member: str | None = None,
) -> list[SegmentRecord]:
    """`receipts` are the oldest first. The `settled` files share no key among themselves.

    `member` is the column of accounts, each of which was read at a time of its own.
    """
    names = key_columns(primary_key, columns)
    quoted = [DUCKDB.quote(name) for name in names]
    key = ", ".join(quoted)
    paths = [record.data_file.path for record in records if record.data_file.path]
    if not (new := [path for path in paths if path not in settled]):
        return list(records)
    locate = rewriter.table.store.locate
    reads = sorted(
        (own.read_at, order, locate(record.data_file.path), own.name)
        for order, record in enumerate(records)
        if record.data_file.path
        for own in record.members or [Member("")]
    )
    *_, files, members = zip(*reads, strict=True)
    ranks = {FILE: files, "_rank": range(len(reads))} | ({member: members} if member else {})
    rewriter.connection.register("ranks", pa.table(ranks))
    rewriter.show("every", columns, paths)
    rewriter.show("fresh", columns, new)
    rewriter.rows(
        f"CREATE OR REPLACE TEMP TABLE repeated AS SELECT {key}, "
        f"arg_max({FILE}, _rank) AS _winner, count(*) AS _rows, count(DISTINCT {FILE}) AS _files "
        f"FROM every JOIN ranks USING ({', '.join(filter(None, (FILE, member)))}) "
        f"SEMI JOIN fresh USING ({key}) GROUP BY {key} HAVING count(*) > 1"
    )
    shown = ", ".join(f"{column}::text" for column in quoted)
    if twice := rewriter.rows(f"SELECT {shown} FROM repeated WHERE _rows > _files LIMIT 1"):
        raise ConfigError(
            f"one segment has several rows with {', '.join(names)} = {', '.join(twice[0])}, so "
            "none is the latest. Add the column that tells them apart to `primary_key`.",
            "primary_key",
        )
    if not rewriter.rows("SELECT 1 FROM repeated LIMIT 1"):
        return list(records)
    same = " AND ".join(f"repeated.{column} = kept.{column}" for column in quoted)
    outdated = f"EXISTS (SELECT 1 FROM repeated WHERE {same} AND _winner <> kept.{FILE})"
    return rewriter.without(records, columns, outdated)


def key_columns(primary_key: Sequence[str], columns: Columns) -> list[str]:
    with blaming("primary_key"):
        return [match_name(name, [own for own, _ in columns], "column") for name in primary_key]
