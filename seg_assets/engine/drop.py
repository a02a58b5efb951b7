"""Take rows out of a table. A later run whose perimeter has them brings them back."""

from dataclasses import replace
from datetime import date
from typing import Any

from seg_assets.config.project import Project
from seg_assets.core.errors import ConfigError, LoadError
from seg_assets.core.slices import KeyRange
from seg_assets.engine.cutting import CutTable, date_column, days_of, in_lake
from seg_assets.engine.merge import check_shrink
from seg_assets.engine.options import RunOptions
from seg_assets.engine.plan import inspect
from seg_assets.engine.rewriting import rewriting
from seg_assets.engine.selection import check_days
from seg_assets.lake.records import Part, Receipt
from seg_assets.lake.retention import lease
from seg_assets.lake.table import LakeTable
from seg_assets.sql.dialect import DUCKDB
from seg_assets.sql.predicates import Predicates


def drop_dates(
    project: Project,
    name: str,
    first_day: date | None,
    last_day: date | None,
    *,
    allow_shrink: bool = False,
) -> int:
    """The number of rows dropped. The source is asked only how it stores the date."""

    def drop(table: CutTable, _: object) -> int:
        state, column = table.state, date_column(table.settings)
        if column is None:
            raise ConfigError("the table has no date to drop by. Filter with the source's `where`.")
        if (manifest := state.manifest) is None:
            raise LoadError("it is not published yet, so there is nothing to drop.")
        if not all(map(state.holds, state.receipts)):
            raise LoadError(
                "another tool has changed or removed its files. Have a run put them back "
                f"first: seg-assets run {name}"
            )
        key, days = days_of(table.view, column, first_day, last_day, table.context)
        assert isinstance(days, KeyRange)
        # Whole windows go without being opened, if they were cut on this key.
        by_window = key == table.cut.key and manifest.key == key.identity
        receipts = [_emptied(r) if by_window and _inside(r, days) else r for r in state.receipts]
        if not by_window or any(_straddles(receipt, days) for receipt in receipts):
            doomed = Predicates(DUCKDB, in_lake(table.view, key)).union([days])
            with rewriting(state.table, project.timezone) as rewriter:
                receipts = rewriter.without(receipts, manifest.columns, doomed)
        left = replace(manifest, receipts=tuple(receipts))
        if not allow_shrink:
            check_shrink(table.settings, manifest.rows, left.rows)
        state.table.publish(left, state.published)
        return manifest.rows - left.rows

    project.select([name])
    check_days(first_day, last_day)
    with lease(LakeTable(project.lake_uri, name)):
        return inspect(project, [name], RunOptions(), drop)[0]


def _emptied(receipt: Receipt) -> Receipt:
    return Receipt(receipt.segment, Part(receipt.part.columns), receipt.checked_at)


def _inside(receipt: Receipt, days: KeyRange) -> bool:
    window = receipt.segment.slice
    if not (receipt.segment.closes_at and isinstance(window, KeyRange)):
        return False
    return _in_order(days.start, window.start) and _in_order(window.stop, days.stop)


def _straddles(receipt: Receipt, days: KeyRange) -> bool:
    """Whether only its rows can tell which of them go."""
    window = receipt.segment.slice
    if not (receipt.segment.closes_at and isinstance(window, KeyRange)):
        return bool(receipt.part.rows)
    before = days.start is not None and _in_order(window.stop, days.start)
    after = days.stop is not None and _in_order(days.stop, window.start)
    return bool(receipt.part.rows) and not (before or after)


def _in_order(first: Any, second: Any) -> bool:
    return first is None or second is None or bool(first <= second)
