"""A database to Parquet by ConnectorX, split on the primary key."""

import sys

import connectorx
import pyarrow.parquet

url, output, connections = sys.argv[1:]
table = connectorx.read_sql(
    url,
    "select * from lineitem",
    return_type="arrow",
    partition_on="l_orderkey",
    partition_num=int(connections),
)
pyarrow.parquet.write_table(table, f"{output}/data.parquet")
