"""Find the granules that a range of days touches, for `run --from` and `--to`."""

from collections.abc import Sequence
from datetime import date

import duckdb

from seg_assets.query_analysis.granules import Granule, key_sql
from seg_assets.sql.dialect import DUCKDB


def granules_in_days(
    cursor: duckdb.DuckDBPyConnection,
    time: Granule,
    granules: Sequence[str],
    first: date | None,
    last: date | None,
) -> set[str]:
    """Those of these granules of `time` that have any of the days. None is an open end."""
    days = zip(granules, map(_day, _as_times(cursor, time, granules)), strict=True)
    starts = {granule: start for granule, start in days if start and start <= (last or date.max)}
    if first is None:
        return set(starts)
    touched = {granule for granule, start in starts.items() if start >= first}
    if "strptime(" in time.template:  # it parses text, so it cannot be applied to a day
        latest = max((start for start in starts.values() if start <= first), default=None)
        return touched | {granule for granule, start in starts.items() if start == latest}
    midnight = f"TIMESTAMP '{first}'"
    sql = key_sql(f"TRY({time.of(midnight)})")
    [(of_first_day,)] = cursor.execute(f"SELECT {sql}").fetchall()
    return touched | {of_first_day}.intersection(granules)


def _as_times(
    cursor: duckdb.DuckDBPyConnection, time: Granule, granules: Sequence[str]
) -> Sequence[str]:
    """Each granule's start, as the text of a date or a time."""
    if not (time.label and granules):
        return granules
    # A granule's key has lost the midnight that it may have ended with.
    parsed = (
        f"try_strptime({key}, {DUCKDB.text(time.label)})" for key in ("g", "g || ' 00:00:00'")
    )
    sql = f"SELECT list_transform(?, lambda g: coalesce({', '.join(parsed)})::VARCHAR)"
    [(times,)] = cursor.execute(sql, [list(granules)]).fetchall()
    return [text or "" for text in times]


def _day(text: str) -> date | None:
    """The day that a text starts with, if it is a date or a time."""
    if "(BC)" in text:
        return date.min
    try:
        return date.fromisoformat(text[:8] if text[:8].isdigit() else text[:10])
    except ValueError:
        return None
