"""Write the lake of today's format, once: `python -m seg_assets_tests.stored.write`.

The folder that it makes is committed, and never written again.
"""

import json
import os
import shutil
import sys
import tempfile
from contextlib import closing
from datetime import date
from pathlib import Path

from seg_assets.lake.codec import FORMAT
from seg_assets.loaders.database import patch_job
from seg_assets_tests.kafka.cluster import Cluster
from seg_assets_tests.projects import Sandbox
from seg_assets_tests.servers import Database

HERE = Path(__file__).parent


def database(sandbox, name):
    return Database("sqlite", f"sqlite:///{sandbox.folder / name}.db")


def click(cluster, *numbers):
    """The same message whenever it is sent."""
    for n in numbers:
        cluster.send({"n": n}, partition=n % 2, topic="clicks", timestamp=1_704_067_200_000 + n)


def rows_of(table):
    """As text, which tells NaN, -0.0 and a decimal's scale."""
    return sorted(" | ".join(map(str, row.values())) for row in table.to_pylist())


def _fill(sandbox, cluster):
    shop, inbox = database(sandbox, "shop"), sandbox.folder / "inbox"
    shop.execute(
        "create table orders (id integer primary key, day date, amount integer)",
        "create table stock (country text, items)",
        "insert into stock values ('DE', 1), ('ES', 2), ('FR', 3)",
    )
    shop.insert("orders", [(n, date(2024, 1, n % 4 + 1), n * 10) for n in range(1, 13)])
    database(sandbox, "warehouse").execute("vacuum")
    inbox.mkdir()
    (inbox / "gone.csv").write_text("item,price\nnut,1\n")
    (inbox / "old.csv").write_text("item,price\nbolt,2\n")
    click(cluster.create("clicks"), 1, 2, 3)

    sandbox.run("ranged", first_day=date(2024, 1, 1), last_day=date(2024, 1, 4))
    for name in sandbox.project.names.keys() - {"ranged", "totals", "daily_history"}:
        sandbox.run(name)
    sandbox.run("totals")

    # The lake now has the only copy of order 4, in `ranged`, and of gone.csv.
    shop.execute("delete from orders where id = 4")
    (inbox / "gone.csv").unlink()
    (inbox / "wide.csv").write_text("item,price,unit\nwire,3,m\n")
    for name in ("ranged", "daily", "totals", "prices"):
        sandbox.run(name)

    # DE is read and waits, since ES fails.
    shop.execute("update stock set items = iif(country = 'DE', 10, 'many') where country < 'FR'")
    assert sandbox.attempt("stock").error


def main():
    if (target := HERE / f"format_{FORMAT}").exists():
        sys.exit(f"{target} exists, and stands for the lakes that users have. Raise FORMAT first.")
    sys.dont_write_bytecode = True
    patch_job._FEWEST_ROWS_FOR_PATCH_FILES = 0
    with tempfile.TemporaryDirectory() as temporary, closing(Cluster()) as cluster:
        os.environ["STORED_KAFKA_URL"] = cluster.url
        sandbox = Sandbox(Path(temporary) / "project")
        shutil.copytree(HERE / "project", sandbox.folder, ignore=shutil.ignore_patterns("__*"))
        _fill(sandbox, cluster)
        rows = {name: rows_of(sandbox.table(name)) for name in sandbox.project.names}
        (sandbox.folder / "rows.json").write_text(json.dumps(rows, indent=1) + "\n")
        # A Delta log mentions where its table was created. No reader uses that.
        for log in sandbox.folder.glob("lake/*/_delta_log/*.json"):
            log.write_text(log.read_text().replace(str(sandbox.folder), ""))
        shutil.copytree(sandbox.folder, target)


if __name__ == "__main__":
    main()
