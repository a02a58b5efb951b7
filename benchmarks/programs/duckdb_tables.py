"""Each table of a PostgreSQL database to a Parquet file, by DuckDB's postgres extension."""

import sys
from importlib.resources import files
from pathlib import Path

import duckdb

url, output, connections = sys.argv[1:]
extensions = files("duckdb_extension_postgres_scanner") / "extensions" / f"v{duckdb.__version__}"
settings = {"autoinstall_known_extensions": False, "preserve_insertion_order": False}
database = duckdb.connect(config=settings | {"threads": connections})
database.execute(f"load '{extensions / 'postgres_scanner.duckdb_extension'}'")
database.execute(f"attach '{url}' as source (type postgres, read_only)")
database.execute("use source.public")
for (table,) in database.execute("show tables").fetchall():
    Path(output, table).mkdir(parents=True)
    database.execute(f"copy {table} to '{output}/{table}/data.parquet'")
