"""Each query, on the Parquet files of `lineitem`, to one Parquet file by DuckDB."""

import json
import sys
from pathlib import Path

import duckdb

table, queries, cores = sys.argv[1:]
database = duckdb.connect(config={"preserve_insertion_order": False, "threads": cores})
database.execute(f"create view lineitem as from read_parquet('{table}/_segments/**/*.parquet')")
for name, sql in json.loads(queries).items():
    Path("lake", name).mkdir()
    database.execute(f"copy ({sql}) to 'lake/{name}/data.parquet'")
