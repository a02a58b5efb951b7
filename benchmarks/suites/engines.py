"""A first load from MariaDB and from SQLite."""

from functools import partial

from benchmarks import ours, peers
from benchmarks.bench import Bench
from benchmarks.measure import Case
from benchmarks.targets import Faster, Relative
from seg_assets_tests.servers import Engine

# dlt's default route takes many minutes at scale 1.
SCALE = 0.1


def cases(bench: Bench, scale: float) -> list[Case]:
    return [*_cases(bench, "mariadb", scale), *_cases(bench, "sqlite", scale)]


def _cases(bench: Bench, engine: Engine, scale: float) -> list[Case]:
    source = partial(bench.database, engine, scale)
    return [
        Case(
            engine,
            "`seg-assets run`, `auto`",
            lambda folder: ours.load(folder, source()),
            [Faster(f"{engine}-dlt", 2), Relative(f"{engine}-connectorx")],
        ),
        Case(
            f"{engine}-connectorx",
            f"ConnectorX, {peers.CONNECTIONS} partitions",
            lambda folder: peers.load(folder, bench, source(), "connectorx_parquet"),
        ),
        Case(
            f"{engine}-dlt",
            "dlt, default backend, to Parquet",
            lambda folder: peers.load(folder, bench, source(), "dlt_pipeline", "sqlalchemy"),
        ),
    ]
