"""COPY page ranges to /dev/null at once, by psql, and print the number of rows."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

url, *filters = sys.argv[1:]


def copy(where: str) -> int:
    command = rf"\copy (select * from lineitem where {where}) to '/dev/null' (format csv)"
    tag = subprocess.check_output(["psql", "--no-psqlrc", "-c", command, url], text=True)
    return int(tag.removeprefix("COPY"))


with ThreadPoolExecutor(len(filters)) as pool:
    print(sum(pool.map(copy, filters)))
