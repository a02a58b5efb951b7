"""A first load of 200 accounts at scale 1, three pages each, from an API with 50 ms of latency."""

import json
import sys
import threading
import time
from collections.abc import Callable
from math import ceil
from pathlib import Path
from typing import Any

from benchmarks import ours
from benchmarks.bench import Bench
from benchmarks.lineitem import PROGRAMS
from benchmarks.measure import Case
from benchmarks.process import CaseError, Sample, timed
from benchmarks.targets import Faster, Relative
from seg_assets_tests.http.api import Answer, Api, Asked

SCALE = 1
LATENCY = 0.05
PARALLEL = 8
PAGES = 3
ROWS_A_PAGE = 100
OUTPUT = "lake/stats"


class Ads:
    """Its pages are made beforehand, so that serving them takes little from the client."""

    def __init__(self, accounts: int) -> None:
        names = [f"a{number:04}" for number in range(accounts)]
        self.rows: list[list[Any]] = []
        self._pages = {"/accounts": json.dumps({"data": [{"id": name} for name in names]}).encode()}
        for name in names:
            for page in range(PAGES):
                target = f"/{name}/stats" + (f"?cursor=p{page}" if page else "")
                data = [self._record(name) for _ in range(ROWS_A_PAGE)]
                after = f"p{page + 1}" if page + 1 < PAGES else None
                self._pages[target] = json.dumps({"data": data, "next": after}).encode()
        self._slots = threading.Semaphore(PARALLEL)

    def _record(self, account: str) -> dict[str, Any]:
        n = len(self.rows)
        record = {
            "id": n,
            "campaign": f"campaign {n % 37}",
            "clicks": n * 7 % 1000,
            "cost": n * 13 % 100_000 / 100,
            "active": n % 3 > 0,
            "updated_at": f"2026-01-{n % 28 + 1:02}T{n % 24:02}:00:00Z",
            "targeting": {"country": "FR", "ages": [18, 18 + n % 50]},
        }
        self.rows.append([account, *record.values()])
        return record

    def answer(self, asked: Asked) -> Answer:
        # A client that sends more at once has to wait, so the limit is the same for all.
        with self._slots:
            time.sleep(LATENCY)
        return Answer(self._pages[asked.target])

    def serve(self, client: Callable[[str], Sample]) -> Sample:
        with Api.running() as api:
            api.answer = self.answer
            sample = client(api.url)
        if sorted(asked.target for asked in api.asked) != sorted(self._pages):
            raise CaseError(f"sent {len(api.asked)} requests for {len(self._pages)} pages")
        return sample

    def check(self, folder: Path, account_column: str) -> None:
        (folder / "expected.json").write_text(json.dumps(self.rows))
        program = PROGRAMS / "same_stats.py"
        timed(folder, sys.executable, program, OUTPUT, account_column, "expected.json")


def cases(bench: Bench, scale: float) -> list[Case]:
    accounts = ceil(200 * scale)
    waiting = LATENCY * (1 + max(PAGES, ceil(accounts * PAGES / PARALLEL)))

    def load(folder: Path, account_column: str, client: Callable[[str], Sample]) -> Sample:
        ads = Ads(accounts)
        sample = ads.serve(client)
        ads.check(folder, account_column)
        return sample

    def by_us(folder: Path) -> Sample:
        return load(folder, "_account", lambda url: _by_us(folder, url))

    def by_dlt(folder: Path) -> Sample:
        command = [bench.peers / "python", PROGRAMS / "dlt_rest.py"]
        return load(
            folder, "_accounts_id", lambda url: timed(folder, *command, url, OUTPUT, PARALLEL)
        )

    def floor(folder: Path) -> Sample:
        command = [sys.executable, PROGRAMS / "pages_to_nowhere.py"]
        return Ads(accounts).serve(lambda url: timed(folder, *command, url, PARALLEL))

    return [
        Case(
            "cli",
            f"`seg-assets run`, `accounts`, {PARALLEL} requests at once",
            by_us,
            [Faster("dlt", 2), Relative("floor", at_most=1.2)],
        ),
        Case("dlt", f"dlt's REST source, parallelized, {PARALLEL} workers, to Parquet", by_dlt),
        Case("floor", f"The requests alone, of which {waiting:.2f} s is latency", floor),
    ]


def _by_us(folder: Path, url: str) -> Sample:
    listing = {"endpoint": "/accounts", "records": "data"}
    source = {
        "connection": "ads",
        "endpoint": "/{account}/stats",
        "records": "data",
        "pagination": {"type": "cursor", "path": "next"},
    }
    project = {
        "connections": {"ads": {"url": url, "max_parallel": PARALLEL, "accounts": listing}},
        "tables": {"stats": {"source": source, "segmentation": {"type": "accounts"}}},
    }
    ours.write_files(folder, project)
    return ours.run(folder)
