"""Print as JSON the row count and the sum of quantities of each table in a folder."""

import json
import sys
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import DeltaTable

totals = {}
for folder in Path(sys.argv[1]).glob("[a-z]*/"):
    is_delta = (folder / "_delta_log").exists()
    files = DeltaTable(folder).file_uris() if is_delta else folder.glob("*.parquet")
    columns = [pq.ParquetFile(file).read(["quantity"])[0] for file in files]
    totals[folder.name] = [sum(map(len, columns)), sum(pc.sum(c).as_py() for c in columns)]
print(json.dumps(totals))
