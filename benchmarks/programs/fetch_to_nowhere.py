"""Fetch `lineitem` through SQLAlchemy on one connection, and keep nothing."""

import sys

import sqlalchemy

with sqlalchemy.create_engine(sys.argv[1]).connect() as connection:
    streaming = connection.execution_options(stream_results=True)
    for _ in streaming.exec_driver_sql("select * from lineitem").partitions(10_000):
        pass
