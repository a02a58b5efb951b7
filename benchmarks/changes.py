"""Change a copy of `lineitem` as a day's work would, for the suites that time a refresh."""

from benchmarks import lineitem
from seg_assets_tests.servers import Database

_RANDOM = {"postgres": "random()", "mariadb": "rand()", "sqlite": "(abs(random()) / 9.223e18)"}
_ADDED_LINES = 100


def scatter(database: Database, share: float, day: int = 1) -> None:
    """Update, delete and insert rows at random, a third of `share` each."""
    chosen = f"{_RANDOM[database.engine]} < {share / 3:.9f}"
    with_new_key = ", ".join(
        f"{name} + {day * _ADDED_LINES}" if name == "l_linenumber" else name
        for name in lineitem.column_names(database)
    )
    database.execute(
        f"update lineitem set l_quantity = l_quantity + 1 where {chosen}",
        f"delete from lineitem where {chosen}",
        f"insert into lineitem select {with_new_key} from lineitem "
        f"where l_linenumber < {_ADDED_LINES} and {chosen}",
    )
    lineitem.settle(database)


def update(database: Database, where: str) -> None:
    database.execute(f"update lineitem set l_quantity = l_quantity + 1 where {where}")
    lineitem.settle(database)
