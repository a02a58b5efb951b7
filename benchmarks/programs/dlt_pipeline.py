"""A database to Parquet by dlt, with the named backend; `sqlalchemy` is its default."""

import sys
from pathlib import Path

import dlt
from dlt.sources.sql_database import sql_table

url, output, connections, backend = sys.argv[1:]
with_driver = url.replace("postgresql:", "postgresql+psycopg2:").replace("mysql:", "mysql+pymysql:")
options = {
    "conn": url,
    "return_type": "arrow_stream",
    "partition_on": "l_orderkey",
    "partition_num": int(connections),
}
resource = sql_table(
    with_driver,
    table="lineitem",
    backend=backend,
    backend_kwargs=options if backend == "connectorx" else None,
)
destination = dlt.destinations.filesystem(Path(output).absolute().as_uri())
pipeline = dlt.pipeline("lineitem", destination=destination, dataset_name="tpch")
pipeline.run(resource, loader_file_format="parquet")
