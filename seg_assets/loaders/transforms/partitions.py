"""A transform's partitions, each with a fingerprint of all that it is computed from."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from xxhash import xxh3_128_hexdigest

from seg_assets.core.plan import MAX_SEGMENTS
from seg_assets.core.values import NULL_SEGMENT, spell
from seg_assets.lake.records import DataFile
from seg_assets.loaders.transforms.query_runner import NUMBER, QueryRunner, Routing, Shown
from seg_assets.loaders.transforms.tallies import NULL, TooManyGranulesError, hash_basis, tally
from seg_assets.query_analysis.granules import HOLE, key_sql
from seg_assets.query_analysis.strategy import Strategy
from seg_assets.sql.dialect import DUCKDB

WHOLE = "all"

_MOST_READS = 4
"""Of an input's files, on average, before it is cheaper to sort their rows once."""


@dataclass(frozen=True)
class Partition:
    key: str
    fingerprint: str | None
    filter: str
    data_files: Mapping[str, Sequence[DataFile]] = field(default_factory=dict)
    """Of the driving inputs."""
    granule: str | None = None


@dataclass(frozen=True)
class Partitioning:
    strategy: Strategy
    partitions: list[Partition]
    tallies: dict[str, Any] = field(default_factory=dict)
    """To keep for the next run."""

    def shown(self, runner: QueryRunner, partitions: Sequence[Partition]) -> dict[str, Shown]:
        """What the query has to see to give these partitions."""
        shown = {table: runner.whole(table) for table in runner.inputs}
        wanted = {partition.granule for partition in partitions}
        for table in self.strategy.drivers:
            data_files = list(
                {id(p): p for own in partitions for p in own.data_files.get(table, ())}.values()
            )
            shown[table] = Shown(data_files)
            granule = self.strategy.granules.get(table)
            if granule and any(self.tallies[table][p.version].keys() - wanted for p in data_files):
                shown[table] = Shown(data_files, _among(f"TRY({granule.sql})", wanted))
        return shown

    def stage(
        self, runner: QueryRunner, partitions: Sequence[Partition]
    ) -> dict[str, dict[str, Shown]]:
        """What each sees, by key. Rows that several would read are read once, beforehand."""
        each = {own.key: self.shown(runner, [own]) for own in partitions}
        if len(partitions) < 2:
            return each
        for table, rows in self.shown(runner, partitions).items():
            granule = self.strategy.granules.get(table)
            if table not in self.strategy.drivers:
                runner.hold(table, rows)
            elif granule and sum(
                len(e[table].data_files) for e in each.values()
            ) > _MOST_READS * len(rows.data_files):
                keys = [None if own.granule == NULL else own.granule for own in partitions]
                runner.hold(table, rows, Routing(key_sql(f"TRY({granule.sql})"), keys))
                for number, own in enumerate(partitions):
                    each[own.key][table] = Shown((), f"{NUMBER} = {number}")
        return each

    def routing(self, runner: QueryRunner, partitions: Sequence[Partition]) -> Routing | None:
        """How one query's rows are sorted into these granules, if the result tells."""
        if self.strategy.output is None:
            return None
        column, template = self.strategy.output
        names = [name.lower() for name in runner.names]
        if isinstance(column, str) and column not in names:
            return None
        position = column if isinstance(column, int) else names.index(column)
        keys = [None if p.granule == NULL else p.granule for p in partitions]
        return Routing(key_sql(template.replace(HOLE, f"#{position + 1}")), keys)


def partition(
    runner: QueryRunner, strategy: Strategy, code: str, memo: Mapping[str, Any]
) -> Partitioning:
    """`memo` is what the last run kept."""
    lookups = [(t, m.version) for t, m in runner.inputs.items() if t not in strategy.drivers]
    columns = [manifest.columns for manifest in runner.inputs.values()]
    basis = _hash(code, strategy.kind, strategy.granules, lookups, columns)
    if strategy.kind != "timestamp" and (orders := runner.orders):
        basis = _hash(basis, orders)
    if strategy.kind == "mapping":
        several = len(strategy.drivers) > 1
        partitions = [
            Partition(
                f"{table} {record.key}" if several else record.key,
                _hash(basis, table, record.data_file.version),
                f"segment {record.key} of {table}",
                {table: [record.data_file]},
            )
            for table in strategy.drivers
            for record in runner.inputs[table].records
        ]
        return Partitioning(strategy, partitions)
    if strategy.kind == "timestamp":
        try:
            tallied = _hash(code, strategy.granules, columns, hash_basis())
            known = memo.get("tallies", {}) if memo.get("tallies", {}).get("") == tallied else {}
            found = _by_granule(runner, strategy, basis, known)
            found.tallies[""] = tallied
            return found
        except TooManyGranulesError:
            reason = f"{strategy.reason} makes more than {MAX_SEGMENTS:,} granules"
            return partition(runner, Strategy("full_reduction", reason), code, memo)
    return Partitioning(
        strategy, [Partition(WHOLE, None if strategy.volatile else basis, "every row")]
    )


def _by_granule(
    runner: QueryRunner, strategy: Strategy, basis: str, known: Mapping[str, Any]
) -> Partitioning:
    tallies = {t: tally(runner, t, g, known.get(t, {})) for t, g in strategy.granules.items()}
    data_files: dict[str, dict[str, list[DataFile]]] = defaultdict(lambda: defaultdict(list))
    sums: dict[str, dict[str, tuple[int, int]]] = defaultdict(dict)
    for table in strategy.drivers:
        for data_file in runner.whole(table).data_files:
            for granule, (rows, total, _) in tallies[table].get(data_file.version, {}).items():
                data_files[granule][table].append(data_file)
                before = sums[granule].get(table, (0, 0))
                sums[granule][table] = (before[0] + rows, (before[1] + total) % 2**64)
    if len(data_files) > MAX_SEGMENTS:
        raise TooManyGranulesError
    shown = next(iter(strategy.granules.values())).sql
    partitions = [
        Partition(
            NULL_SEGMENT if granule == NULL else spell(granule),
            _hash(basis, sums[granule]),
            f"{shown} IS NULL" if granule == NULL else f"{shown} = {DUCKDB.text(granule)}",
            data_files[granule],
            granule,
        )
        for granule in sorted(data_files, key=lambda granule: (granule == NULL, granule))
    ]
    return Partitioning(strategy, partitions, tallies)


def _among(granule: str, keys: set[str | None]) -> str:
    listed = ", ".join(DUCKDB.text(key) for key in sorted(k for k in keys if k and k != NULL))
    terms = [f"{granule} IS NULL"] * (NULL in keys) + [f"{key_sql(granule)} = ''"] * ("" in keys)
    return " OR ".join(terms + [f"{key_sql(granule)} IN ({listed})"] * bool(listed))


def _hash(*values: object) -> str:
    return xxh3_128_hexdigest(repr(values).encode())
