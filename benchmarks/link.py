"""Reach a database through a proxy with a bandwidth and a round-trip time."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import urlsplit

from benchmarks import lineitem
from benchmarks.process import Sample
from seg_assets_tests.servers import Database


def through_link(
    database: Database, load: Callable[[Database], Sample], megabits: int, milliseconds: int
) -> Sample:
    """The load's sample, with the bytes that the server sent for it."""
    port = urlsplit(database.url).port
    command = [sys.executable, lineitem.PROGRAMS / "slow_link.py", port, megabits, milliseconds]
    with subprocess.Popen(
        list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as link:
        assert link.stdout
        url = database.url.replace(f":{port}/", f":{int(link.stdout.readline())}/")
        sample = load(replace(database, url=url))
        return replace(sample, bytes=int(link.communicate("\n")[0]))
