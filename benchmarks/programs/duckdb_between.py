"""PostgreSQL to a new table of PostgreSQL, MariaDB or SQLite, by DuckDB's extensions."""

import sys
from importlib.resources import files

import duckdb

source, target, connections = sys.argv[1:]
engine = target.partition(":")[0].replace("postgresql", "postgres")
database = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": connections})
for name in {"postgres", engine}:
    folder = files(f"duckdb_extension_{name}_scanner") / "extensions" / f"v{duckdb.__version__}"
    database.execute(f"load '{folder / f'{name}_scanner.duckdb_extension'}'")
database.execute(f"attach '{source}' as source (type postgres, read_only)")
database.execute(f"attach '{target.removeprefix('sqlite:///')}' as target (type {engine})")
database.execute("create table target.lineitem as from source.lineitem")
