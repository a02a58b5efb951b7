"""Count and hash an input's rows in DuckDB, by only the columns that a transform uses."""

from collections.abc import Iterable, Mapping, Sequence

import duckdb

from seg_assets.core.plan import MAX_SEGMENTS
from seg_assets.lake.duck import FILE
from seg_assets.lake.records import Columns, DataFile
from seg_assets.loaders.transforms.query_runner import InputRows, QueryRunner
from seg_assets.query_analysis.granules import Granule, key_sql
from seg_assets.sql.dialect import DUCKDB
from seg_assets.sql.types import DIGITS_IN_64_BITS, parse_type

NULL = "\0"
"""The granule of rows with no time, and of all rows if they are not grouped by time."""

Sums = dict[str, tuple[int, int]]
"""By granule, a number of rows and the sum of their hashes."""


class TooManyGranulesError(Exception):
    """The query would have more partitions than a table may have segments."""


def sums_by_file(
    runner: QueryRunner,
    table: str,
    data_files: Iterable[DataFile],
    granule: Granule | None = None,
    *,
    hashes: bool = True,
) -> dict[str, Sums]:
    """Read these files in one query, and give the sums of each by its version.

    Without `hashes` the rows are only counted, which reads no column but the granule's.
    """
    distinct = {data_file.version: data_file for data_file in data_files if data_file.rows}
    if not distinct:
        return {}
    runner.set_input(table, InputRows(list(distinct.values())), with_file=True)
    early, late = _grouping(runner.inputs[table].columns, granule)
    grouped = (
        f"SELECT {FILE} AS f, {early} AS g, count(*) AS n, "
        f'sum({row_hash(runner, table) if hashes else 0}) AS h FROM "{table}" GROUP BY 1, 2'
    )
    most = 20 * MAX_SEGMENTS
    rows = runner.cursor.execute(
        f"SELECT f, {key_sql(late)} AS k, sum(n), sum(h) FROM ({grouped}) "
        f"GROUP BY 1, 2 LIMIT {most}"
    ).fetchall()
    if len(rows) == most:
        raise TooManyGranulesError
    versions = {runner.locate(table, file): version for version, file in distinct.items()}
    sums: dict[str, Sums] = {version: {} for version in distinct}
    for file, key, count, total in rows:
        sums[versions[file]][NULL if key is None else key] = (count, total % 2**64)
    return sums


def net_sums(added: Iterable[Sums], removed: Iterable[Sums] = ()) -> Sums:
    """Some sums less others, without the granules in which they cancel out."""
    net: Sums = {}
    for sign, terms in ((1, added), (-1, removed)):
        for granule, (rows, total) in (entry for term in terms for entry in term.items()):
            before = net.get(granule, (0, 0))
            net[granule] = (before[0] + sign * rows, (before[1] + sign * total) % 2**64)
    return {granule: pair for granule, pair in net.items() if pair != (0, 0)}


def difference(sums: Mapping[str, Sums], old: Sequence[DataFile], new: Sequence[DataFile]) -> Sums:
    """How the new files' rows differ from the old files', given the sums of each file."""
    added, removed = ([sums[f.version] for f in files if f.rows] for files in (new, old))
    return net_sums(added, removed)


def row_hash(runner: QueryRunner, table: str) -> str:
    """The SQL for the hash of a row's used columns."""
    values = [_hashed(DUCKDB.quote(name), kind) for name, kind in runner.used_columns[table]]
    return f"hash(hash({', '.join(values) or 1}))"


def _hashed(column: str, kind: str) -> str:
    """What to hash of a column. DuckDB gives 0.0 and -0.0 one hash, and 0 and -1 in 128 bits."""
    if kind in ("real", "double"):
        return f"{column}, signbit({column})"
    is_wide = getattr(parse_type(kind), "precision", 0) > DIGITS_IN_64_BITS
    return f"{column}::VARCHAR" if is_wide else column


def _grouping(columns: Columns, granule: Granule | None) -> tuple[str, str]:
    """The SQL by which rows are grouped, as `g`, and the SQL that makes a granule of `g`."""
    if granule is None:
        return "NULL", "g"
    if any(name.lower() == granule.column and kind == "date" for name, kind in columns):
        # There are few days, so each is truncated once and not for each of its rows.
        return DUCKDB.quote(granule.column), f"TRY({granule.of('g')})"
    return f"TRY({granule.sql})", "g"


def hash_basis() -> str:
    """What the hashes of rows depend on, besides the rows: DuckDB may change its function."""
    return f"DuckDB {duckdb.__version__}"
