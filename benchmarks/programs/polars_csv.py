"""CSV to Parquet by Polars' streaming engine, which takes its types from a sample."""

import sys

import polars

path, output, _ = sys.argv[1:]
rows = polars.scan_csv(path, try_parse_dates=True)
rows.sink_parquet(f"{output}/data.parquet", maintain_order=False)
