"""CSV to Parquet by dlt's filesystem source, in Arrow batches, which skip its row normaliser.

`duckdb` is the faster of dlt's own two CSV readers. `pyarrow` is a transformer of our own making,
which opens no DuckDB relation for each file.
"""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import dlt
from dlt.sources.filesystem import filesystem, read_csv_duckdb
from pyarrow import csv


def read_by_pyarrow(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        with item.open() as file:
            yield from csv.open_csv(file, csv.ReadOptions(block_size=16 * 2**20))


source, output, _, reader = sys.argv[1:]
path = Path(source)
folder, glob = (path, "*.csv") if path.is_dir() else (path.parent, path.name)
read = (
    read_csv_duckdb(chunk_size=122_880, use_pyarrow=True)
    if reader == "duckdb"
    else dlt.transformer(read_by_pyarrow)
)
resource = filesystem(folder.as_uri(), file_glob=glob) | read
destination = dlt.destinations.filesystem(Path(output).absolute().as_uri())
pipeline = dlt.pipeline("lineitem", destination=destination, dataset_name="tpch")
pipeline.run(resource.with_name("lineitem"), loader_file_format="parquet")
