"""Survey the page ranges of a PostgreSQL table in one pass, on several connections.

The server runs such a query in one process, since it does not scan a range of pages in parallel.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from typing import Any

import psycopg2

from seg_assets.core.errors import LoadError
from seg_assets.sources.database.link import by_label
from seg_assets.sources.database.postgres.link import PostgresLink
from seg_assets.sources.database.postgres.swap_detection import check_unchanged

Result = list[tuple[Any, ...]]


def tally_sql(label: str, body: str, proof: str, recent: tuple[int, str] | None) -> str:
    """A query for the label, count and sum of proofs of a page range, and of its recent rows.

    `recent` is the label of those rows and their condition.
    """
    if recent is None:
        return by_label(label, body, proof, "count(*), sum(proof)")
    recent_label, is_recent = recent
    # One array costs less than a second count and sum with the same filter.
    return (
        f"SELECT tallies.* FROM (SELECT count(*) AS n, sum({proof}) AS total, "
        f"array_agg({proof}) FILTER (WHERE {is_recent}) AS recent FROM {body}) every, LATERAL "
        "(SELECT count(*) AS n, coalesce(sum(p), 0) AS total FROM unnest(every.recent) p) apart, "
        f"LATERAL (VALUES ({label}, every.n - apart.n, every.total - apart.total), "
        f"({recent_label}, apart.n, apart.total)) tallies"
    )


class ExtraConnections:
    """Connections that join a snapshot for one query each, while the session runs another."""

    def __init__(self, link: PostgresLink, pause: Callable[[float], None]) -> None:
        self._link, self._pause = link, pause
        self._open: list[Any] = []
        self._is_ended = False

    def run(self, on_session: Callable[[str], Result], queries: Sequence[str]) -> Result:
        """The rows of all the queries. One that fails on another connection runs on the session."""
        first, *others = queries
        with ThreadPoolExecutor(max(len(others), 1)) as threads:
            try:
                results = threads.map(self._rows, others)
                rows = on_session(first)
                for sql, result in zip(others, results, strict=True):
                    self._pause(0)
                    rows += on_session(sql) if result is None else result
                return rows
            finally:
                self.interrupt()

    def interrupt(self) -> None:
        self._is_ended = True
        for connection in list(self._open):
            with suppress(psycopg2.Error):
                connection.cancel()

    def _rows(self, sql: str) -> Result | None:
        link = self._link
        with suppress(LoadError), link.explained(), closing(link.connect()) as connection:
            self._open.append(connection)
            try:
                with link.slot(connection, self._give_up):
                    if self._is_ended:
                        return None
                    rows = link.rows(connection, sql)
                    check_unchanged(partial(link.rows, connection), sql, link.checked)
                    return rows
            finally:
                self._open.remove(connection)
        return None

    @staticmethod
    def _give_up(seconds: float) -> None:
        raise LoadError("no slot is free")
