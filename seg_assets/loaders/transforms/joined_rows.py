"""Find the partitions whose rows join to the changed rows of a lookup."""

from collections.abc import Sequence
from itertools import zip_longest

from seg_assets.lake.duck import FILE
from seg_assets.lake.records import DataFile
from seg_assets.loaders.transforms.partitions import Partitioning, TransformPartition
from seg_assets.loaders.transforms.query_runner import InputRows, QueryRunner
from seg_assets.loaders.transforms.row_hashes import NULL, row_hash
from seg_assets.query_analysis.granules import Granule, key_sql
from seg_assets.query_analysis.join_paths import Path
from seg_assets.sql.dialect import DUCKDB


def joined_partitions(
    runner: QueryRunner,
    partitioning: Partitioning,
    partitions: Sequence[TransformPartition],
    path: Path,
    old: Sequence[DataFile],
    new: Sequence[DataFile],
) -> list[TransformPartition]:
    """Those partitions that the difference between a lookup's files reaches along one path.

    The lookups on the way are read as they are now. That is enough: a row that they have lost is a
    change of their own, which is followed in the same way.
    """
    driver = path[-1].next_table
    needed = {file.path: file for p in partitions for file in p.data_files.get(driver, ())}
    granule = partitioning.strategy.granules.get(driver)
    result = f"{key_sql(f'TRY({_of(granule)})')}" if granule else FILE
    sql = _changed_keys(runner, path, old, new)
    for hop, onward in zip_longest(path, path[1:]):
        table = hop.next_table
        rows = runner.all_rows(table) if onward else InputRows(list(needed.values()))
        runner.set_input(table, rows, with_file=not (onward or granule))
        matches = (f"{_of(theirs)} = changed.k{n}" for n, (_, theirs) in enumerate(hop.keys))
        outputs = _keys([own for own, _ in onward.keys]) if onward else result
        sql = (
            f"SELECT DISTINCT {outputs} FROM {DUCKDB.quote(table)} AS input "
            f"SEMI JOIN ({sql}) AS changed ON {' AND '.join(matches)}"
        )
    found = {NULL if key is None else key for (key,) in runner.cursor.execute(sql).fetchall()}
    if granule:
        return [partition for partition in partitions if partition.granule in found]
    return [
        partition
        for partition in partitions
        if any(runner.locate(driver, f) in found for f in partition.data_files.get(driver, ()))
    ]


def _changed_keys(
    runner: QueryRunner, path: Path, old: Sequence[DataFile], new: Sequence[DataFile]
) -> str:
    """The SQL for the keys whose rows differ in a used column, or came or went."""
    lookup, keys = path[0].table, _keys([own for own, _ in path[0].keys])
    sides = []
    for view, sign, data_files in (("old rows", -1, old), ("new rows", 1, new)):
        runner.set_input(lookup, InputRows(data_files), name=view)
        sides.append(
            f"SELECT {keys}, {sign} AS sign, {row_hash(runner, lookup)}::HUGEINT AS row_hash "
            f'FROM "{view}" AS input'
        )
    names = ", ".join(f"k{n}" for n in range(len(path[0].keys)))
    return (
        f"SELECT {names} FROM ({' UNION ALL '.join(sides)}) GROUP BY {names} "
        "HAVING sum(sign) <> 0 OR sum(sign * row_hash) <> 0"
    )


def _keys(keys: Sequence[Granule]) -> str:
    return ", ".join(f"{_of(key)} AS k{n}" for n, key in enumerate(keys))


def _of(key: Granule) -> str:
    return key.of(f"input.{DUCKDB.quote(key.column)}")
