"""A PostgreSQL database to Parquet by dlt's `sql_database`, with the tables side by side."""

import sys
from pathlib import Path

import dlt
from dlt.sources.sql_database import sql_database

url, output, _, backend = sys.argv[1:]
# Otherwise every table is begun at once, and the server runs out of connections.
dlt.config["extract.next_item_mode"] = "fifo"
source = sql_database(
    url.replace("postgresql:", "postgresql+psycopg2:"),
    backend=backend,
    backend_kwargs={"conn": url} if backend == "connectorx" else None,
).parallelize()
folder = Path(output).absolute()
destination = dlt.destinations.filesystem(folder.parent.as_uri())
pipeline = dlt.pipeline("shop", destination=destination, dataset_name=folder.name)
pipeline.run(source, loader_file_format="parquet")
