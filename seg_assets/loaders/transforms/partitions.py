"""Cut a transform into partitions, each with a fingerprint of all that it is computed from.

Fingerprints are stored in the lake, so a change to what `_hash` is given recomputes every table.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from xxhash import xxh3_128_hexdigest

from seg_assets.core.plan import MAX_SEGMENTS
from seg_assets.core.values import NULL_SEGMENT, spell
from seg_assets.lake.records import DataFile
from seg_assets.loaders.transforms.query_runner import (
    PARTITION_NUMBER,
    InputRows,
    QueryRunner,
    Routing,
)
from seg_assets.loaders.transforms.row_hashes import NULL, TooManyGranulesError, hash_basis
from seg_assets.loaders.transforms.tallies import tally
from seg_assets.query_analysis.granules import HOLE, key_sql
from seg_assets.query_analysis.strategy import Strategy
from seg_assets.sql.dialect import DUCKDB

WHOLE = "all"
"""The key of the only partition of a transform that is computed as a whole."""

_MOST_READS = 4
"""How often an input's files may be read, on average, before sorting their rows once is cheaper."""


@dataclass(frozen=True)
class TransformPartition:
    """A segment of a transform: one segment of an input, one granule, or the whole result."""

    key: str
    fingerprint: str | None
    """None if the result may differ each time."""
    filter: str
    data_files: Mapping[str, Sequence[DataFile]] = field(default_factory=dict)
    """The files that it needs of each driver: an input that the transform is cut by."""
    granule: str | None = None
    segment: str | None = None
    """For a mapping, the key of its driver's segment."""


@dataclass(frozen=True)
class Partitioning:
    """All partitions of a transform, and the strategy that gave them."""

    strategy: Strategy
    partitions: list[TransformPartition]
    tallies: dict[str, Any] = field(default_factory=dict)
    """By input and then by data file's version. The manifest keeps them for the next run."""

    def input_rows(
        self, runner: QueryRunner, partitions: Sequence[TransformPartition]
    ) -> dict[str, InputRows]:
        """The rows of each input that the query needs, to give these partitions."""
        inputs = {table: runner.all_rows(table) for table in runner.inputs}
        wanted = {partition.granule for partition in partitions}
        for table in self.strategy.drivers:
            by_id = {id(f): f for p in partitions for f in p.data_files.get(table, ())}
            data_files = list(by_id.values())
            inputs[table] = InputRows(data_files)
            granule = self.strategy.granules.get(table)
            if granule and any(self.tallies[table][f.version].keys() - wanted for f in data_files):
                inputs[table] = InputRows(data_files, _among(f"TRY({granule.sql})", wanted))
        return inputs

    def prepare_inputs(
        self, runner: QueryRunner, partitions: Sequence[TransformPartition]
    ) -> dict[str, dict[str, InputRows]]:
        """Each partition's input rows, by its key. Rows that several need are read once, here."""
        by_key = {partition.key: self.input_rows(runner, [partition]) for partition in partitions}
        if len(partitions) < 2:
            return by_key
        for table, rows in self.input_rows(runner, partitions).items():
            granule = self.strategy.granules.get(table)
            file_reads = sum(len(inputs[table].data_files) for inputs in by_key.values())
            if table not in self.strategy.drivers:
                runner.materialize(table, rows)
            elif granule and file_reads > _MOST_READS * len(rows.data_files):
                keys = [None if p.granule == NULL else p.granule for p in partitions]
                runner.materialize(table, rows, Routing(key_sql(f"TRY({granule.sql})"), keys))
                for number, partition in enumerate(partitions):
                    by_key[partition.key][table] = InputRows((), f"{PARTITION_NUMBER} = {number}")
        return by_key

    def routing(
        self, runner: QueryRunner, partitions: Sequence[TransformPartition]
    ) -> Routing | None:
        """How to sort one query's rows into these partitions, if the result has their granule."""
        if self.strategy.output is None:
            return None
        column, template = self.strategy.output
        names = [name.lower() for name in runner.names]
        if isinstance(column, str) and column not in names:
            return None
        position = column if isinstance(column, int) else names.index(column)
        keys = [None if p.granule == NULL else p.granule for p in partitions]
        return Routing(key_sql(template.replace(HOLE, f"#{position + 1}")), keys)


def shape_of(runner: QueryRunner, strategy: Strategy, code: str) -> str:
    """A hash of all that partitions depend on, besides their inputs' columns and rows."""
    orders = {} if strategy.kind == "timestamp" else runner.orders
    return _hash(code, [*runner.inputs], strategy.kind, strategy.drivers, strategy.granules, orders)


def cut_transform(
    runner: QueryRunner, strategy: Strategy, code: str, memo: Mapping[str, Any]
) -> Partitioning:
    """Cut by the strategy. `code` is the SQL's version, and `memo` is the last manifest's."""
    lookups = [(t, m.version) for t, m in runner.inputs.items() if t not in strategy.drivers]
    columns = [manifest.columns for manifest in runner.inputs.values()]
    basis = _hash(code, strategy.kind, strategy.granules, lookups, columns)
    if strategy.kind != "timestamp" and (orders := runner.orders):
        basis = _hash(basis, orders)
    if strategy.kind == "mapping":
        several = len(strategy.drivers) > 1
        partitions = [
            TransformPartition(
                f"{table} {record.key}" if several else record.key,
                _hash(basis, table, record.data_file.version),
                f"segment {record.key} of {table}",
                {table: [record.data_file]},
                segment=record.key,
            )
            for table in strategy.drivers
            for record in runner.inputs[table].records
        ]
        return Partitioning(strategy, partitions)
    if strategy.kind == "timestamp":
        try:
            tally_basis = _hash(code, strategy.granules, columns, hash_basis())
            known = (
                memo.get("tallies", {}) if memo.get("tallies", {}).get("") == tally_basis else {}
            )
            partitioning = _by_granule(runner, strategy, basis, known)
            partitioning.tallies[""] = tally_basis
            return partitioning
        except TooManyGranulesError:
            reason = f"{strategy.reason} makes more than {MAX_SEGMENTS:,} granules"
            return cut_transform(runner, Strategy("full_reduction", reason), code, memo)
    return Partitioning(
        strategy, [TransformPartition(WHOLE, None if strategy.volatile else basis, "every row")]
    )


def _by_granule(
    runner: QueryRunner, strategy: Strategy, basis: str, known: Mapping[str, Any]
) -> Partitioning:
    tallies = {t: tally(runner, t, g, known.get(t, {})) for t, g in strategy.granules.items()}
    data_files: dict[str, dict[str, list[DataFile]]] = defaultdict(lambda: defaultdict(list))
    sums: dict[str, dict[str, tuple[int, int]]] = defaultdict(dict)
    for table in strategy.drivers:
        for data_file in runner.all_rows(table).data_files:
            for granule, (rows, total, _) in tallies[table].get(data_file.version, {}).items():
                data_files[granule][table].append(data_file)
                before = sums[granule].get(table, (0, 0))
                sums[granule][table] = (before[0] + rows, (before[1] + total) % 2**64)
    if len(data_files) > MAX_SEGMENTS:
        raise TooManyGranulesError
    sql = next(iter(strategy.granules.values())).sql
    partitions = [
        TransformPartition(
            NULL_SEGMENT if granule == NULL else spell(granule),
            _hash(basis, sums[granule]),
            f"{sql} IS NULL" if granule == NULL else f"{sql} = {DUCKDB.text(granule)}",
            data_files[granule],
            granule,
        )
        for granule in sorted(data_files, key=lambda granule: (granule == NULL, granule))
    ]
    return Partitioning(strategy, partitions, tallies)


def _among(granule: str, keys: set[str | None]) -> str:
    """The SQL condition that the expression `granule` has one of these keys."""
    terms = []
    if NULL in keys:
        terms.append(f"{granule} IS NULL")
    if "" in keys:
        terms.append(f"{key_sql(granule)} = ''")
    if others := sorted(key for key in keys if key and key != NULL):
        terms.append(f"{key_sql(granule)} IN ({', '.join(map(DUCKDB.text, others))})")
    return " OR ".join(terms)


def _hash(*values: object) -> str:
    return xxh3_128_hexdigest(repr(values).encode())
