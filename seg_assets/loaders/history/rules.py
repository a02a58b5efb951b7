"""Bring a history's rows under the column rules of its table's next version.

The same happened to the table's own rows, so the two still pair up, and no row ends over it.
"""

from collections.abc import Callable
from dataclasses import replace

from seg_assets.lake.records import AppliedRules, DataFile
from seg_assets.lake.table import schema_of
from seg_assets.lake.writer import write_segment
from seg_assets.loaders.history.columns import holds_old_values_of, value_columns
from seg_assets.loaders.history.reading import FileReader
from seg_assets.loaders.history.segments import HistorySegments
from seg_assets.pipeline.rule_change import RuleChange


def change_of(history: HistorySegments, old: AppliedRules, new: AppliedRules) -> RuleChange:
    """A column with another's values of an earlier type goes the way of that one."""
    columns = value_columns(history.columns)
    change = RuleChange.between(old, new, columns)
    for column in columns:
        if history.recorded and column not in history.recorded.columns:
            for name, _ in columns:
                if holds_old_values_of(name, column):
                    change = change.with_copy(column[0], name)
    return change


def with_change(
    history: HistorySegments, change: RuleChange, own: FileReader, mask_key: Callable[[], str]
) -> HistorySegments:
    """The history, after rewriting each file that has a column which the change touches."""
    assert history.recorded
    key = mask_key() if any(o.mask == "hash" for o in change.outcomes.values()) else ""

    def rewritten(old: DataFile) -> DataFile:
        if not any(change.touches(name) for name, _ in old.columns):
            return old
        columns = change.columns_after(old.columns)
        rows = change.applied_to(own.stored_rows(old), columns, key)
        return write_segment(own.store, schema_of(columns), rows)

    return HistorySegments(
        change.columns_after(history.columns),
        {k: replace(s, data_file=rewritten(s.data_file)) for k, s in history.current.items()},
        list(map(rewritten, history.closed)),
        replace(history.recorded, columns=change.columns_after(history.recorded.columns)),
    )
