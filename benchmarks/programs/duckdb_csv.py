"""CSV to Parquet by DuckDB's `read_csv`, which takes its types from a sample."""

import sys
from pathlib import Path

import duckdb

path, output, cores = sys.argv[1:]
files = f"{path}/*.csv" if Path(path).is_dir() else path
database = duckdb.connect(config={"preserve_insertion_order": False, "threads": cores})
database.execute(f"copy (from read_csv('{files}')) to '{output}/data.parquet'")
