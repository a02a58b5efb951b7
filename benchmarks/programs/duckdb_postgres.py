"""PostgreSQL to Parquet by DuckDB's postgres extension, which splits the scan by itself."""

import sys
from importlib.resources import files

import duckdb

url, output, connections = sys.argv[1:]
extensions = files("duckdb_extension_postgres_scanner") / "extensions" / f"v{duckdb.__version__}"
database = duckdb.connect(
    config={
        "autoinstall_known_extensions": False,
        "preserve_insertion_order": False,
        "threads": connections,
    }
)
database.execute(f"load '{extensions / 'postgres_scanner.duckdb_extension'}'")
database.execute(f"attach '{url}' as source (type postgres, read_only)")
database.execute(f"copy source.lineitem to '{output}/data.parquet'")
