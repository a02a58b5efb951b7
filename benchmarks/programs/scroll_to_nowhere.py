"""Fetch every document of `lineitem` from OpenSearch, parse none, and print their number."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor

import urllib3

port, slices = map(int, sys.argv[1:])


def scroll(number: int) -> int:
    server, count = urllib3.HTTPConnectionPool("127.0.0.1", port), 0
    query = {"size": 10_000, "sort": ["_doc"], "slice": {"id": number, "max": slices}}
    page = server.request("POST", "/lineitem/_search?scroll=1m", json=query).data
    while found := page.count(b'"_source"'):
        count += found
        cursor = re.search(rb'"_scroll_id":"([^"]+)"', page)
        assert cursor
        after = {"scroll": "1m", "scroll_id": cursor[1].decode()}
        page = server.request("POST", "/_search/scroll", json=after).data
    return count


with ThreadPoolExecutor(slices) as threads:
    print(sum(threads.map(scroll, range(slices))))
