"""For each part of an input, which granules it has rows in, and a hash of those rows.

A granule is recomputed only if its sum over all parts changed. So it is found whether rows left it
or entered it, however the input is cut, and the old rows are never needed.
"""

from collections.abc import Mapping, Sequence

import duckdb
import pyarrow as pa

from seg_assets.core.plan import MAX_SEGMENTS
from seg_assets.lake.duck import FILE
from seg_assets.lake.records import DataFile
from seg_assets.loaders.transforms.query_runner import QueryRunner, Shown
from seg_assets.pipeline.lake_tables import lake_table
from seg_assets.query_analysis.granules import TIME_TYPES, Granule, key_sql
from seg_assets.sql.dialect import DUCKDB
from seg_assets.sql.types import DIGITS_IN_64_BITS, parse_type

NULL = "\0"
"""The granule of rows with no time."""

Tallies = dict[str, list[int]]
"""By granule: rows, their hash, and 1 if that is the part's own digest."""


class TooManyGranulesError(Exception):
    pass


def tally(
    runner: QueryRunner, table: str, granule: Granule, known: Mapping[str, Tallies]
) -> dict[str, Tallies]:
    """By the part's version. Parts that are `known` are not opened."""
    data_files = {
        data_file.version: data_file
        for data_file in runner.whole(table).data_files
        if data_file.rows
    }
    found = {version: known[version] for version in data_files if version in known}
    bounded = _by_bounds(
        runner, table, granule, [p for v, p in data_files.items() if v not in found]
    )
    # The two kinds of hash cannot be compared, so a granule stays with the kind that it had.
    before = [(key, entry[2]) for tallies in known.values() for key, entry in tallies.items()]
    by_rows = {key for key, _ in before} - {key for key, is_digest in before if is_digest}
    found |= {version: own for version, own in bounded.items() if by_rows.isdisjoint(own)}
    if rest := [data_file for version, data_file in data_files.items() if version not in found]:
        found |= _by_rows(runner, table, granule, rest)
    return found


def _by_bounds(
    runner: QueryRunner, table: str, granule: Granule, data_files: Sequence[DataFile]
) -> dict[str, Tallies]:
    """A part whose first and last time are in one granule has its own hash for it."""
    name, kind = next(c for c in runner.inputs[table].columns if c[0].lower() == granule.column)
    profiles = [(data_file, data_file.profile.get(name)) for data_file in data_files]
    bounded = [
        (data_file, p[1], p[2]) for data_file, p in profiles if p and not p[0] and p[1] and p[2]
    ]
    if not (bounded and granule.monotonic and kind in TIME_TYPES):
        return {}
    ends = pa.table({"low": [b[1] for b in bounded], "high": [b[2] for b in bounded]})
    runner.cursor.register("part ends", ends)
    low, high = (key_sql(granule.of(f"{end}::{kind}")) for end in ends.column_names)
    safe = "true"
    if kind == "timestamptz" or "TIMESTAMPTZ" in granule.template:
        # Where clocks change, a later time can have an earlier granule.
        safe = " AND ".join(
            f"timezone({end}::timestamptz - INTERVAL 3 HOUR) = "
            f"timezone({end}::timestamptz + INTERVAL 3 HOUR)"
            for end in ends.column_names
        )
    keys = runner.cursor.sql(f'SELECT {low}, {high}, {safe} FROM "part ends"').to_arrow_table()
    return {
        data_file.version: {first: [data_file.rows, data_file.digest, 1]}
        for (data_file, _, _), first, last, sure in zip(
            bounded, *(column.to_pylist() for column in keys.columns), strict=True
        )
        if first == last is not None and sure
    }


def _by_rows(
    runner: QueryRunner, table: str, granule: Granule, data_files: Sequence[DataFile]
) -> dict[str, Tallies]:
    values = [
        DUCKDB.quote(name) + "::VARCHAR" * _hashes_badly(kind)
        for name, kind in runner.inputs[table].columns
        if runner.query.may_read(name)
    ]
    runner.show(table, Shown(data_files), with_file=True)
    grouped = (
        f"SELECT {FILE} AS f, TRY({granule.sql}) AS g, count(*) AS n, "
        f'sum(hash(hash({", ".join(values)}))) AS h FROM "{table}" GROUP BY 1, 2'
    )
    most = 20 * MAX_SEGMENTS
    rows = runner.cursor.execute(
        f"SELECT f, {key_sql('g')}, n, h FROM ({grouped}) LIMIT {most}"
    ).fetchall()
    if len(rows) == most:
        raise TooManyGranulesError
    store = lake_table(runner.project, table).store
    versions = {store.locate(data_file.path or ""): data_file.version for data_file in data_files}
    found: dict[str, Tallies] = {}
    for file, key, count, total in rows:
        found.setdefault(versions[file], {})[NULL if key is None else key] = [
            count,
            total % 2**64,
            0,
        ]
    return found


def _hashes_badly(kind: str) -> bool:
    """DuckDB gives 0.0 and -0.0 one hash, and so it does 0 and -1 in 128 bits."""
    return (
        kind in ("real", "double") or getattr(parse_type(kind), "precision", 0) > DIGITS_IN_64_BITS
    )


def hash_basis() -> str:
    return f"DuckDB {duckdb.__version__}"
