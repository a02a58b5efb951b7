"""Print the row count and the sum of quantities of a Delta table or a folder of Parquet files."""

import sys
from pathlib import Path

import duckdb
from deltalake import DeltaTable

folder = Path(sys.argv[1])
if (folder / "_delta_log").exists():
    files = DeltaTable(folder).file_uris()
else:
    files = [str(path) for path in folder.rglob("*.parquet")]
sql = "select count(*), sum(l_quantity)::bigint from read_parquet(?)"
print(*duckdb.execute(sql, [files]).fetchall()[0])
