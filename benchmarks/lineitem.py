"""TPC-H `lineitem`: load it into a database, and check a copy against it."""

import csv
import json
import re
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

from benchmarks.process import CaseError, timed
from seg_assets_tests.search.server import OpenSearch
from seg_assets_tests.servers import Database

PROGRAMS = Path(__file__).with_name("programs")
# Where every case leaves its copy, inside its folder.
OUTPUT = "lake/lineitem"
SCHEMA = """
create table lineitem (
    l_orderkey bigint not null,
    l_partkey bigint not null,
    l_suppkey bigint not null,
    l_linenumber integer not null,
    l_quantity decimal(15, 2) not null,
    l_extendedprice decimal(15, 2) not null,
    l_discount decimal(15, 2) not null,
    l_tax decimal(15, 2) not null,
    l_returnflag varchar(1) not null,
    l_linestatus varchar(1) not null,
    l_shipdate date not null,
    l_commitdate date not null,
    l_receiptdate date not null,
    l_shipinstruct varchar(25) not null,
    l_shipmode varchar(10) not null,
    l_comment varchar(44) not null,
    primary key (l_orderkey, l_linenumber)
)
"""


def csv_command(generator: Path, scale: float) -> list[str]:
    return [str(generator), "csv", f"--scale-factor={scale}", "--tables=lineitem", "--stdout"]


def load(database: Database, scale: float, generator: Path) -> None:
    command = csv_command(generator, scale)
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process,
        closing(database.connect()) as connection,
    ):
        assert process.stdout
        cursor = connection.cursor()
        cursor.execute("drop table if exists lineitem")
        cursor.execute(SCHEMA)
        match database.engine:
            case "postgres":
                cursor.copy_expert("copy lineitem from stdin (format csv, header)", process.stdout)
            case "mariadb":
                cursor.execute(
                    f"load data local infile '/dev/fd/{process.stdout.fileno()}' into table"
                    " lineitem fields terminated by ',' optionally enclosed by '\"' ignore 1 lines"
                )
            case "sqlite":
                rows = csv.reader(process.stdout)
                marks = ", ".join("?" for _ in next(rows))
                cursor.executemany(f"insert into lineitem values ({marks})", rows)
        connection.commit()
    if process.returncode:
        raise CaseError(f"{generator.name} ended with status {process.returncode}")
    settle(database)


def index(server: OpenSearch, path: Path) -> None:
    kinds = {"bigint": "long", "integer": "integer", "decimal": "double", "date": "date"}
    types = dict(re.findall(r"(l_\w+) ([a-z]+)", SCHEMA))
    server.create({name: kinds.get(kind, "keyword") for name, kind in types.items()}, "lineitem", 2)
    read = {
        name: json.loads if kinds.get(kind, "date") != "date" else str
        for name, kind in types.items()
    }
    with path.open(newline="") as file:
        rows = enumerate({k: read[k](v) for k, v in row.items()} for row in csv.DictReader(file))
        while documents := dict(islice(rows, 10_000)):
            server.put(documents, "lineitem")
    server.ask("POST", "/lineitem/_forcemerge?max_num_segments=1")
    server.ask("POST", "/lineitem/_refresh")


def by_pg8000(database: Database) -> Database:
    """A URL that takes the path of any other SQLAlchemy engine."""
    return replace(database, url=database.url.replace("postgresql:", "postgresql+pg8000:"))


def settle(database: Database) -> None:
    """Do the upkeep that follows a write now, so that it falls on no timed read."""
    match database.engine:
        case "postgres":
            database.execute("vacuum analyze", "checkpoint")
        case "mariadb":
            database.execute("analyze table lineitem", "flush tables lineitem for export")
        case "sqlite":
            database.execute("analyze")


def column_names(database: Database) -> list[str]:
    with closing(database.connect()) as connection:
        cursor = connection.cursor()
        cursor.execute("select * from lineitem limit 0")
        return [name for name, *_ in cursor.description]


def totals(database: Database, where: str = "true") -> list[int]:
    """The row count and the sum of quantities. The scan also warms the cache for a timed read."""
    (row,) = database.rows(f"select count(*), sum(l_quantity) from lineitem where {where}")
    return [int(value) for value in row]


def check_output(folder: Path, expected: list[int]) -> None:
    printed = timed(folder, sys.executable, PROGRAMS / "totals.py", OUTPUT).stdout
    if (found := [int(word) for word in printed.split()]) != expected:
        raise CaseError(f"wrote {found} (rows, quantity), but the source has {expected}")
