"""Fail unless each table under `lake/` holds the rows that its query gives on `lineitem`."""

import json
import sys
from pathlib import Path

import duckdb
from deltalake import DeltaTable


def rows_of(name: str) -> duckdb.DuckDBPyRelation:
    folder = Path("lake", name)
    if (folder / "_delta_log").exists():
        return duckdb.read_parquet(DeltaTable(folder).file_uris())
    return duckdb.read_parquet(f"{folder}/*.parquet")


def digest(rows: duckdb.DuckDBPyRelation) -> object:
    totals = rows.aggregate(f"count(*), sum(hash({', '.join(rows.columns)}))").fetchall()
    return rows.columns, totals


rows_of("lineitem").create_view("lineitem")
for name, sql in json.loads(sys.argv[1]).items():
    if (found := digest(rows_of(name))) != (expected := digest(duckdb.sql(sql))):
        sys.exit(f"{name} holds {found} (columns, rows, hash), but its query gives {expected}")
