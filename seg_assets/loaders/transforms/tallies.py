"""Count and hash the rows that each data file of an input has in each granule.

A granule is one value of the query's time expression, such as a month. It is recomputed only if its
sum over all files changed. That notices rows that left it as well as rows that entered it, however
the input is cut, and never needs the old rows.
"""

from collections.abc import Mapping, Sequence

import duckdb
import pyarrow as pa

from seg_assets.core.plan import MAX_SEGMENTS
from seg_assets.lake.duck import FILE
from seg_assets.lake.records import DataFile
from seg_assets.loaders.transforms.query_runner import InputRows, QueryRunner
from seg_assets.pipeline.lake_tables import lake_table
from seg_assets.query_analysis.granules import TIME_TYPES, Granule, key_sql
from seg_assets.sql.dialect import DUCKDB
from seg_assets.sql.types import DIGITS_IN_64_BITS, parse_type

NULL = "\0"
"""The granule of rows with no time."""

Tallies = dict[str, list[int]]
"""One data file's granules, each with its rows, their hash, and 1 if that is the file's digest."""


class TooManyGranulesError(Exception):
    """The query would have more partitions than a table may have segments."""


def tally(
    runner: QueryRunner, table: str, granule: Granule, known: Mapping[str, Tallies]
) -> dict[str, Tallies]:
    """The tallies of each data file, by its version. Files that are `known` are not opened."""
    data_files = {
        data_file.version: data_file
        for data_file in runner.all_rows(table).data_files
        if data_file.rows
    }
    tallies = {version: known[version] for version in data_files if version in known}
    bounded = _by_bounds(
        runner,
        table,
        granule,
        [file for version, file in data_files.items() if version not in tallies],
    )
    # The two kinds of hash cannot be compared, so a granule stays with the kind that it had.
    before = [(key, entry[2]) for old in known.values() for key, entry in old.items()]
    by_rows = {key for key, _ in before} - {key for key, is_digest in before if is_digest}
    tallies |= {
        version: of_file for version, of_file in bounded.items() if by_rows.isdisjoint(of_file)
    }
    if rest := [data_file for version, data_file in data_files.items() if version not in tallies]:
        tallies |= _by_rows(runner, table, granule, rest)
    return tallies


def _by_bounds(
    runner: QueryRunner, table: str, granule: Granule, data_files: Sequence[DataFile]
) -> dict[str, Tallies]:
    """Tally, unopened, the files whose first and last time are in one granule, by their digest."""
    name, kind = next(c for c in runner.inputs[table].columns if c[0].lower() == granule.column)
    profiles = [(data_file, data_file.profile.get(name)) for data_file in data_files]
    bounded = [
        (data_file, p[1], p[2]) for data_file, p in profiles if p and not p[0] and p[1] and p[2]
    ]
    if not (bounded and granule.monotonic and kind in TIME_TYPES):
        return {}
    ends = pa.table({"low": [b[1] for b in bounded], "high": [b[2] for b in bounded]})
    runner.cursor.register("file bounds", ends)
    low, high = (key_sql(granule.of(f"{end}::{kind}")) for end in ends.column_names)
    safe = "true"
    if kind == "timestamptz" or "TIMESTAMPTZ" in granule.template:
        # Where clocks change, a later time can have an earlier granule.
        safe = " AND ".join(
            f"timezone({end}::timestamptz - INTERVAL 3 HOUR) = "
            f"timezone({end}::timestamptz + INTERVAL 3 HOUR)"
            for end in ends.column_names
        )
    keys = runner.cursor.sql(f'SELECT {low}, {high}, {safe} FROM "file bounds"').to_arrow_table()
    return {
        data_file.version: {first: [data_file.rows, data_file.digest, 1]}
        for (data_file, _, _), first, last, is_safe in zip(
            bounded, *(column.to_pylist() for column in keys.columns), strict=True
        )
        if first == last is not None and is_safe
    }


def _by_rows(
    runner: QueryRunner, table: str, granule: Granule, data_files: Sequence[DataFile]
) -> dict[str, Tallies]:
    """Tally these files by reading the columns that the query may use."""
    values = [
        f"{DUCKDB.quote(name)}::VARCHAR" if _hashes_badly(kind) else DUCKDB.quote(name)
        for name, kind in runner.inputs[table].columns
        if runner.query.may_read(name)
    ]
    runner.set_input(table, InputRows(data_files), with_file=True)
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
    tallies: dict[str, Tallies] = {}
    for file, key, count, total in rows:
        of_file = tallies.setdefault(versions[file], {})
        of_file[NULL if key is None else key] = [count, total % 2**64, 0]
    return tallies


def _hashes_badly(kind: str) -> bool:
    """DuckDB gives 0.0 and -0.0 one hash, and so it does 0 and -1 in 128 bits."""
    return (
        kind in ("real", "double") or getattr(parse_type(kind), "precision", 0) > DIGITS_IN_64_BITS
    )


def hash_basis() -> str:
    """What the hashes of rows depend on, besides the rows: DuckDB may change its function."""
    return f"DuckDB {duckdb.__version__}"
