"""Write one Parquet file for each filter by its own COPY, and print the seconds that took."""

import io
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg2
import pyarrow.csv
import pyarrow.parquet

url, output, connections, *filters = sys.argv[1:]


def copy(number: int, where: str) -> None:
    text = io.BytesIO()
    sql = f"copy (select * from lineitem where {where}) to stdout (format csv, header)"
    with closing(psycopg2.connect(url)) as connection:
        connection.cursor().copy_expert(sql, text)
    text.seek(0)
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(text), f"{output}/{number}.parquet")


start = time.perf_counter()
with ThreadPoolExecutor(int(connections)) as pool:
    list(pool.map(copy, range(len(filters)), filters))
print(time.perf_counter() - start)
