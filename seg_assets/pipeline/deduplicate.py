"""Where a table has a `primary_key`, keep the latest row of each key.

A row is as late as its origin: the file that it came from, its account's share of a segment, or
else its segment. Of two rows from one file, the last wins. Two from any other origin are an error.
"""

from collections.abc import Collection, Iterator
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa

from seg_assets.core.errors import ConfigError, blaming, match_name
from seg_assets.core.files import FILE_COLUMN
from seg_assets.core.segment_info import ACCOUNT_COLUMN
from seg_assets.lake.duck import FILE
from seg_assets.lake.records import KEPT, Manifest, SegmentRecord
from seg_assets.lake.rewriting import Rewriter, rewriting, rewritten
from seg_assets.lake.table import LakeTable
from seg_assets.sources.files.names import natural
from seg_assets.sql.dialect import DUCKDB

_POSITION = "_seg_assets_position"


def keep_latest(
    table: LakeTable, zone: ZoneInfo, manifest: Manifest, settled: Collection[str]
) -> list[SegmentRecord]:
    """The manifest's segments, less outdated rows. The `settled` files share no key already."""
    with rewriting(table, zone) as rewriter:
        repeats = _Repeats(rewriter, manifest, settled)
        outdated = repeats.files_with_outdated_rows()
        records = [
            repeats.thinned(record) if record.data_file.path in outdated else record
            for record in manifest.records
        ]
    return [r for r in records if r.key != KEPT.key or r.data_file.rows or r.members]


class _Repeats:
    """The keys that a table has more than once, in the DuckDB table `repeats`."""

    def __init__(self, rewriter: Rewriter, manifest: Manifest, settled: Collection[str]) -> None:
        self._rewriter, self._columns = rewriter, manifest.columns
        self._by_file = any(record.files for record in manifest.records)
        by_account = any(member.name for record in manifest.records for member in record.members)
        with blaming("primary_key"):
            columns = [name for name, _ in manifest.columns]
            self._names = [match_name(name, columns, "column") for name in manifest.primary_key]
        if by_account and ACCOUNT_COLUMN not in self._names:
            self._names.append(ACCOUNT_COLUMN)  # two accounts may each have a row with one key
        self._key = [f"t.{DUCKDB.quote(name)}" for name in self._names]
        self._is_origin = f"origins.file = t.{FILE}"
        if self._by_file or by_account:
            column = FILE_COLUMN if self._by_file else ACCOUNT_COLUMN
            self._is_origin += f" AND origins.name = t.{column}"
        *_, self._paths, names = zip(*sorted(_origins(manifest)), strict=True)
        files = [rewriter.table.store.locate(path) for path in self._paths]
        origins = pa.table({"file": files, "name": names, "rank": range(len(files))})
        rewriter.connection.register("origins", origins)
        rewriter.show("every", manifest.columns, manifest.paths)
        rewriter.show("fresh", manifest.columns, manifest.paths - set(settled))
        self._find()

    def _find(self) -> None:
        key = ", ".join(f"{column} AS k{n}" for n, column in enumerate(self._key))
        is_fresh = " AND ".join(f"t.{q} = fresh.{q}" for q in map(DUCKDB.quote, self._names))
        self._rewriter.rows(
            f"CREATE TEMP TABLE repeats AS SELECT {key}, max(origins.rank) AS latest, "
            "list(DISTINCT origins.rank) AS ranks, count(*) AS copies "
            f"FROM every AS t JOIN origins ON {self._is_origin} SEMI JOIN fresh ON {is_fresh} "
            f"GROUP BY {', '.join(self._key)} HAVING count(*) > 1"
        )
        shown = ", ".join(f"k{n}::text" for n in range(len(self._key)))
        in_one_origin = f"SELECT {shown} FROM repeats WHERE copies > len(ranks) LIMIT 1"
        if not self._by_file and (found := self._rewriter.rows(in_one_origin)):
            raise ConfigError(
                f"one segment has several rows with {', '.join(self._names)} = "
                f"{', '.join(found[0])}, so none is the latest. Add the column that tells them "
                "apart to `primary_key`.",
                "primary_key",
            )

    def files_with_outdated_rows(self) -> set[str]:
        ranks = self._rewriter.rows(
            "SELECT DISTINCT rank FROM (SELECT unnest(ranks) AS rank, * FROM repeats) "
            "WHERE rank <> latest OR copies > len(ranks)"
        )
        return {self._paths[rank] for (rank,) in ranks}

    def thinned(self, record: SegmentRecord) -> SegmentRecord:
        self._rewriter.show("kept", self._columns, [record.data_file.path])
        rows, last_of_its_file = "kept", ""
        if self._by_file:
            rows = f"(SELECT *, row_number() OVER () AS {_POSITION} FROM kept)"
            last_of_its_file = (
                f"QUALIFY repeats.latest IS NULL OR t.{_POSITION} = max(t.{_POSITION}) "
                f"OVER (PARTITION BY {', '.join(self._key)}) ORDER BY t.{_POSITION}"
            )
        is_repeat = " AND ".join(f"repeats.k{n} = {column}" for n, column in enumerate(self._key))
        [latest] = self._rewriter.write(
            f"SELECT {', '.join(f't.{DUCKDB.quote(name)}' for name, _ in self._columns)} "
            f"FROM {rows} AS t LEFT JOIN origins ON {self._is_origin} "
            f"LEFT JOIN repeats ON {is_repeat} "
            f"WHERE (repeats.latest <> origins.rank) IS NOT TRUE {last_of_its_file}",
            self._columns,
        ).values()
        return rewritten(record, latest) if latest.rows < record.data_file.rows else record


def _origins(manifest: Manifest) -> Iterator[tuple[Any, str, str]]:
    """How late each origin is, the data file that has its rows, and its name in that file."""
    for position, record in enumerate(manifest.records):
        if not (path := record.data_file.path):
            continue
        for file in record.files:
            yield (file.arrived, file.modified, natural(file.name)), path, file.name
        for member in record.members:
            yield (member.read_at, position), path, member.name
        if not (record.files or record.members):
            yield (record.checked_at.timestamp(), position), path, ""
