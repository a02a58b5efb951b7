"""A workbook to Parquet by Polars."""

import sys

import polars

path, output, _ = sys.argv[1:]
polars.read_excel(path).write_parquet(f"{output}/data.parquet")
